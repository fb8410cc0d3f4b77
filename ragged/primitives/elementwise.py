"""Elementwise functions of buffers. Each kind of buffer implements NumPy's ufuncs itself."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..backends.numpy import elementwise
from ..basics.dtypes import ARITHMETIC, name_of
from . import numba_policy
from .devices import CPU, Buffer, is_buffer, transfer
from .dispatch import bind


def apply(function: Any, *operands: Any, **options: Any) -> Any:
    """Call a ufunc, ``numpy.where`` or ``numpy.ndarray.astype`` on buffers and scalars.

    On the host, the work on large operands is split between threads. Inside `loading_kernels`,
    every operand counts as large, so that the kernels for large operands get loaded.
    """
    elements = 0
    for x in operands:
        kind = type(x)
        if kind is np.ndarray:
            if x.size > elements:
                elements = x.size
        elif kind is not int and kind is not float and is_buffer(kind):
            if function is np.ndarray.astype:
                return x.astype(operands[1])
            return function(*operands, **options)
    is_small = elements < numba_policy.LARGE and not numba_policy.warming_up
    if is_small or not elements or getattr(function, "nout", 1) > 1:
        return function(*operands, **options)
    if function is np.where and all(type(x) is np.ndarray for x in operands):
        _, x, y = operands
        return bind("where", CPU, x.dtype, (), elements.bit_length(), x.ndim > 0, y.ndim > 0)(
            *operands
        )
    return elementwise.apply(function, operands, options)


def bind_elementwise(function: Any, device: str, size: int | None) -> Any:
    """Return a callable that does ``apply(function, ...)`` for operands of the size class `size`.

    `size` is None if the operands may have any size.
    """
    needs_no_threads = size is not None and (size < 0 or device != CPU)
    return (
        function if needs_no_threads and not numba_policy.warming_up else partial(apply, function)
    )


def cast(values: Buffer, dtype: Any) -> Buffer:
    """Convert `values` as ``astype`` does, but skip the copy if they already have `dtype`."""
    return values if values.dtype == dtype else apply(np.ndarray.astype, values, dtype)


def with_fill(kept: Buffer, data: Buffer, values: Buffer) -> Buffer:
    """Return `data` where `kept` is true, and `values` elsewhere.

    The axes of `kept` match the leading axes of `data`.
    """
    flags = kept.reshape((*kept.shape, *[1] * (data.ndim - kept.ndim)))
    if (data.device == CPU and not data.dtype.names) or name_of(data.dtype) in ARITHMETIC:
        return apply(np.where, flags, data, values)
    # Other items are selected as bytes. On a GPU, `where` supports only numeric dtypes, and on the
    # host it would drop the padding between a record's fields.
    ours, theirs = (transfer(x, data.device)[..., None].view("u1") for x in (data, values))  # type: ignore[union-attr]
    return np.where(flags[..., None], ours, theirs).view(data.dtype).reshape(data.shape)
