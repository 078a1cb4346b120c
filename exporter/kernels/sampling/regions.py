"""RoiAlign and MaxRoiPool."""

from doctor.exporter.compiler.node import Describe, KernelNode, call, shape_of

_COORDINATES = ("half_pixel", "output_half_pixel")


def _roi_align(node: KernelNode) -> str:
    node.require_float()
    settings = (
        f"{float(node.attributes.get('spatial_scale', 1))!r}f",
        node.number("sampling_ratio"),
        int(node.choice("coordinate_transformation_mode", _COORDINATES) == "half_pixel"),
        int(node.choice("mode", ("avg", "max")) == "max"),
    )
    shapes = shape_of(node.input(0).shape), shape_of(node.output.shape)
    return call("roi_align", *shapes, settings, *node.tensors([0, 1, 2]))


def _max_roi_pool(node: KernelNode) -> str:
    scale = f"{float(node.attributes.get('spatial_scale', 1))!r}f"
    shapes = shape_of(node.input(0).shape), shape_of(node.output.shape)
    return call("max_roi_pool", *shapes, scale, *node.tensors([0, 1]))


KERNELS: dict[str, Describe] = {"RoiAlign": _roi_align, "MaxRoiPool": _max_roi_pool}
