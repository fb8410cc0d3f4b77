"""Launching scans: running sums, products and extremes of each row."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...basics.dtypes import (
    FLOAT64,
    DType,
    widened,
)
from ...basics.layouts import (
    HUGE,
    Scan,
)
from ..binding import Launcher
from .call import Call, narrowed
from .carries import carries_into_pieces
from .kernels.constants import (
    identity_of,
)
from .schedule import (
    Pieces,
    Runs,
    long_rows,
    piece_size,
)

_MOST_THREADS = 32


def _identity(op: Scan, dtype: DType) -> np.ndarray:
    if op in ("min", "max", "valid"):
        return np.array(identity_of(op, dtype), dtype)
    return np.array(1 if op == "prod" else -0.0).astype(dtype)  # only -0.0 + x is always x


def scan(
    call: Call, op: Scan, dtype: DType, discount_dtype: DType | None, reverse: bool
) -> Launcher:
    call, working, sign = call.on(widened(call.dtype)), widened(dtype), -1 if reverse else 1
    width, identity = call.width, _identity(op, working)
    variant = op, call.dtype, working, sign, discount_dtype
    kernel = call.kernel("scan.scan_scalars" if width == 1 else "scan.scan_items", *variant)
    start, wide = identity.repeat(width), () if width == 1 else (width,)

    def run_small(out: np.ndarray, data: np.ndarray, offsets: np.ndarray, factors: Any) -> None:
        scratch = (width, np.empty(width)) if wide else ()
        kernel(
            out, data, offsets, offsets[1:], HUGE, 0, len(offsets) - 1, start, 0, factors, *scratch
        )

    def run_large(out: np.ndarray, data: np.ndarray, offsets: np.ndarray, factors: Any) -> None:
        def scan_runs(runs: Runs, carries: np.ndarray, one_for_each: bool) -> None:
            runs.call(kernel, out, data, carries, one_for_each, factors, *wide, scratch=sum(wide))

        # Cutting a row into pieces costs a second pass. Pieces make a sum more accurate, so sums
        # always use them. Other scans cut only rows that are too long for one thread's share.
        longest = max(piece_size(data), 0 if op == "sum" else len(data) // _MOST_THREADS)
        scan_runs(Runs.of_rows(data, offsets, longest), start, False)
        if pieces := long_rows(data, offsets, longest):
            with np.errstate(all="ignore"):
                carries = carried_in(data, pieces, factors)
                scan_runs(pieces.runs, carries, True)
                if op in ("prod", "discounted") and working.kind == "f":
                    for runs, carry in _after_wrong_carries(out, pieces, carries, sign):
                        scan_runs(runs, carry, True)

    if call.large:
        carried_in = carries_into_pieces(call, op, identity, sign, discount_dtype)
    run = run_large if call.large else run_small

    def launch(
        _: Scan, data: np.ndarray, offsets: np.ndarray, __: DType, discount: Any, ___: bool
    ) -> np.ndarray:
        out = call.empty(data.shape, working)
        if len(data):
            factors = np.array(discount, FLOAT64) if discount_dtype is None else discount
            run(out, data.astype(call.dtype, copy=False), offsets, factors)
        result = narrowed(out, dtype)
        if op == "valid" and working != dtype:  # converting a NaN may change its bits
            np.copyto(result, data, where=np.isnan(out))
        return result

    return launch


def _after_wrong_carries(
    out: np.ndarray, pieces: Pieces, carries: np.ndarray, sign: int
) -> Iterator[tuple[Runs, np.ndarray]]:
    """Yield the remainder of each row that must be scanned again, with its correct carry.

    A carry is predicted from each piece's own product, which may overflow where the running product
    does not, or the reverse. A wrong carry differs from the previous piece's last result.
    """
    for _, own in pieces.each_row():
        starts, stops = pieces.runs.starts[own], pieces.runs.stops[own]
        ends = out[stops[:-1] - 1 if sign > 0 else starts[:0:-1]]
        agree = np.isclose(ends, carries[own][::sign][1:], 0.01, 0, equal_nan=True)
        if len(wrong := np.flatnonzero(~agree.reshape(len(ends), -1).all(1))):
            i = wrong[0]
            rest = (stops[i:], stops[-1:]) if sign > 0 else (starts, starts[-1 - i :])
            yield Runs(*rest, len(out), [slice(0, 1)]), ends[i : i + 1]
