"""PyTorch's sorts, ``topk``, medians and quantiles, within ragged rows or along an item axis."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ..array_methods import ARRAY_METHODS
from .over_axes import (
    converted,
    fold,
    for_each_row,
    handles_dim,
    on_data,
    rows_along,
    sizes,
    without_empty_rows,
    wrapped,
)
from .scans import positions
from .table import ON_EACH_ROW


def _axis(name: str, t: Any, dim: int) -> int:
    """Return the axis of the flat data for `dim`. The innermost ragged axis gives 0."""
    axis = on_data(t, dim)
    if axis < 0:
        raise ValueError(
            f"{name} works along the innermost ragged axis or an item axis, and axis {dim} of "
            f"shape {t.shape} is neither. {ON_EACH_ROW}"
        )
    return axis


def _sorted_rows(t: Any, descending: bool = False) -> tuple[Tensor, Tensor]:
    """The flat values and indices of a stable sort along rows, in which NaN is the greatest.

    All items are sorted by value, and then stably by row. Unlike the package's own sort kernel,
    this method takes items of any shape. It also needs no row length on the host, so it can be part
    of a ``torch.compile`` graph.
    """
    x, starts = t._values, positions(t)[1]
    by_value = x.detach().argsort(dim=0, descending=descending, stable=True)
    by_row = starts.expand_as(x).gather(0, by_value).argsort(dim=0, stable=True)
    order = by_value.gather(0, by_row)
    return x.gather(0, order), order - starts


@handles_dim(torch.sort)
def sort(input: Any, dim: int = -1, descending: bool = False, *, stable: Any = False) -> Any:
    axis = _axis("sort", input, dim)
    if axis:
        return wrapped(input, input._values.sort(dim=axis, descending=descending, stable=stable))
    return wrapped(input, torch.return_types.sort(_sorted_rows(input, descending)))


@handles_dim(torch.argsort)
def argsort(input: Any, dim: int = -1, descending: bool = False, *, stable: Any = False) -> Any:
    return sort(input.detach(), dim, descending, stable=stable)[1]


@handles_dim(torch.topk)
def topk(input: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    """Along rows the result is ragged, and a row of fewer than `k` items gives them all."""
    axis = _axis("topk", input, dim)
    if axis:
        return wrapped(input, input._values.topk(k, axis, largest, sorted))
    values, indices = [ARRAY_METHODS["head"](x, k) for x in sort(input, dim, largest)]
    return torch.return_types.topk((values, indices))


def _at(rows: Any, x: Tensor, places: Tensor) -> Tensor:
    """Return the element at position ``places[i]`` of each row ``i``, from the flat data `x`."""
    starts = rows._offsets[0][:-1][(slice(None), *[None] * (x.ndim - 1))]
    return x.gather(0, (starts + places).expand(-1, *x.shape[1:]))


@handles_dim(torch.median)
def _median(input: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    """The lower of two middle values, and with `dim` its index too."""
    if dim is None:
        return input._values.median()
    axis, depth = _axis("median", input, dim), len(input._offsets)
    if axis:
        return wrapped(input, input._values.median(axis, keepdim))
    rows = rows_along(input, depth)
    nans = rows.isnan()
    first_nan = without_empty_rows("median", "argmax", nans, 1)
    middle = _at(rows, _sorted_rows(rows)[1], (sizes(rows, []) - 1) // 2)
    indices = torch.where(_at(rows, nans._values, first_nan), first_nan, middle)
    values = for_each_row(input, _at(rows, rows._values, indices), keepdim, depth)
    return torch.return_types.median((values, for_each_row(input, indices, keepdim, depth)))


@handles_dim(torch.quantile)
def quantile(
    input: Any, q: Any, dim: int | None = None, keepdim: bool = False, *,
    interpolation: str = "linear",
) -> Any:  # fmt: skip
    """An empty row gives NaN."""
    t, depth = converted("quantile", input), len(input._offsets)
    if isinstance(q, Tensor) and q.ndim:
        results = [quantile(t, each, dim, keepdim, interpolation=interpolation) for each in q]
        if not isinstance(results[0], Tensor):
            raise TypeError(
                "quantile cannot put an axis for q before the rows. Call it once for each q."
            )
        return torch.stack(results)
    if dim is None:
        result = t._values.quantile(q, interpolation=interpolation)
        return result[(None,) * t.ndim] if keepdim else result
    axis = _axis("quantile", t, dim)
    if axis:
        return t.with_data(t._values.quantile(q, axis, keepdim, interpolation=interpolation))
    t._values.new_zeros(1).quantile(q, interpolation=interpolation)  # PyTorch checks the arguments
    result = _row_quantiles(rows_along(t, depth), q, interpolation)
    return for_each_row(t, result, keepdim, depth)


def _row_quantiles(rows: Any, q: Any, interpolation: str) -> Tensor:
    x, last = _sorted_rows(rows)[0], sizes(rows, []) - 1
    x = torch.cat([x, x.new_zeros((1, *x.shape[1:]))])  # an empty last row reads this zero
    # A row that holds a NaN must give NaN, so take its last item, which is where NaN sorts.
    ranks = torch.where(fold("any", rows.isnan(), []), last, last.to(x.dtype) * q).clamp_min(0)
    if interpolation in ("linear", "midpoint"):
        shares = ranks.frac() if interpolation == "linear" else torch.full_like(ranks, 0.5)
        result = _at(rows, x, ranks.long()).lerp(_at(rows, x, ranks.ceil().long()), shares)
    else:
        rounding = {"lower": torch.floor, "higher": torch.ceil, "nearest": torch.round}
        result = _at(rows, x, rounding[interpolation](ranks).long())
    return result.masked_fill(last < 0, torch.nan)


# The kernels behind `RaggedArray.sort` and `quantile` need the longest row's length, which is
# unknown inside a torch.compile graph. The two functions below compute the same results with
# PyTorch's operations.


def array_sort_in_a_graph(name: str, t: Any, dim: Any = None, descending: Any = False) -> Any:
    dim = -1 if dim is None else dim
    if not (descending and t.dtype.is_floating_point):
        values, indices = sort(t, dim, bool(descending))
        return values if name == "sort" else indices
    values, indices = sort(t.neg(), dim)  # unlike a descending sort, this leaves NaN last
    return values.neg() if name == "sort" else indices


def array_quantile_in_a_graph(t: Any, q: float, dim: int, keepdim: bool) -> Any:
    linear, lower, higher = [
        quantile(t, q, dim, keepdim, interpolation=each) for each in ("linear", "lower", "higher")
    ]
    return torch.where(linear.isnan(), lower + higher, linear)  # next to an infinity, return it
