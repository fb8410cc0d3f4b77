"""The three derivatives of one sum, ``Σ weights[t] * <totals[row of t], table[ids[t]]>``.

So each one's gradients are the other two, and none makes the looked-up items. Without `ids`, item
``t`` is ``table[t]``; without `weights`, they are 1. Weights are float32 for the half types, and
otherwise of the result's dtype. All add in a fixed order.
"""

from __future__ import annotations

from math import prod

from ..basics.dtypes import DType
from .devices import Buffer
from .dispatch import launcher


def _looked_up_elements(table: Buffer, ids: Buffer | None) -> int:
    return table.size if ids is None else ids.size * prod(table.shape[1:])


def bag_sum(
    table: Buffer, offsets: Buffer, ids: Buffer | None, weights: Buffer | None, dtype: DType
) -> Buffer:
    """``Σ weights[t] * table[ids[t]]`` over each row, as a `dtype` that `table` converts to.

    For this one, `ids` on the host may be int32 too.
    """
    elements = _looked_up_elements(table, ids) + offsets.size
    id_dtype = None if ids is None else ids.dtype
    launch = launcher("bag_sum", table, elements, dtype, id_dtype, weights is not None)
    return launch(table, offsets, ids, weights, dtype)


def bag_spread(
    totals: Buffer, offsets: Buffer | None, ids: Buffer | None, weights: Buffer | None, count: int
) -> Buffer:
    """`count` floats' items of zero, with ``weights[t] * totals[row of t]`` added at ``ids[t]``.

    Without `offsets`, each row is one item, and there are `ids`. One out of range adds nothing.
    """
    elements = (count if ids is None else ids.size) * prod(totals.shape[1:])
    launch = launcher("bag_spread", totals, elements, ids is not None)
    return launch(totals, offsets, ids, weights, count)


def bag_dot(totals: Buffer, table: Buffer, offsets: Buffer, ids: Buffer | None) -> Buffer:
    """``<totals[row of t], table[ids[t]]>`` for each item, from floats of one dtype, as weights."""
    return launcher("bag_dot", table, _looked_up_elements(table, ids))(totals, table, offsets, ids)


def bag_argmax(table: Buffer, offsets: Buffer, ids: Buffer) -> Buffer:
    """`reduce`'s argmax of ``table[ids]``."""
    return launcher("bag_argmax", table, _looked_up_elements(table, ids))(table, offsets, ids)
