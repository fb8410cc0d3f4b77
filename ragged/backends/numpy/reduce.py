"""Reductions and softmax in NumPy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...basics.dtypes import INT64, DType, widened
from ...basics.layouts import Fold
from .length_groups import Group, Runner, by_length, in_turn

UFUNCS = {
    "sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum,
    "any": np.logical_or, "all": np.logical_and,
}  # fmt: skip


def _fold(op: str, data: np.ndarray, offsets: np.ndarray, dtype: DType) -> np.ndarray:
    starts = offsets[:-1]
    filled = starts != offsets[1:]
    if np.count_nonzero(filled) == len(starts) and data.size:
        out = UFUNCS[op].reduceat(data, starts, 0, dtype)
    else:  # reduceat gives an empty row the next row's first item
        out = np.full((len(starts), *data.shape[1:]), op in ("prod", "all"), dtype)
        if data.size:
            out[filled] = UFUNCS[op].reduceat(data, starts[filled], 0, dtype)
    if op == "sum" and dtype.kind == "f":
        out += 0  # numpy.sum starts from +0.0, and reduceat from the first item
    return out


def _spread(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return values.repeat(offsets[1:] - offsets[:-1], 0)


def _apply(ufunc: Any, out: np.ndarray, *inputs: np.ndarray) -> None:
    ufunc(*inputs, out=out)


class Steps(NamedTuple):
    """The passes that reductions are made of. The Numba back end brings quicker ones."""

    fold: Callable[[str, np.ndarray, np.ndarray, DType], np.ndarray] = _fold
    spread: Callable[[np.ndarray, np.ndarray], np.ndarray] = _spread
    apply: Callable[..., None] = _apply
    run: Runner = in_turn

    def reduce(self, op: str, data: np.ndarray, offsets: np.ndarray, dtype: DType) -> np.ndarray:
        if data.dtype.kind in "iub" and dtype.kind in "iub" and op in UFUNCS:
            return self.fold(op, data, offsets, dtype)
        data = data.astype(widened(data.dtype), copy=False)
        with np.errstate(all="ignore"):
            if op in UFUNCS:
                out = self.fold(op, data, offsets, widened(dtype))
            elif op == "logsumexp":
                peaks = self.fold("max", data, offsets, data.dtype)
                peaks[~np.isfinite(peaks)] = 0
                out = np.log(self._exponentials(data, offsets, peaks)[1]) + peaks
            else:
                out = self._locate(op, data, offsets)
            return out.astype(dtype, copy=False)

    def softmax(self, data: np.ndarray, offsets: np.ndarray, log: bool) -> np.ndarray:
        dtype, data = data.dtype, data.astype(widened(data.dtype), copy=False)
        with np.errstate(all="ignore"):
            peaks = self.fold("max", data, offsets, data.dtype)
            out, totals = self._exponentials(data, offsets, peaks)
            if log:
                self.apply(np.subtract, out, data, self.spread(peaks, offsets))
                self.apply(np.subtract, out, out, self.spread(np.log(totals), offsets))
            else:
                self.apply(np.divide, out, out, self.spread(totals, offsets))
            return out.astype(dtype, copy=False)

    def _exponentials(
        self, data: np.ndarray, offsets: np.ndarray, peaks: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """``exp(x - peak)``, and its sum in each row."""
        out = self.spread(peaks, offsets)
        self.apply(_exp_of_difference, out, data, out)
        return out, self.fold("sum", out, offsets, out.dtype)

    def _locate(self, op: str, data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        if data.ndim == 1 and len(data):
            best = self.spread(self.fold(op[3:], data, offsets, data.dtype), offsets)
            hits = (
                (data == best) | (data != data) if data.dtype.kind == "f" else data == best
            ).nonzero()[0]
            return hits.take(hits.searchsorted(offsets[:-1]), mode="clip") - offsets[:-1]
        out = np.zeros((len(offsets) - 1, *data.shape[1:]), INT64)

        def locate(group: Group) -> None:
            out[group.rows] = getattr(group.read(data), op)(1)

        self.run(locate, by_length(data, offsets))
        return out


def _exp_of_difference(x: np.ndarray, y: np.ndarray, out: np.ndarray) -> None:
    np.exp(np.subtract(x, y, out=out), out=out)


_STEPS = Steps()
softmax = _STEPS.softmax


@np.errstate(all="ignore")
def _moments(op: str, data: np.ndarray, offsets: np.ndarray, dtype: DType, ddof: float) -> Any:
    """In two passes, since the difference of two large sums would cancel."""
    working, lengths = widened(dtype), offsets[1:] - offsets[:-1]
    counts = lengths.astype(working).reshape(len(lengths), *[1] * (data.ndim - 1))
    data = data.astype(widened(data.dtype), copy=False)
    result = _fold("sum", data, offsets, working) / counts
    if op != "mean":
        squares = np.square(data.astype(working, copy=False) - result.repeat(lengths, 0))
        freedom = np.maximum(counts - ddof, 0) * (counts > 0)
        result = _fold("sum", squares, offsets, working) / freedom
    return (np.sqrt(result) if op == "std" else result).astype(dtype, copy=False)


def reduce(
    op: Fold, data: np.ndarray, offsets: np.ndarray, dtype: DType, fill: np.ndarray | None,
    ddof: float,
) -> np.ndarray:  # fmt: skip
    if op in ("mean", "var", "std"):
        out = _moments(op, data, offsets, dtype, ddof)
    else:
        out = _STEPS.reduce(op, data, offsets, dtype)
    if fill is not None:
        out[offsets[:-1] == offsets[1:]] = fill
    return out
