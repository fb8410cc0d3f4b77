"""Computes the *carry* of each piece of a long row: the scan's value on entering that piece.

Once the carries are known, threads can scan the pieces independently.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...basics.dtypes import (
    FLOAT64,
    DType,
)
from ...basics.layouts import (
    Scan,
)
from ..host_memory import empty
from ..numpy.reduce import UFUNCS
from .call import Call
from .folds import fold_runs
from .kernels.constants import identity_of
from .schedule import (
    Pieces,
)


def carries_into_pieces(
    call: Call, op: Scan, start: np.ndarray, sign: int, discount_dtype: DType | None
) -> Callable[[np.ndarray, Pieces, np.ndarray], np.ndarray]:
    """Return ``run(data, pieces, discounts)``, which computes the carry of each piece.

    Each row's scan begins with the value `start`. `sign` is 1 to scan forwards, or -1 backwards.
    """
    decaying = op == "discounted" or (op == "prod" and call.dtype.kind == "f")
    if decaying:
        varying = call.dtype if op == "prod" else discount_dtype
        kernel = call.kernel("carries.total_and_decay", call.dtype, sign, varying, call.width == 1)
    else:
        kept = identity_of(op, start.dtype).dtype if op == "sum" else start.dtype
        fold = fold_runs(call, "first_valid" if op == "valid" and sign < 0 else op, kept)

    def run(data: np.ndarray, pieces: Pieces, discounts: np.ndarray) -> np.ndarray:
        if decaying:
            pairs = empty((len(pieces.runs.stops), 2, *call.item_shape), FLOAT64)
            pieces.runs.call(kernel, pairs, data, data if op == "prod" else discounts, call.width)
            totals, decays = pairs[:, 0], pairs[:, 1]
        else:
            totals = fold(data, pieces.runs)
        carries = np.empty(totals.shape, start.dtype)
        for _, own in pieces.each_row():
            carry: Any = start
            for i in range(own.start, own.stop)[::sign]:
                carries[i] = carry
                if decaying:
                    carry = decays[i] * carry if op == "prod" else totals[i] + decays[i] * carry
                elif op == "valid":
                    carry = np.where(np.isnan(totals[i]), carry, totals[i])
                else:
                    carry = UFUNCS[op](carry, totals[i])
        return carries

    return run
