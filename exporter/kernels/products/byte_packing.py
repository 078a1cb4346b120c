"""Whole-number weights as the kernels for bytes read them. It is the same for every processor."""

import numpy as np

from doctor.exporter.kernels.products.packing import PANEL, PANEL_ALIGNMENT, padded_columns

QUAD = 4


def as_signed_bytes(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From [..., depth, columns] with the zero points taken off: int8, and new zero points."""
    lowest, highest = weights.min(-2, keepdims=True), weights.max(-2, keepdims=True)
    zeros = np.maximum(-128 - lowest, 0) + np.minimum(127 - highest, 0)
    assert (highest - lowest).max() <= 255 and max(highest.max(), -lowest.min()) <= 255
    return (weights + zeros).astype(np.int8), zeros


def in_quads(matrices: np.ndarray) -> np.ndarray:
    """From [count, depth, columns]: panels of columns, each as [depth / 4][column][4]."""
    count, depth, _ = matrices.shape
    padded = np.pad(padded_columns(matrices, PANEL_ALIGNMENT), [(0, 0), (0, -depth % QUAD), (0, 0)])
    quads = padded.reshape(count, -1, QUAD, padded.shape[-1]).swapaxes(2, 3)
    panels = np.split(quads, range(PANEL, padded.shape[-1], PANEL), axis=2)
    return np.concatenate([panel.reshape(count, -1) for panel in panels], axis=1)
