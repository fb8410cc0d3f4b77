"""Converting times and strings to numbers that sort in the same order."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..basics.dtypes import INT64, is_time, require_arithmetic
from ..primitives import CPU, Buffer, rank_text, to_host
from .checked_cast import common_dtype, converted


def is_text(data: Any, name: str) -> bool:
    """Return whether `data` holds strings, and raise TypeError if they are on a GPU.

    `name` is the calling operation's name, for the error message.
    """
    if data.dtype.kind in "SU" and data.device != CPU:
        raise TypeError(
            f"{name} takes strings only on the host. Number them there first, with "
            "numpy.unique(strings, return_inverse=True)."
        )
    return data.dtype.kind in "SU"


def require_comparable(data: Any, name: str) -> None:
    if not is_time(data.dtype) and not is_text(data, name):
        require_arithmetic(data.dtype, name)


def reinterpreted(data: Any, dtype: Any) -> Buffer:
    """View datetimes or timedeltas as int64, or int64 as one of those types, without copying."""
    return data.view(dtype)


def ordered(data: Buffer, name: str, nat_least: bool = False) -> Buffer:
    """Return numeric keys that sort in the same order as the items of `data`.

    NaT (NumPy's "not a time") sorts last, or first if `nat_least`.
    """
    if is_time(data.dtype):  # NaT is the least int64, so subtracting 1 wraps it to the greatest
        return reinterpreted(data, INT64) if nat_least else reinterpreted(data, INT64) - 1
    if is_text(data, name):
        return rank_text(to_host(data).ravel()).reshape(data.shape)
    require_arithmetic(data.dtype, name)
    return data


def as_times(keys: Buffer, like: Buffer, nat_least: bool) -> Buffer:
    """Convert keys from `ordered` back to times with the dtype of `like`.

    `nat_least` must have the value that was passed to `ordered`.
    """
    return reinterpreted(keys if nat_least else keys + 1, like.dtype)


def ordered_together(x: Buffer, y: Buffer, name: str) -> tuple[Buffer, Buffer]:
    """Apply `ordered` to two buffers, so that keys from one compare with keys from the other."""
    if not x.size or not y.size:
        dtype = (x if x.size else y).dtype
        x, y = (z if z.size else converted(z, dtype) for z in (x, y))
    dtype = common_dtype([x.dtype, y.dtype])
    if is_text(x, name):
        both = ordered(np.concatenate([to_host(x).ravel(), to_host(y).ravel()]), name)
        return both[: x.size].reshape(x.shape), both[x.size :].reshape(y.shape)
    return ordered(x.astype(dtype, copy=False), name), ordered(y.astype(dtype, copy=False), name)
