"""Reductions in Numba."""

from __future__ import annotations

from typing import Any

import numba
import numpy as np
from numba import uint64

from .. import host_memory, threads
from ..dtypes import FLOAT64, DType, widened
from ..numpy.reduce import UFUNCS, Steps
from ..rows import START, Rows
from . import vectors
from .raw import inlined, kernel, prefetch_ahead, prefetch_next_block
from .remap import remap
from .schedule import Pieces, as_matrix, long_rows, read_only, row_shares
from .vectors import lanes, pointer, read

SUM, PROD, MIN, MAX = range(4)
SHORT = 8  # rows up to this long take a fixed number of steps, and so no mispredicted branch
CACHED_BYTES = 1 << 19


@numba.njit(forceinline=True, fastmath={"reassoc"})  # type: ignore[untyped-decorator]
def add_in_any_order(total: Any, x: Any) -> Any:
    return total + x


@inlined
def _combine(op: int, total: Any, x: Any) -> Any:
    if op == SUM:
        return type(total)(add_in_any_order(total, x))
    if op == PROD:
        return type(total)(total * x)
    better = x < total if op == MIN else x > total
    return type(total)(x) if better | (x != x) else total


@inlined
def _combine_lanes(op: int, a: Any, b: Any) -> Any:
    if op == SUM:
        return vectors.add(a, b)
    return vectors.minimum(a, b) if op == MIN else vectors.maximum(a, b)


@inlined
def fold_run(op: int, items: Any, start: int, stop: int, identity: Any) -> Any:
    """The sum, minimum or maximum of ``items[start:stop]``, in the type of `identity`."""
    step = lanes(identity)
    if stop - start <= step:
        folded = read(items, start, stop - start, identity)
    else:
        folded, at = read(items, start, 0, identity), start
        while True:
            prefetch_next_block(vectors.address(items, at))
            if stop - at <= 2 * step:
                break
            first, second = read(items, at, step, identity), read(items, at + step, step, identity)
            folded = _combine_lanes(op, folded, _combine_lanes(op, first, second))
            at += 2 * step
        first = read(items, at, stop - at, identity)
        second = read(items, at + step, max(stop - at - step, 0), identity)
        folded = _combine_lanes(op, folded, _combine_lanes(op, first, second))
    if op == SUM:
        return vectors.total(folded)
    return vectors.least(folded) if op == MIN else vectors.greatest(folded)


@inlined
def _fold_scalars(
    op: int, out: Any, data: Any, starts: Any, stops: Any, longest: int, identity: Any
) -> None:
    for row in range(len(out)):
        start, stop, total = starts[row], stops[row], identity
        stop = stop if stop - start <= longest else start
        if op == PROD:  # in order, as a lane's own product may overflow where the row's does not
            for t in range(start, stop):
                total = _combine(op, total, type(identity)(data[uint64(t)]))
        else:
            total = fold_run(op, pointer(data), start, stop, identity)
        out[row] = total


@inlined
def _fold_items(
    op: int, out: Any, data: Any, starts: Any, stops: Any, longest: int, identity: Any
) -> None:
    totals = np.full(data.shape[1], identity)
    for row in range(len(out)):
        totals[:] = identity
        if stops[row] - starts[row] <= longest:
            for t in range(starts[row], stops[row]):
                prefetch_ahead(data, t, t + 1)
                for k in range(len(totals)):
                    totals[k] = _combine(op, totals[k], type(identity)(data[uint64(t), k]))
        for k in range(len(totals)):
            out[row, k] = totals[k]


def _specialised(op: int) -> Any:
    """The kernel for one operation, compiled when it is first used."""

    def fold(out: Any, data: Any, starts: Any, stops: Any, longest: int, identity: Any) -> None:
        if data.ndim == 1:
            _fold_scalars(op, out, data, starts, stops, longest, identity)
        else:
            _fold_items(op, out, data, starts, stops, longest, identity)

    return kernel(fold)


_KERNELS = {name: _specialised(op) for op, name in enumerate(UFUNCS)}


def _identity(op: str, dtype: DType) -> Any:
    """Its type is the accumulator's: float64 for sums, which beats summing float32 pairwise."""
    if op in ("sum", "prod"):
        return (FLOAT64 if op == "sum" and dtype.kind == "f" else dtype).type(op == "prod")
    if dtype.kind in "fb":
        return dtype.type(np.inf if op == "min" else -np.inf if dtype.kind == "f" else False)
    return dtype.type(np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min)


