"""Convolutions and pools, in one or two dimensions."""

from doctor.exporter.compiler.kernel import (
    BOTH_FLOATS,
    Kernel,
    PlainKernel,
    VectorKernel,
)
from doctor.exporter.kernels.convolution import depthwise, plain, transposed, vector

KERNELS: list[Kernel] = [
    PlainKernel(plain.KERNELS, "convolution/plain.hpp", BOTH_FLOATS),
    VectorKernel("Conv IntegerConv", vector.conv, has_epilogue=True, has_window=True),
    VectorKernel(
        "ConvTranspose IntegerConvTranspose",
        transposed.conv_transpose,
        transposed.is_explicit,
        has_epilogue=True,
    ),
    VectorKernel(
        "MaxPool AveragePool IntegerSumPool IntegerAveragePool",
        depthwise.pool,
        has_epilogue=True,
        has_window=True,
    ),
    VectorKernel("MaxPool", depthwise.pool, depthwise.gives_bytes, has_window=True),
]
