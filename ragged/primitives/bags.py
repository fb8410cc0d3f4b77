"""The primitives behind `embedding_bag`, weighted sums and their gradients.

A *bag* is a row of ids into a table. `bag_sum`, `bag_spread` and `bag_dot` are the derivatives of
``Σ weights[t] * <totals[row of t], table[ids[t]]>`` with respect to `totals`, `table` and
`weights`, where ``<,>`` is a dot product. The gradients of each are therefore the other two, and
none of them stores the looked-up items.

Without `ids`, item ``t`` is ``table[t]``. Without `weights`, every weight is 1. Weights are float32
for float16 and bfloat16, and otherwise have the result's dtype. Sums are added in a fixed order.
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
    """Return ``Σ weights[t] * table[ids[t]]`` over each row, with `table` converted to `dtype`.

    Unlike the other primitives here, this also accepts int32 `ids` on the host.
    """
    elements = _looked_up_elements(table, ids) + offsets.size
    id_dtype = None if ids is None else ids.dtype
    launch = launcher("bag_sum", table, elements, dtype, id_dtype, weights is not None)
    return launch(table, offsets, ids, weights, dtype)


def bag_spread(
    totals: Buffer, offsets: Buffer | None, ids: Buffer | None, weights: Buffer | None, count: int
) -> Buffer:
    """Start from `count` zero items, and add ``weights[t] * totals[row of t]`` at ``ids[t]``.

    `totals` are floats. Without `offsets`, each row has one item, and `ids` is required. An id that
    is out of range adds nothing.
    """
    elements = (count if ids is None else ids.size) * prod(totals.shape[1:])
    launch = launcher("bag_spread", totals, elements, ids is not None)
    return launch(totals, offsets, ids, weights, count)


def bag_dot(totals: Buffer, table: Buffer, offsets: Buffer, ids: Buffer | None) -> Buffer:
    """Return the dot product of ``totals[row of t]`` and ``table[ids[t]]`` for each item ``t``.

    Both inputs are floats of one dtype. The result has the dtype that weights have.
    """
    return launcher("bag_dot", table, _looked_up_elements(table, ids))(totals, table, offsets, ids)


def bag_argmax(table: Buffer, offsets: Buffer, ids: Buffer) -> Buffer:
    """Return the same as ``reduce("argmax", table[ids], offsets)``."""
    return launcher("bag_argmax", table, _looked_up_elements(table, ids))(table, offsets, ids)
