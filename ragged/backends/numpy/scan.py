"""Scans (running sums, products, minima and maxima within each row) in NumPy."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...basics.dtypes import FLOAT64, DType, widened
from ...basics.layouts import Scan
from .. import host_memory
from .length_groups import Group, by_length, in_turn
from .reduce import UFUNCS

_ONE_MATRIX = 1 << 15  # up to this many elements, padding all rows beats a call for each length


def scan(
    op: Scan, data: np.ndarray, offsets: np.ndarray, dtype: DType, discount: np.ndarray | float,
    reverse: bool,
) -> np.ndarray:  # fmt: skip
    if op == "sum" and dtype.kind in "iu":
        # Each row's sums are differences of one running total over all rows. That is exact for
        # integers, even if they overflow, but floats would lose precision.
        running = np.zeros((len(data) + 1, *data.shape[1:]), dtype)
        np.add.accumulate(data, 0, dtype, running[1:])
        ends = running.take(offsets[1:] if reverse else offsets[:-1], 0)
        out = ends.repeat(offsets[1:] - offsets[:-1], 0)
        return np.subtract(*(out, running[:-1]) if reverse else (running[1:], out), out=out)
    if op != "valid":  # which only moves values, and converting a NaN may change its bits
        data = data.astype(widened(data.dtype), copy=False)
    out = host_memory.empty(data.shape, dtype if op == "valid" else widened(dtype))
    order = np.s_[:, :: -1 if reverse else 1]

    def scanned(read: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        if op == "valid":
            return _last_valid(read(data))
        if op != "discounted":
            return UFUNCS[op].accumulate(read(data), 1, FLOAT64 if op == "sum" else out.dtype)
        return _discounted(
            read(data), read(discount) if isinstance(discount, np.ndarray) else discount
        )

    def run(group: Group) -> None:
        group.write(out, scanned(lambda x: group.read(x)[order])[order])

    lengths = offsets[1:] - offsets[:-1]
    if data.size and len(lengths) * data[0].size * int(lengths.max()) <= _ONE_MATRIX:
        steps = np.arange(lengths.max())  # items read past a row's end do not affect its results
        places = offsets[1:, None] - 1 - steps if reverse else offsets[:-1, None] + steps
        inside = steps < lengths[:, None]
        with np.errstate(all="ignore"):
            out[places[inside]] = scanned(lambda x: x.take(places, 0, mode="clip"))[inside]
    else:
        in_turn(run, by_length(data, offsets))
    with np.errstate(over="ignore"):
        return out.astype(dtype, copy=False)


def _last_valid(rows: np.ndarray) -> np.ndarray:
    """Replace each NaN with the latest value before it along axis 1 that is not NaN, if any."""
    positions = np.arange(rows.shape[1]).reshape(-1, *[1] * (rows.ndim - 2))
    with np.errstate(invalid="ignore"):  # bfloat16 warns of a signalling NaN
        out = np.take_along_axis(rows, np.maximum.accumulate((rows == rows) * positions, 1), 1)
        np.copyto(out, rows, where=out != out)  # each NaN that is left keeps its own bits
    return out


def _discounted(rows: np.ndarray, factors: np.ndarray | float) -> np.ndarray:
    """Return discounted running sums along axis 1.

    Each pass doubles the number of items that every total covers, so the passes are logarithmic in
    the length.
    """
    totals, reach, limits = rows.astype(np.float64), 1, np.finfo(np.float64)
    decays, each = np.array(factors, np.float64, ndmin=2), isinstance(factors, np.ndarray)
    # The first item also gets the term ``discount * previous``, where the scan starts from -0.0.
    totals[:, 0] += decays[:, 0] * -0.0
    while reach < totals.shape[1]:
        later, earlier = (decays[:, reach:], decays[:, :-reach]) if each else (decays, decays)
        totals[:, reach:] += later * totals[:, :-reach]
        # Keep the combined decay from underflowing to 0 or overflowing, since 0 * inf is NaN.
        sizes = np.abs(later * earlier).clip(limits.smallest_subnormal, limits.max)
        later[...] = sizes * np.sign(later) * np.sign(earlier)
        reach *= 2
    return totals
