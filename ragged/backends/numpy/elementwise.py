"""NumPy's elementwise functions on large arrays, split across threads.

Results are allocated from the pool in ``host_memory``.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import threads
from ..host_memory import empty

_CACHED_BYTES = 1 << 19
_WORDS = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}


def _choose(flags: Any, x: Any, y: Any, out: np.ndarray) -> None:
    """Compute ``numpy.where`` as ``((x ^ y) * flags) ^ y``, which has no branch to mispredict."""
    if out.itemsize not in _WORDS:
        out[...] = np.where(flags, x, y)
        return
    word = _WORDS[out.itemsize]
    x, y, to = (np.asarray(z, out.dtype).view(word) for z in (x, y, out))
    np.bitwise_xor(x, y, out=to)
    np.multiply(to, np.asarray(flags, bool), out=to)
    np.bitwise_xor(to, y, out=to)


def _convert(x: Any, dtype: Any, out: np.ndarray) -> None:
    np.copyto(out, x, "unsafe")


_INTO: dict[Any, Callable[..., Any]] = {np.where: _choose, np.ndarray.astype: _convert}


def apply(function: Callable[..., Any], operands: Sequence[Any], options: dict[str, Any]) -> Any:
    """Apply a ufunc with one result, ``numpy.where`` or ``ndarray.astype``, in slices of axis 0."""
    shape = np.broadcast_shapes(*(x.shape for x in operands if isinstance(x, np.ndarray)))
    if not shape or 0 in shape:
        return function(*operands, **options)
    cut = [isinstance(x, np.ndarray) and x.ndim == len(shape) and len(x) > 1 for x in operands]

    def part(rows: slice) -> list[Any]:
        return [x[rows] if is_cut else x for x, is_cut in zip(operands, cut, strict=True)]

    if not any(cut) or (dtype := function(*part(slice(0)), **options).dtype).kind not in "biuf":
        return function(*operands, **options)
    out, into, warned = empty(shape, dtype), _INTO.get(function, function), []
    widest = max(x.itemsize for x in (out, *operands) if isinstance(x, np.ndarray))
    size = widest * out[0].size
    step = max(1, _CACHED_BYTES // size)
    # Only `where` makes several passes and needs slices that fit the CPU cache. Other slices are
    # larger, but still limited, because a slice that raises a warning is computed twice.
    if function is not np.where:
        step = max(4 * step, -(-len(out) // (4 * threads.shares(size * len(out)))))

    def run(start: int) -> None:
        rows = slice(start, start + step)
        with np.errstate(all="call", call=lambda kind, _: warned.append((kind, start))):
            into(*part(rows), out=out[rows], **options)

    threads.run(run, range(0, len(out), step))
    # Redo one slice for each kind of warning, so that the caller's error settings apply to it.
    for start in set(dict(warned).values()):
        function(*part(slice(start, start + step)), **options)
    return out


def where(flags: np.ndarray, x: np.ndarray, y: np.ndarray) -> Any:
    return apply(np.where, (flags, x, y), {})
