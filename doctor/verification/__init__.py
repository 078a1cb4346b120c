"""Compares fixed.onnx and the compiled program with ONNX Runtime on the original model."""
