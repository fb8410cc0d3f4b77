"""Launching softmax, log_softmax and logsumexp of float32, each in one kernel."""

from __future__ import annotations

import numpy as np

from ...basics.dtypes import (
    FLOAT32,
)
from .. import threads
from .call import Call
from .folds import RowFunction
from .kernels.constants import (
    SCRATCH_SLACK,
)
from .schedule import (
    Pieces,
    for_each_row,
)


def of_float32(call: Call, op: str) -> RowFunction:
    width, reduces = call.width, op == "logsumexp"
    kernel = call.kernel("exponentials.of_scalars" if width == 1 else "exponentials.of_items", op)
    scratch = 0 if width == 1 else 3 * width + SCRATCH_SLACK

    def finish(out: np.ndarray, data: np.ndarray, _: object, pieces: Pieces, *__: object) -> None:
        pairs = np.empty((len(pieces.runs.stops), *call.item_shape, 2))
        to = np.empty(pairs.shape[:-1], FLOAT32) if reduces else out
        pieces.runs.call(kernel, to, data, pairs, width, scratch=scratch)
        _join_pieces(op, out, pieces, pairs[..., 0], pairs[..., 1])

    run = for_each_row(
        call, kernel, FLOAT32, tile_kernel=("exponentials.of_tiles", op), finish_long_rows=finish,
        scratch=scratch, reduces=reduces,
    )  # fmt: skip
    return lambda data, offsets: run(data, offsets, None, width)


def _join_pieces(
    op: str, out: np.ndarray, pieces: Pieces, peaks: np.ndarray, sums: np.ndarray
) -> None:
    """Correct `out` for the long rows, whose pieces the kernel treated as whole rows.

    `peaks` holds each piece's maximum, and `sums` holds its sum of ``exp(x - peak)``.
    """
    peak, all_minus_inf = np.maximum.reduceat(peaks, pieces.firsts), peaks == -np.inf
    logs = np.where(all_minus_inf, -np.inf, np.log(sums)) + (peaks - pieces.spread(peak))
    whole = np.logaddexp.reduceat(logs, pieces.firsts)
    if op == "logsumexp":
        out[pieces.rows] = np.where(np.isfinite(peak), peak + whole, peak)
        return
    logs -= pieces.spread(whole)
    ufunc, shares = (np.multiply, np.exp(logs)) if op == "softmax" else (np.add, logs)

    def rescale(i: int) -> None:
        piece = out[pieces.runs.starts[i] : pieces.runs.stops[i]]
        if all_minus_inf[i].any():
            np.copyto(piece, 0, where=all_minus_inf[i])
        ufunc(piece, shares[i].astype(FLOAT32), out=piece)

    threads.run(rescale, range(len(logs)))
