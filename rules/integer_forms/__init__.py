"""The last step of a repair for the tuned kernels: finds the layers that can stay in bytes.

By then every spelling of a quantized model is floats between DequantizeLinear and QuantizeLinear.
The nodes that this adds are named Integer..., and `exporter/tuning/` has their kernels.
"""
