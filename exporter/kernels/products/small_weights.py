"""Weights as small as the model had them, in the codings of small_weights.hpp.

Each coding is used only if it gives back every weight exactly.
"""

import math

import numpy as np

from doctor.exporter.compiler.emitter import Emitter, braces, template
from doctor.exporter.compiler.views import SCALED, codes_of
from doctor.exporter.kernels.products.packing import PANEL, packed, padded_columns, round_up

HEADER = "products/small_weights.hpp"


def packed_weights(emitter: Emitter, matrices: np.ndarray) -> str:
    """The right operand of a product, from what `View.weights` gave as [..., depth, columns]."""
    depth, columns = matrices.shape[-2:]
    stacked = matrices.reshape(-1, depth, columns)
    is_scaled = stacked.dtype == SCALED
    coding = _coded(emitter, stacked) if is_scaled else _halves(emitter, stacked)
    if coding is None:
        floats = packed(stacked["value"] if is_scaled else stacked)
        return template("Packed", depth, columns) + braces(emitter.weight(floats))
    emitter.headers.add(HEADER)
    kind, pointers = coding
    return template("Small", columns, kind) + braces(braces(*pointers))


def in_panels(matrices: np.ndarray) -> np.ndarray:
    padded = padded_columns(matrices, PANEL)
    return padded.reshape(*padded.shape[:2], -1, PANEL).swapaxes(1, 2)


def _is_smaller(matrices: np.ndarray, bytes_a_weight: float) -> bool:
    """Whole panels waste room on a narrow matrix."""
    columns = matrices.shape[-1]
    return round_up(columns, PANEL) * bytes_a_weight < 4 * round_up(columns, 4)


def _halves(emitter: Emitter, matrices: np.ndarray) -> tuple[str, list[str]] | None:
    if matrices.dtype != np.float16 or not _is_smaller(matrices, 2):
        return None
    return template("Halves", matrices.shape[1]), [emitter.weight(in_panels(matrices))]


def _coded(emitter: Emitter, matrices: np.ndarray) -> tuple[str, list[str]] | None:
    count, depth, columns = matrices.shape
    scales = matrices["scale"]
    if (codes := codes_of(matrices["value"], scales)) is None:
        return None
    changes = np.flatnonzero((scales[:, 1:] != scales[:, :-1]).any((0, 2))) + 1
    block = math.gcd(*changes.tolist()) or depth
    starts = np.arange(0, depth, block)
    lowest = np.minimum(np.minimum.reduceat(codes, starts, 1), 0)
    highest = np.maximum(np.maximum.reduceat(codes, starts, 1), 0)
    bits = next((b for b in (2, 4, 8) if (highest - lowest).max() < 1 << b), None)
    if bits is None or not _is_smaller(matrices, bits / 8 + 5 / block):
        return None
    has_one_zero = highest.max() - lowest.min() < 1 << bits
    zeros = np.full_like(lowest, -lowest.min()) if has_one_zero else -lowest
    stored = (codes + zeros.repeat(block, 1)[:, :depth]).astype(np.uint8)
    in_a_byte = 8 // bits
    stored = np.pad(stored, [(0, 0), (0, -depth % in_a_byte), (0, 0)])
    shifted = stored.reshape(count, -1, in_a_byte, columns) << _shifts(bits)
    pointers = [
        emitter.weight(in_panels(shifted.sum(2, dtype=np.uint8))),
        emitter.weight(in_panels(scales[:, starts])),
        "nullptr" if has_one_zero else emitter.weight(in_panels(zeros.astype(np.uint8))),
    ]
    return template("Coded", depth, bits, block, zeros.max() if has_one_zero else -1), pointers


def _shifts(bits: int) -> np.ndarray:
    return np.arange(0, 8, bits, dtype=np.uint8)[:, None]
