"""The primitives that do arithmetic or compare values: reductions, scans, sorting and searching.

Except for `rank_text`, they accept the dtypes in ``dtypes.ARITHMETIC``. Row ``r`` is
``data[offsets[r]:offsets[r + 1]]``.
"""

from __future__ import annotations

import numpy as np

from ..basics.dtypes import DType
from ..basics.layouts import Fold, Scan
from .devices import CPU, Buffer
from .dispatch import bind, items_of, launcher, size_class


def reduce(
    op: Fold,
    data: Buffer,
    offsets: Buffer,
    dtype: DType,
    fill: np.ndarray | None = None,
    ddof: float = 0.0,
) -> Buffer:
    """Reduce each row to one item of `dtype`, which is NumPy's result type for `op`.

    An empty row gives the scalar `fill`. Without a fill, sum, prod, any, all and logsumexp give
    their identity; mean, var and std give NaN; and the others give an unspecified value. The dtype
    of a sum may also be float64 for integers, or float32 for float16 and bfloat16. logsumexp takes
    only floats.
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
    """Return the running `op` of each row, in NumPy's result `dtype`; with `reverse`, from its end.

    For ``"discounted"``, `discount` is one number or a float32 or float64 buffer of the data's
    shape, and the result is a float. ``"valid"`` gives the latest float that is not NaN, if there
    is one, and otherwise leaves the NaN's bits as they are.
    """
    discounts = getattr(discount, "dtype", None)
    launch = launcher("scan", data, data.size + offsets.size, op, dtype, discounts, reverse)
    return launch(op, data, offsets, dtype, discount, reverse)


def softmax(data: Buffer, offsets: Buffer, log: bool) -> Buffer:
    """Return the softmax of each row of floats or, with `log`, its logarithm."""
    return launcher("softmax", data, data.size + offsets.size, log)(data, offsets, log)


def softmax_gradient(g: Buffer, shares: Buffer, offsets: Buffer) -> Buffer:
    """Return ``shares * (g - Σ g * shares)`` in each row, for float32 or float64.

    `shares` is the output of softmax, and `g` is the gradient of that output. This primitive is not
    itself differentiable.
    """
    return launcher("softmax_gradient", g, g.size + offsets.size)(g, shares, offsets)


def sort(data: Buffer, offsets: Buffer, longest: int, descending: bool, indices: bool) -> Buffer:
    """Sort each row of scalars stably, with NaN last. With `indices`, return positions instead.

    `longest` is the length of the longest row.
    """
    launch = launcher("sort", data, data.size + offsets.size, descending, indices)
    return launch(data, offsets, longest, descending, indices)


def search_rows(data: Buffer, offsets: Buffer, keys: Buffer, rows: Buffer, right: bool) -> Buffer:
    """For each key, count the items in its sorted row that are less than the key.

    With `right`, equal items count too. `keys` have the data's dtype, and `rows` are the offsets of
    the keys. NaN is the greatest value.
    """
    launch = launcher("search_rows", data, keys.size + offsets.size, right)
    return launch(data, offsets, keys, rows, right)


def bincount(keys: Buffer, weights: Buffer | None, size: int) -> Buffer:
    """Count each of ``0 .. size - 1`` among the int64 `keys`, or sum its float64 `weights`."""
    return launcher("bincount", keys, keys.size, weights is not None)(keys, weights, size)


def isin(data: Buffer, values: Buffer, invert: bool) -> Buffer:
    """Whether each element equals one of the 1-D `values`. Integers compare exactly."""
    launch = launcher("isin", items_of(data, data.ndim), data.size + values.size)
    return launch(data, values, invert)


def rank_text(text: np.ndarray) -> np.ndarray:
    """For each of NumPy's strings in the 1-D `text`, count the distinct strings that are less.

    Strings are on the host and have no gradient, so this function calls `bind` directly: autograd
    would intercept `launcher`.
    """
    return bind("rank_text", CPU, text.dtype, (), size_class(text.nbytes // 4))(text)


def all_equal(x: Buffer, y: Buffer, equal_nan: bool) -> bool:
    """Whether two buffers of the same shape hold equal elements. Any dtype is accepted."""
    return launcher("all_equal", items_of(x, x.ndim), 0)(x, y, equal_nan)
