"""The primitives that compute. They take the arithmetic dtypes."""

from __future__ import annotations

import numpy as np

from ..basics.dtypes import DType, is_float
from ..basics.layouts import Fold, Scan
from .dispatch import Buffer, run, run_floats


def reduce(
    op: Fold,
    data: Buffer,
    offsets: Buffer,
    dtype: DType,
    fill: np.ndarray | None = None,
    ddof: float = 0.0,
) -> Buffer:
    """One item of `dtype`, which is NumPy's result type for `op`, for each row.

    An empty row gives the scalar `fill`. With none, sum, prod, any, all and logsumexp give their
    identity, mean, var and std NaN, and the rest any value. The dtype of a sum may also be float64
    for integers, or float32 for the half types. logsumexp takes only floats.
    """
    runner, work = run_floats if is_float(dtype) else run, data.size + offsets.size
    return runner("reduce", data.device, work, op, data, offsets, dtype, fill, ddof)


def scan(
    op: Scan,
    data: Buffer,
    offsets: Buffer,
    dtype: DType,
    discount: Buffer | float = 0.0,
    reverse: bool = False,
) -> Buffer:
    """Running results in each row, in NumPy's `dtype` for them; with `reverse`, from its end.

    A discount is one number, or float32 or float64 of the data's shape, and the result a float.
    ``"valid"`` gives the last float that is not NaN, if there is one.
    """
    runner, work = run_floats if is_float(dtype) else run, data.size + offsets.size
    return runner("scan", data.device, work, op, data, offsets, dtype, discount, reverse)


def softmax(data: Buffer, offsets: Buffer, log: bool) -> Buffer:
    """Of each row of floats."""
    return run_floats("softmax", data.device, data.size + offsets.size, data, offsets, log)


def softmax_gradient(g: Buffer, shares: Buffer, offsets: Buffer) -> Buffer:
    """``shares * (g - Σ g * shares)`` in each row, for float32 or float64. It has no gradient."""
    return run_floats("softmax_gradient", g.device, g.size + offsets.size, g, shares, offsets)


def sort(data: Buffer, offsets: Buffer, longest: int, descending: bool, indices: bool) -> Buffer:
    """Each row of scalars in stable order with NaN last, or the `indices` that make it so."""
    work = data.size + offsets.size
    return run("sort", data.device, work, data, offsets, longest, descending, indices)


def search_rows(data: Buffer, offsets: Buffer, keys: Buffer, rows: Buffer, right: bool) -> Buffer:
    """For each key, how many scalars in its sorted row are less; with `right`, or equal.

    `keys` have the data's dtype, and `rows` are their offsets. NaN is greatest.
    """
    work = keys.size + offsets.size
    return run("search_rows", data.device, work, data, offsets, keys, rows, right)


def bincount(keys: Buffer, weights: Buffer | None, size: int) -> Buffer:
    """How often each of ``0 .. size - 1`` is among the int64 `keys`, or its float64 weight."""
    return run("bincount", keys.device, keys.size, keys, weights, size)


def isin(data: Buffer, values: Buffer, invert: bool) -> Buffer:
    """Whether each element equals one of the 1-D `values`. Integers compare exactly."""
    return run("isin", data.device, 0, data, values, invert)


def all_equal(x: Buffer, y: Buffer, equal_nan: bool) -> bool:
    """Whether buffers of one shape hold equal elements. This one takes any dtype."""
    return run("all_equal", x.device, 0, x, y, equal_nan)
