"""Depthwise convolutions and pools."""

import numpy as np

from doctor.exporter.compiler.emitter import Emitter, braces, statement, template
from doctor.exporter.compiler.formulas import Term, literal
from doctor.exporter.compiler.fusion import Epilogue, FusedGroup, Walk
from doctor.exporter.compiler.node import KernelNode
from doctor.exporter.compiler.views import BYTES, View, channels_last
from doctor.exporter.compiler.windows import WindowAxis, windows_of
from doctor.exporter.kernels.convolution.in_place import work_in_place
from doctor.exporter.kernels.convolution.windows import Image, as_image, as_pixels
from doctor.exporter.kernels.products.byte_packing import as_signed_bytes
from doctor.exporter.kernels.products.requantizing import epilogue_of_sums
from doctor.exporter.kernels.products.small_weights import packed_weights

_HEADER, _FOR_BYTES = "convolution/depthwise.hpp", "convolution/byte_windows.hpp"


def convolve(
    emitter: Emitter,
    image: Image,
    weights: np.ndarray,
    bias: np.ndarray | None,
    epilogue: Epilogue,
    walk: Walk,
) -> None:
    """`weights` is [channels, 1, height, width]."""
    by_tap = weights.reshape(len(weights), -1).T

    def pixels(view: View) -> View:
        return as_pixels(walk(view))

    if image.zero:
        layer, kind = "IntegerDepthwiseConv", _weighted_bytes(emitter, by_tap, bias, image.zero)
        end = epilogue_of_sums(emitter, epilogue, pixels)
    else:
        layer, kind = "DepthwiseConv", f"weighted({packed_weights(emitter, by_tap)})"
        end = epilogue.text(emitter, pixels)
    code = _slide(emitter, image, kind, end)
    emitter.add(layer, _header(image), code, walk(epilogue.result).size * len(by_tap))


def _weighted_bytes(
    emitter: Emitter, by_tap: np.ndarray, bias: np.ndarray | None, zero: View
) -> str:
    weights, zeros = as_signed_bytes(by_tap)
    stored = np.concatenate([zeros, weights]) if zeros.any() else weights
    members = (
        f"*({emitter.pointer(emitter.stored(zero))})",
        emitter.weight(stored.astype(np.int8)),
        emitter.weight(np.zeros(zeros.size, np.int32) if bias is None else bias.astype(np.int32)),
    )
    return template("WeightedBytes", zeros.size, bool(zeros.any())) + braces("{}", *members)


def _header(image: Image) -> str:
    return _FOR_BYTES if image.view.buffer.dtype in BYTES else _HEADER


def _slide(emitter: Emitter, image: Image, kind: str, epilogue: str) -> str:
    view = emitter.stored(image.view)
    function = template("slide", emitter.axes(view, [0]), *image.windows(), view.shape[1])
    return statement(function, emitter.pointer(view), kind, epilogue)


def gives_bytes(node: KernelNode) -> bool:
    return node.output.dtype in BYTES


def pool(fused: FusedGroup) -> None:
    node, emitter = fused.node, fused.emitter
    x = fused.places.contiguous(node.input(0), 1)
    image = Image(as_image(x), *windows_of(node, node.attributes["kernel_shape"]))
    divisors = _divisors(node, image) if node.op_type.endswith("AveragePool") else ()
    epilogue = fused.epilogue(
        channels_last(x.rank), [x], "{0} / ({1} * {2})" if divisors else "{0}", *divisors
    )
    code = _slide(emitter, image, _pooling(fused), epilogue.text(emitter, as_pixels))
    emitter.add(node.op_type, _header(image), code)
    work_in_place(emitter, image, epilogue)


def _pooling(fused: FusedGroup) -> str:
    """The pools of bytes have the zero point as their second input, and perhaps the scale next."""
    match fused.node.op_type:
        case "MaxPool":
            return "LargestByte{}" if gives_bytes(fused.node) else "Largest{}"
        case "IntegerSumPool":
            return "SummedBytes" + braces("{}", fused.constant(1).item())
        case "IntegerAveragePool":
            zero, scale = (literal(fused.constant(index).item()) for index in (1, 2))
            return "SummedSteps" + braces("{}", zero, scale)
    return "Summed{}"


def _divisors(node: KernelNode, image: Image) -> tuple[Term, ...]:
    counts_padding = bool(node.number("count_include_pad"))
    down, across = (_taps_counted(w, counts_padding) for w in (image.down, image.across))
    return _divisor(down, (-1, 1)), _divisor(across, (-1,))


def _taps_counted(window: WindowAxis, counts_padding: bool) -> np.ndarray:
    starts = np.arange(window.results)[:, None] * window.stride - window.before
    pixels = starts + np.arange(window.taps) * window.dilation
    low, high = (-window.before, window.size + window.after) if counts_padding else (0, window.size)
    return np.maximum(((pixels >= low) & (pixels < high)).sum(1), 1)


def _divisor(counts: np.ndarray, shape: tuple[int, ...]) -> Term:
    if len(set(counts)) == 1:
        return float(counts[0])
    return View.of(counts.astype(np.float32).reshape(shape))