def fold_pieces(op: str, data: np.ndarray, pieces: Pieces, dtype: DType) -> np.ndarray:
    out, identity = np.empty((len(pieces.starts), *data.shape[1:]), dtype), _identity(op, dtype)

    def fold(part: slice) -> None:
        _KERNELS[op](
            out[part], data, pieces.starts[part], pieces.stops[part], pieces.longest, identity
        )

    threads.run(fold, pieces.shares(data))
    return out


def _fold_rows(
    op: str, data: np.ndarray, offsets: np.ndarray, dtype: DType, longest: int
) -> np.ndarray:
    """Rows over `longest` count as empty."""
    out: np.ndarray = host_memory.empty((len(offsets) - 1, *data.shape[1:]), dtype)
    identity = _identity(op, dtype)

    def fold(part: slice) -> None:
        _KERNELS[op](out[part], data, offsets[:-1][part], offsets[1:][part], longest, identity)

    threads.run(fold, row_shares(data, offsets))
    return out


def _fold(op: str, data: np.ndarray, offsets: np.ndarray, dtype: DType) -> np.ndarray:
    if not data.size:
        return Steps().fold(op, data, offsets, dtype)
    matrix, offsets = read_only(as_matrix(data)), read_only(offsets)
    pieces = long_rows(matrix, offsets)
    out = _fold_rows(op, matrix, offsets, dtype, pieces.longest)
    if len(pieces.rows):
        folded = fold_pieces(op, matrix, pieces, dtype)
        out[pieces.rows] = UFUNCS[op].reduceat(folded, pieces.firsts)
    return out.reshape(len(out), *data.shape[1:])


def _spread(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    out: np.ndarray = host_memory.empty((offsets.item(-1), *values.shape[1:]), values.dtype)
    remap(
        Rows(out, len(values), offsets),
        Rows(values, len(values), None, len(out), 1, 0),
        START,
        1,
        None,
    )
    return out


def _apply(ufunc: Any, out: np.ndarray, *inputs: np.ndarray) -> None:
    step = max(1, CACHED_BYTES // max(1, out[:1].nbytes))
    threads.run(
        lambda i: ufunc(*[x[i : i + step] for x in inputs], out=out[i : i + step]),
        range(0, len(out), step),
    )


STEPS = Steps(_fold, _spread, _apply, threads.run)


def reduce(op: str, data: np.ndarray, offsets: np.ndarray, dtype: DType) -> np.ndarray:
    if op not in ("argmin", "argmax") or data.ndim > 1 or not len(data):
        return STEPS.reduce(op, data, offsets, dtype)
    data, offsets = read_only(data.astype(widened(data.dtype), copy=False)), read_only(offsets)
    pieces = long_rows(data, offsets)
    best = _fold_rows(op[3:], data, offsets, data.dtype, pieces.longest)
    out: np.ndarray = host_memory.empty(best.shape, dtype)

    def find(part: slice) -> None:
        _find(out[part], data, offsets[part.start : part.stop + 1], pieces.longest, best[part])

    threads.run(find, row_shares(data, offsets))
    if len(pieces.rows):  # only the best piece of a long row is searched
        locate, folded = getattr(np, op), fold_pieces(op[3:], data, pieces, data.dtype)
        for row, first, end in zip(
            pieces.rows, pieces.firsts, [*pieces.firsts[1:], len(folded)], strict=True
        ):
            piece = first + locate(folded[first:end])
            start, stop = pieces.starts[piece], pieces.stops[piece]
            out[row] = start - offsets[row] + locate(data[start:stop])
    return out


@kernel
def _find(out: np.ndarray, data: Any, offsets: np.ndarray, longest: int, wanted: Any) -> None:
    """Where each row up to `longest` first holds its `wanted` value, or NaN."""
    for row in range(len(out)):
        start, length, found = uint64(offsets[row]), offsets[row + 1] - offsets[row], 0
        if length <= SHORT and offsets[row] + SHORT <= len(data):
            for t in range(SHORT - 1, -1, -1):  # the next row's matches give way to this one's
                x = data[start + uint64(t)]
                found = t if (x == wanted[row]) | (x != x) else found
        elif length <= longest:
            for t in range(length):
                x = data[start + uint64(t)]
                if x == wanted[row] or x != x:
                    found = t
                    break
        out[row] = found
