"""Conv in 1D and 2D, on floats or on bytes, and which kernel runs it.

On bytes, the weights and the bias are whole numbers, and a fourth input is the zero point.
"""

import math
import textwrap
from dataclasses import dataclass, replace

import numpy as np

from doctor.exporter.compiler.emitter import Emitter, braces, template
from doctor.exporter.compiler.fusion import Epilogue, FusedGroup, Walk
from doctor.exporter.compiler.passes import arranged, in_order
from doctor.exporter.compiler.views import View, channels_last
from doctor.exporter.compiler.windows import WindowAxis, windows_of
from doctor.exporter.kernels.convolution import depthwise, winograd
from doctor.exporter.kernels.convolution.in_place import work_in_place
from doctor.exporter.kernels.convolution.windows import Bundles, Image, as_image, as_pixels
from doctor.exporter.kernels.products import byte_products, half_products
from doctor.exporter.kernels.products import vector as products
from doctor.exporter.kernels.products.packing import PANEL
from doctor.exporter.kernels.products.requantizing import epilogue_of_sums
from doctor.exporter.kernels.products.small_weights import packed_weights
from doctor.exporter.records import IN_HALVES

# With so few channels, a test for padding at each tap costs more than a padded copy.
_THIN = 16
_MOST_SMALL_WEIGHTS_WIDENED = 1024


@dataclass(frozen=True)
class Filters:
    values: np.ndarray
    """As [filters, channels of a group, height, width]."""
    groups: int
    bias: np.ndarray | None = None
    """One that joins the sums of bytes. Any other is added by the epilogue."""
    may_narrow: bool = False

    @property
    def count(self) -> int:
        return len(self.values)

    @property
    def channels(self) -> int:
        return self.values.shape[1]

    @property
    def are_halves(self) -> bool:
        matrix = self.values.reshape(self.count, -1).T
        return self.may_narrow and self.groups == 1 and half_products.can_take(matrix)

    @property
    def is_depthwise(self) -> bool:
        return self.groups > 1 and self.channels == 1 and self.count < PANEL * self.groups


def conv(fused: FusedGroup) -> None:
    node, emitter, weights = fused.node, fused.emitter, fused.weights(1)
    down, across = windows_of(node, weights.shape[2:])
    values = weights.reshape(*weights.shape[:2], down.taps, across.taps)
    image = Image(as_image(fused.view(0)), down, across, zero=fused.optional(3))
    bias = fused.constant(2) if image.zero and node.has_input(2) else None
    filters = Filters(values, node.number("group", 1), bias, node.name in emitter.half_nodes)
    may_grow = values.dtype == np.float32 and not fused.places.is_shared(node.input(1))
    may_transform = emitter.may_use_winograd and filters.groups == 1 and may_grow
    side = winograd.best_side(image, values) if may_transform else None
    image = prepared(fused, image, filters) if side is None else _side_by_side(fused, image)
    epilogue = biased_epilogue(fused, image)
    if side is None:
        _convolve_widened(emitter, image, filters, epilogue)
        # A product of floats reads a block of rows again for each strip of its columns.
        if filters.is_depthwise or (image.zero and filters.groups == 1):
            work_in_place(emitter, image, epilogue)
        return
    code = winograd.convolve(emitter, image, values, side, epilogue.text(emitter, as_pixels))
    emitter.add(
        "WinogradConv", "convolution/winograd.hpp", code, epilogue.result.size * values[0].size
    )


def _side_by_side(fused: FusedGroup, image: Image) -> Image:
    x = fused.places.contiguous(fused.node.input(0), 1)
    return replace(image, view=as_image(fused.emitter.stored(x)))


