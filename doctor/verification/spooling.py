"""Keeps large results on disk, as the check needs those of every sample until its end."""

import tempfile
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from doctor.verification.reference.tensors import Tensors

_MOST_BYTES_IN_MEMORY = 1 << 25


def spooled(tensors: Tensors) -> Tensors:
    is_large = sum(tensor.nbytes for tensor in tensors) > _MOST_BYTES_IN_MEMORY
    are_numbers = not any(tensor.dtype.hasobject for tensor in tensors)
    return _OnDisk(tensors) if is_large and are_numbers else tensors


class _OnDisk(Sequence[np.ndarray]):
    """A tensor is in memory only while it is in use. The file has no name, so none is left."""

    def __init__(self, tensors: Tensors) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        weakref.finalize(self, self._file.close)
        self._places = []
        for tensor in tensors:
            self._places.append((self._file.tell(), tensor.dtype, tensor.shape))
            self._file.write(tensor.tobytes())
        self._file.flush()

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return [self[each] for each in range(len(self))[position]]
        offset, dtype, shape = self._places[position]
        whole = np.asarray(np.memmap(self._file, mode="r"))
        return np.ndarray(shape, dtype, whole, offset)
