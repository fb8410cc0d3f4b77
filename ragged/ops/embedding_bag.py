"""`embedding_bag`: reduce the table entries that each row of ids (a *bag*) refers to.

The looked-up entries are never stored as an array.
"""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from .. import primitives
from ..basics.dtypes import FLOAT64, is_float, require_arithmetic, widened
from ..basics.wrapped import Wrapped
from ..core.level import Level
from ..core.nested import Nested
from ..primitives import Buffer, transfer
from .indexing.by_index import wrapped
from .indexing.selection import gather
from .inputs import as_integers
from .reduce import _safe_divide, as_weights, float_dtype, sum_dtype


def reduce_bags(table: Nested, ids: Any, weights: Any, mode: str) -> Nested:
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"mode must be 'sum', 'mean' or 'max', not {mode!r}.")
    if table.levels or type(ids) is not Nested or ids.data.ndim > 1:
        raise TypeError("embedding_bag takes a dense table, and ragged ids that are scalars.")
    if mode == "max" and weights is not None:
        raise ValueError("weights apply to mode='sum' or 'mean', not 'max'.")
    require_arithmetic(table.data.dtype, "embedding_bag")
    items, level = table.data, ids.levels[-1]
    # Widening int32 ids would take longer than looking up narrow items.
    as_given = type(items) is type(ids.data) is np.ndarray and mode != "max" and table.rows < 2**31
    as_given = (
        as_given
        and ids.data.dtype == np.int32
        and not isinstance(getattr(weights, "data", 0), Wrapped)
    )
    numbers = ids.data if as_given else as_integers(ids.data, "ids", items.device)
    numbers = wrapped(numbers, table.rows, ids.data)
    numbers, offsets = transfer(numbers, items.device), level.on(items.device)
    if mode == "max":
        return Nested(_max_of_bags(items, numbers, level), ids.levels[:-1])
    each, dtype = None, sum_dtype(items.dtype)
    if weights is not None:
        each, dtype = as_weights(weights, Nested(numbers, ids.levels), items.dtype)
    if mode == "sum":
        return Nested(primitives.bag_sum(items, offsets, numbers, each, dtype), ids.levels[:-1])
    if each is not None and not is_float(dtype):
        each = each.astype(FLOAT64)
    dtype = float_dtype(dtype)
    working, lengths = widened(dtype), level.lengths(items.device)
    divisors = lengths if each is None else primitives.reduce("sum", each, offsets, working)
    divisors = np.where(lengths > 0, divisors.astype(working), np.ones((), working))
    totals = primitives.bag_sum(items, offsets, numbers, each, working)
    divisors = divisors.reshape((level.count, *[1] * (items.ndim - 1)))
    with np.errstate(all="ignore"):
        means = totals / divisors if each is None else _safe_divide(totals, divisors, divisors != 0)
        return Nested(means.astype(dtype, copy=False), ids.levels[:-1])


def _max_of_bags(table: Buffer, ids: Buffer, level: Level) -> Buffer:
    """Return the elementwise maximum of each bag's table entries, or zeros for an empty bag."""
    device, width, zero = table.device, prod(table.shape[1:]), np.zeros((), table.dtype)
    shape, offsets = (level.count, *table.shape[1:]), level.on(device)
    if not level.total:  # zeros that are computed from the table, so that it gets a gradient
        return primitives.scatter(gather(table, ids), ids, level.count)
    filled = (level.lengths(device) > 0)[:, None]
    positions = primitives.bag_argmax(table, offsets, ids).reshape((level.count, width))
    chosen = gather(ids, np.where(filled, offsets[:-1][:, None] + positions, 0))
    elements = gather(table.reshape(table.size), chosen * width + primitives.arange(width, device))
    return np.where(filled, elements, zero).reshape(shape)
