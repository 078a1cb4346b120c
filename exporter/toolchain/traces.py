"""Reads the tensors that `run_model --trace` has written."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from doctor.exporter.errors import RunFailed
from doctor.exporter.records import TracedTensor


def read_trace(
    file: Path, tensors: Sequence[TracedTensor], samples: int
) -> list[dict[str, np.ndarray]]:
    """A tensor of which the program makes only some channels or rows is a masked array."""
    data = np.fromfile(file, np.uint8) if file.exists() else np.zeros(0, np.uint8)
    if data.size != samples * sum(tensor.bytes for tensor in tensors):
        raise RunFailed("run_model did not write all of its trace")
    ends = np.cumsum([tensor.bytes for tensor in tensors])
    columns: dict[str, np.ndarray] = {}
    for tensor, part in zip(tensors, np.split(data.reshape(samples, -1), ends, 1), strict=False):
        name, values = tensor.spec.name, _values(tensor, part)
        if not tensor.places:
            columns[name] = values
            continue
        if name not in columns:
            columns[name] = np.ma.masked_all((samples, *tensor.whole), values.dtype)
        places = [tensor.places.get(axis, range(size)) for axis, size in enumerate(tensor.whole)]
        columns[name][np.ix_(range(samples), *places)] = values
    return [{name: column[i, ...] for name, column in columns.items()} for i in range(samples)]


def _values(tensor: TracedTensor, stretches: np.ndarray) -> np.ndarray:
    offsets = [
        np.arange(size) * step if isinstance(step, int) else np.array(step)
        for size, step in zip(tensor.spec.shape, tensor.steps, strict=True)
    ]
    places = sum(np.ix_(*offsets), tensor.start)
    return stretches.copy().view(tensor.spec.dtype).take(places, axis=1)
