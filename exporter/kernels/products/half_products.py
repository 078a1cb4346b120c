"""The call of a product in half precision, as half_products.hpp takes it."""

import numpy as np

from doctor.exporter.compiler.emitter import Emitter, braces, statement, template
from doctor.exporter.compiler.formulas import literal
from doctor.exporter.compiler.views import SCALED
from doctor.exporter.kernels.products.small_weights import in_panels
from doctor.rules.rewrites.halves import LARGEST_HALF

_HEADER = "products/half_products.hpp"
_HALF_LANES = 8
_DEEPEST = 8192  # a tile of such rows fits the stack


def can_take(matrices: np.ndarray) -> bool:
    """They are [..., depth, columns]. Weights that the model stores as bytes stay bytes."""
    is_one = matrices.size == matrices.shape[-2] * matrices.shape[-1]
    if not is_one or matrices.dtype == SCALED or matrices.shape[-2] > _DEEPEST:
        return False
    return bool(np.abs(matrices).max() < LARGEST_HALF)


def multiply(emitter: Emitter, rows: int, left: str, matrices: np.ndarray, epilogue: str) -> str:
    depth, columns = matrices.shape[-2:]
    halves = matrices.reshape(1, depth, columns).astype(np.float16)
    padded = np.pad(halves, [(0, 0), (0, -depth % _HALF_LANES), (0, 0)])
    kind = template("Small", columns, template("Halves", padded.shape[1]))
    right = kind + braces(braces(emitter.weight(in_panels(padded))))
    reach = float(np.abs(halves).sum(1, np.float32).max())
    emitter.headers.add(_HEADER)
    function = template("multiply_halves", rows, columns)
    return statement(function, left, right, literal(reach), epilogue)
