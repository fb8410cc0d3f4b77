"""The primitives that compute. They take the arithmetic dtypes."""

from __future__ import annotations

import numpy as np

from ..basics.dtypes import DType
from ..basics.layouts import Fold, Scan
from .devices import Buffer
from .dispatch import items_of, launcher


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
    launch = launcher("reduce", data, data.size + offsets.size, op, dtype, fill is not None)
    return launch(op, data, offsets, dtype, fill, ddof)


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
    discounts = getattr(discount, "dtype", None)
    launch = launcher("scan", data, data.size + offsets.size, op, dtype, discounts, reverse)
    return launch(op, data, offsets, dtype, discount, reverse)


def softmax(data: Buffer, offsets: Buffer, log: bool) -> Buffer:
    """Of each row of floats."""
    return launcher("softmax", data, data.size + offsets.size, log)(data, offsets, log)


def softmax_gradient(g: Buffer, shares: Buffer, offsets: Buffer) -> Buffer:
    """``shares * (g - Σ g * shares)`` in each row, for float32 or float64. It has no gradient."""
    return launcher("softmax_gradient", g, g.size + offsets.size)(g, shares, offsets)


def sort(data: Buffer, offsets: Buffer, longest: int, descending: bool, indices: bool) -> Buffer:
    """Each row of scalars in stable order with NaN last, or the `indices` that make it so."""
    launch = launcher("sort", data, data.size + offsets.size, descending, indices)
    return launch(data, offsets, longest, descending, indices)


def search_rows(data: Buffer, offsets: Buffer, keys: Buffer, rows: Buffer, right: bool) -> Buffer:
    """For each key, how many scalars in its sorted row are less; with `right`, or equal.

    `keys` have the data's dtype, and `rows` are their offsets. NaN is greatest.
    """
    launch = launcher("search_rows", data, keys.size + offsets.size, right)
    return launch(data, offsets, keys, rows, right)


def bincount(keys: Buffer, weights: Buffer | None, size: int) -> Buffer:
    """How often each of ``0 .. size - 1`` is among the int64 `keys`, or its float64 weight."""
    return launcher("bincount", keys, keys.size, weights is not None)(keys, weights, size)


def isin(data: Buffer, values: Buffer, invert: bool) -> Buffer:
    """Whether each element equals one of the 1-D `values`. Integers compare exactly."""
    return launcher("isin", items_of(data, data.ndim), 0)(data, values, invert)


def all_equal(x: Buffer, y: Buffer, equal_nan: bool) -> bool:
    """Whether buffers of one shape hold equal elements. This one takes any dtype."""
    return launcher("all_equal", items_of(x, x.ndim), 0)(x, y, equal_nan)
