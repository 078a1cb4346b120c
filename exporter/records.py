"""What goes into an export and what comes out of it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class ExportSettings:
    """How to export one model."""

    name: str = "model"  # prefix of the C API
    own_kernels: Sequence[str] = ()  # names of the nodes that doctor's kernels run
    channels_last: bool = False  # the C API takes rank 4 inputs as NHWC; run_model stays NCHW
    pixels: Mapping[str, str] = field(default_factory=dict)  # a camera's inputs -> RGB, BGR or grey
    state: Mapping[str, str] = field(default_factory=dict)  # input name -> the output that feeds it
    ranges: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # of the named dimensions
    limits: Sequence[str] = ()  # for the header: what a valid result needs
    watched: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # Identity -> valid range
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by index, for a tensor
    keys: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by column
    traced: Collection[str] = ()  # the user's names for the tensors that the program is to show
    board: str = "host"  # what a bare `make` builds for: a name, or a file
    timeout: float = 600
    log_path: Path | None = None  # where to save Aidge's log

    def is_channels_last(self, spec: "TensorSpec") -> bool:
        is_image = len(spec.shape) == 4 and spec.name not in (*self.state, *self.pixels)
        return self.channels_last and is_image


@dataclass(frozen=True)
class TensorSpec:
    """An input or output of fixed.onnx. `dtype` is numpy's name for the element type."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    varying: tuple[int, ...] = ()  # the axes along which `shape` is only the most
    # For each of those of an input, how often its length has each size of the C API, and a number.
    sums: tuple[tuple[int, ...], ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        import numpy as np

        return self.size * np.dtype(self.dtype).itemsize

    @property
    def row_size(self) -> int:
        return math.prod(size for axis, size in enumerate(self.shape) if axis not in self.varying)


@dataclass(frozen=True)
class TracedTensor:
    """A tensor that `run_model --trace` writes, as the stretch of memory in which it lies."""

    spec: TensorSpec  # under its name in the user's model
    steps: tuple[int | tuple[int, ...], ...]  # for each axis, in elements; or each offset along it
    start: int  # of its first element
    elements: int  # in the stretch
    whole: tuple[int, ...] = ()  # the shape in the user's model, if this is only a part
    places: dict[int, tuple[int, ...]] = field(default_factory=dict)  # of that part, by axis

    @property
    def bytes(self) -> int:
        import numpy as np

        return self.elements * np.dtype(self.spec.dtype).itemsize


IN_HALVES = "Half"
"""It starts the kind of a layer that sums in half precision."""


@dataclass(frozen=True)
class Layer:
    """One kernel call in the generated code.

    `nodes` are fixed.onnx's, and none for a layer that Aidge added. In a tuned program they are
    the user's own, and only there are the multiply-adds counted.
    """

    name: str
    kind: str
    nodes: tuple[str, ...]
    multiply_adds: int = 0
    in_float: bool = False  # a tuned layer that computes on floats, as opposed to bytes
    result_bytes: int = 0
    weight_bytes: int = 0  # of those that no earlier layer reads


@dataclass(frozen=True)
class Footprint:
    """A weight or a node's output, under the name of the node that reads or writes it."""

    name: str
    bytes: int


@dataclass(frozen=True)
class CallingGuide:
    """Paths are relative to the project."""

    header: str
    declarations: tuple[str, ...]
    example: str
    link_command: str


@dataclass(frozen=True)
class Export:
    """A C++ project that is ready to build."""

    folder: Path
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    layers: tuple[Layer, ...]  # in the order in which they run
    arena_bytes: int
    buffer_bytes: int  # the C API's own static memory: transposed inputs and state
    weight_bytes: int
    largest_tensors: tuple[Footprint, ...]  # in the arena, largest first
    largest_weights: tuple[Footprint, ...]
    threads: int
    is_stock: bool  # the graph went through Aidge's own steps and kernels only
    guide: CallingGuide

    @property
    def static_bytes(self) -> int:
        return self.arena_bytes + self.buffer_bytes


@dataclass(frozen=True)
class Latency:
    """Milliseconds for one inference, as `run_model --repeat` prints them."""

    runs: int
    mean_ms: float
    deviation_ms: float
    min_ms: float
    median_ms: float
    p95_ms: float


@dataclass(frozen=True)
class LayerTime:
    """Mean time of one layer over the profiled runs that nothing interrupted."""

    layer: Layer
    mean_ms: float
