"""Giving each item its row's index, its position in its row, or a value of its row."""

from __future__ import annotations

from collections.abc import Callable

from ..basics.checks import require_one_device
from ..basics.signature_cache import by_signature
from ..core.form import Form, bound
from ..core.nested import Nested, level_of, require_equal_levels
from ..primitives import number
from .indexing.selection import spread


def row_ids(x: Nested, axis: int | None) -> Nested:
    return bound(_bind_numbering, x, axis, "row_ids", 1, 0)(x)


def positions(x: Nested, axis: int | None) -> Nested:
    return bound(_bind_numbering, x, axis, "positions", 0, 1)(x)


@by_signature
def _bind_numbering(
    form: Form, axis: int | None, name: str, per_row: int, per_item: int
) -> Callable[[Nested], Nested]:
    """Return a function that numbers each item as ``per_row * row + per_item * position``."""
    k, device = level_of(form, axis, name), form.device
    is_sized = (
        k == form.depth - 1 and not form.item_shape
    )  # otherwise the form's size class does not describe the result
    launch = form.of_indices().launcher(number, False) if is_sized else number
    return lambda x: Nested(
        launch(x.levels[k].packed(device), per_row, per_item), x.levels[: k + 1]
    )


def expand(values: Nested, like: Nested) -> Nested:
    data, depth, levels = values.data, len(values.levels), like.levels
    require_one_device((data.device, like.data.device))
    if values.rows != levels[0].count or depth > len(levels):
        raise ValueError(
            f"expand needs one value for each row of shape {like.shape}, not shape {values.shape}."
        )
    if depth:
        require_equal_levels(values.levels, levels[:depth], "expand")
    for level in levels[depth:]:
        data = spread(data, level)
    return Nested(data, levels)