def prepared(fused: FusedGroup, image: Image, filters: Filters) -> Image:
    """The input, copied if the kernel needs it in another form."""
    if filters.is_depthwise and filters.count > filters.groups:
        repeated = np.arange(filters.groups).repeat(filters.count // filters.groups)
        view = arranged(fused.emitter, image.view.taken(1, repeated.tolist()), channels_last(4))
        return replace(image, view=view)
    is_thin = image.view.shape[1] <= _THIN and not filters.is_depthwise
    if image.is_padded and is_thin and not image.zero:
        return image.with_zeros_around(fused.emitter)
    return _side_by_side(fused, image)


def biased_epilogue(fused: FusedGroup, image: Image) -> Epilogue:
    order = channels_last(len(fused.node.output.shape))
    if image.zero or not fused.node.has_input(2):
        return fused.epilogue(order, [image.view])
    bias = View.of(fused.constant(2).reshape(-1, *[1] * (len(order) - 2)))
    return fused.epilogue(order, [image.view], "{0} + {1}", bias)


def _convolve_widened(emitter: Emitter, image: Image, filters: Filters, epilogue: Epilogue) -> None:
    """The zeros that widen a filter would spread a NaN, so such an input gets the plain filter."""
    widened = _widened(image, filters, epilogue)
    if widened is None or image.zero:
        convolve(emitter, *widened or (image, filters, epilogue, as_image))
        return
    (pixels,) = in_order(image.view.order, [image.view])
    fast, multiply_adds = _product(emitter, *widened)
    plain, _ = _product(emitter, image, filters, epilogue, as_image)
    code = f"if (are_finite({emitter.matrix(pixels)}))\n{_nested(fast)}\nelse\n{_nested(plain)}"
    emitter.add("Conv", products.HEADER, code, multiply_adds)


def _nested(code: str) -> str:
    return textwrap.indent(code, "    ")


def _widened(
    image: Image, filters: Filters, epilogue: Epilogue
) -> tuple[Image, Filters, Epilogue, Walk] | None:
    """Few filters are repeated, each time shifted by a stride, so as to fill the vectors."""
    w = image.across
    is_few = filters.values.size <= _MOST_SMALL_WEIGHTS_WIDENED
    may_grow = filters.values.dtype == np.float32 or (image.zero and is_few)
    may_widen = filters.groups == w.dilation == 1 and may_grow and not filters.may_narrow
    size = _best_bundle(w, filters.count) if may_widen else 1
    bundles = Bundles(0, w.results // size, size, size)
    if size == 1 or not all(bundles.fit(as_image(view)) for view in epilogue.views):
        return None
    spare = (size - 1) * w.stride
    shifts = [[(0, 0)] * 3 + [(shift, spare - shift)] for shift in range(0, spare + 1, w.stride)]
    values = np.concatenate([np.pad(filters.values, shift) for shift in shifts])
    across = w._replace(results=bundles.count, taps=w.taps + spare, stride=size * w.stride)
    return (
        replace(image, across=across),
        Filters(values, 1, None if filters.bias is None else np.tile(filters.bias, size)),
        epilogue,
        lambda view: bundles.of(as_image(view)),
    )


def _best_bundle(w: WindowAxis, filters: int) -> int:
    """The wider kernel costs more products. That must not slow the Pi, whose vectors are short."""

    def cost(size: int, lanes: int) -> float:
        return (w.taps + (size - 1) * w.stride) * math.ceil(size * filters / lanes) / size

    sizes = (size for size in range(1, max(PANEL // filters, 1) + 1) if w.results % size == 0)
    harmless = (size for size in sizes if cost(size, 4) <= 1.1 * cost(1, 4))
    return min(harmless, key=lambda size: sum(cost(size, lanes) for lanes in (4, 8, 16)))


def convolve(
    emitter: Emitter, image: Image, filters: Filters, epilogue: Epilogue, walk: Walk
) -> None:
    """`walk` gives the part of the result to compute, as an image."""
    if filters.is_depthwise:
        depthwise.convolve(emitter, image, filters.values, filters.bias, epilogue, walk)
        return
    kind, family = ("IntegerConv", byte_products) if image.zero else ("Conv", products)
    kind = IN_HALVES + kind if filters.are_halves else kind
    emitter.add(kind, family.HEADER, *_product(emitter, image, filters, epilogue, walk))


def _product(
    emitter: Emitter, image: Image, filters: Filters, epilogue: Epilogue, walk: Walk
) -> tuple[str, int]:
    """The call of a matrix product, and its multiply-adds."""
    groups, each = filters.groups, filters.count // filters.groups
    weights = filters.values.reshape(groups, each, *filters.values.shape[1:])
    matrices = weights.transpose(0, 3, 4, 2, 1).reshape(groups, -1, each)

    def by_group(view: View) -> View:
        return walk(view).split(1, groups, each).transposed(1, 0, 3, 4, 2)

    size = walk(epilogue.result).size
    sizes, left = (groups, size // filters.count, each), _left(emitter, image, filters)
    if image.zero:
        right = byte_products.packed_weights(emitter, matrices, filters.bias)
        end = epilogue_of_sums(emitter, epilogue, by_group)
        code = byte_products.multiply(sizes, left, right, end)
    elif filters.are_halves:
        end = epilogue.text(emitter, by_group)
        code = half_products.multiply(emitter, sizes[1], left, matrices, end)
    else:
        right = packed_weights(emitter, matrices)
        code = products.multiply(sizes, left, right, epilogue.text(emitter, by_group))
    return code, size * matrices.shape[1]


def _left(emitter: Emitter, image: Image, filters: Filters) -> str:
    if not image.is_padded:
        patches = image.patches().split(5, filters.groups, filters.channels)
        patches = patches.transposed(5, 0, 1, 2, 3, 4, 6)
        if image.zero:
            return byte_products.patches(emitter, patches, image.zero, depth_axes=3)
        return products.patches(emitter, patches, depth_axes=3)
    images = emitter.axes(image.view.split(1, filters.groups, filters.channels), [1, 0])
    sizes = images, *image.windows(), filters.channels
    if image.zero:
        return byte_products.left_operand(
            emitter, "PaddedBytePatches", image.view, image.zero, *sizes
        )
    return template("PaddedPatches", *sizes) + braces(emitter.pointer(image.view))
