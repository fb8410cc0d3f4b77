"""Reductions and softmax in NumPy."""

from __future__ import annotations

import numpy as np

from ...basics.dtypes import FLOAT64, INT64, DType, widened
from ...basics.layouts import Fold
from .length_groups import by_length

UFUNCS = {
    "sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum,
    "any": np.logical_or, "all": np.logical_and,
}  # fmt: skip


class Rows:
    """The per-row steps from which reductions are built. The Numba back end has quicker ones."""

    def __init__(self, offsets: np.ndarray) -> None:
        self.offsets, self.starts = offsets, offsets[:-1]
        self.lengths = offsets[1:] - self.starts
        # A mask of the non-empty rows, or None if no row is empty; then each step is one call.
        self.filled = None if _all_positive(self.lengths) else self.lengths > 0

    def fold(self, op: str, data: np.ndarray, dtype: DType) -> np.ndarray:
        if self.filled is None and data.size:
            return UFUNCS[op].reduceat(data, self.starts, 0, dtype)
        # reduceat would give an empty row the next row's first item.
        out = np.full((len(self.starts), *data.shape[1:]), op in ("prod", "all"), dtype)
        if data.size:
            out[self.filled] = UFUNCS[op].reduceat(data, self.starts[self.filled], 0, dtype)
        return out

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Give each item its row's value."""
        return values.repeat(self.lengths, 0)

    def subtract(self, data: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Subtract each row's value from the items of that row."""
        out = self.spread(values)
        return np.subtract(data, out, out)


def _all_positive(lengths: np.ndarray) -> bool:
    return not len(lengths) or lengths.item(lengths.argmin()) > 0  # quicker to call than all()


@np.errstate(all="ignore")
def softmax(data: np.ndarray, offsets: np.ndarray, log: bool) -> np.ndarray:
    rows, values = Rows(offsets), data.astype(widened(data.dtype), copy=False)
    return softmax_of(rows, values, log).astype(data.dtype, copy=False)


def softmax_of(rows: Rows, data: np.ndarray, log: bool) -> np.ndarray:
    out = rows.subtract(data, rows.fold("max", data, data.dtype))
    if log:
        out -= rows.spread(np.log(rows.fold("sum", np.exp(out), out.dtype)))
    else:
        out /= rows.spread(rows.fold("sum", np.exp(out, out), out.dtype))
    return out


def logsumexp_of(rows: Rows, data: np.ndarray) -> np.ndarray:
    peaks = rows.fold("max", data, data.dtype)
    peaks[np.isinf(peaks)] = 0
    powers = rows.subtract(data, peaks)
    return np.log(rows.fold("sum", np.exp(powers, powers), data.dtype)) + peaks


def _arg_extremes(op: str, rows: Rows, data: np.ndarray) -> np.ndarray:
    if data.ndim == 1 and len(data):
        hits = data == rows.spread(rows.fold(op[3:], data, data.dtype))
        places = (hits | (data != data) if data.dtype.kind == "f" else hits).nonzero()[0]
        return places.take(places.searchsorted(rows.starts), mode="clip") - rows.starts
    out = np.zeros((len(rows.starts), *data.shape[1:]), INT64)
    for group in by_length(data, rows.offsets):
        out[group.rows] = getattr(group.read(data), op)(1)
    return out


def _moments(op: str, rows: Rows, data: np.ndarray, ddof: float) -> np.ndarray:
    """Return the mean, variance or standard deviation of each row, in float64.

    The variance takes two passes, since the one-pass formula loses precision by cancellation.
    """
    counts = rows.lengths if data.ndim == 1 else rows.lengths.reshape(-1, *[1] * (data.ndim - 1))
    result = rows.fold("sum", data, FLOAT64)
    if op == "mean" and data.dtype.kind == "f":
        result += 0  # turns -0.0 into +0.0, as numpy.sum does
    result /= counts
    if op != "mean":
        apart = rows.subtract(data, result)
        result = rows.fold("sum", np.multiply(apart, apart, apart), FLOAT64)
        result /= np.maximum(counts - ddof, 0) if ddof else counts
    if rows.filled is not None:
        result[~rows.filled] = np.nan
    return np.sqrt(result, result) if op == "std" else result


@np.errstate(all="ignore")
def reduce(
    op: Fold, data: np.ndarray, offsets: np.ndarray, dtype: DType, fill: np.ndarray | None,
    ddof: float,
) -> np.ndarray:  # fmt: skip
    rows, data, working = (
        Rows(offsets),
        data.astype(widened(data.dtype), copy=False),
        widened(dtype),
    )
    if op in UFUNCS:
        out = rows.fold(op, data, working)
        if op == "sum" and working.kind == "f":
            out += 0  # numpy.sum starts from +0.0, and reduceat from the first item
    elif op == "logsumexp":
        out = logsumexp_of(rows, data)
    elif op in ("argmin", "argmax"):
        out = _arg_extremes(op, rows, data)
    else:
        out = _moments(op, rows, data, ddof)
    out = out.astype(dtype, copy=False)
    if fill is not None and rows.filled is not None:
        out[~rows.filled] = fill
    return out
