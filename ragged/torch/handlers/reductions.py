"""PyTorch's reductions on ragged tensors, such as ``torch.sum``, ``torch.var`` and ``torch.max``.

The tensor methods that `RaggedArray` also has, such as ``t.sum``, are in same_names.py.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..array_methods import ARRAY_METHODS
from ..memory import require_no_capture
from ..wrap_arguments import Parts, moved_error, share_offsets
from .over_axes import (
    axes_of,
    converted,
    dense_reduction,
    fold,
    handles_dim,
    is_integral,
    on_data,
    power,
    reduced,
    sizes,
    widened,
    without_empty_rows,
    wrapped,
)
from .table import HANDLERS, ON_EACH_ROW, handles


def _reduce(
    name: str, t: Any, dim: Any, keepdim: bool, along_rows: Any, dense: Any = None, **options: Any
) -> Any:
    """Call `reduced`, unless `dim` is just the batch axis or one outer ragged axis.

    For those axes the array method is used, which combines the items at the same position in each
    row.
    """
    axes = axes_of(t, dim)
    if len(axes) == 1 and axes[0] < len(t._offsets):
        return ARRAY_METHODS[name](t, axes[0], keepdims=keepdim, **options)
    return reduced(name, t, axes, keepdim, dense or dense_reduction(name), along_rows)


def _in_stages(name: str) -> Callable[..., Any]:
    def handler(input: Any, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
        t = converted(name, input, dtype)
        if name in ("any", "all"):
            dtype = torch.uint8 if t.dtype == torch.uint8 else torch.bool
            if isinstance(dim, (tuple, list)) and not dim:  # here, dim=() reduces nothing
                return (t != 0).to(dtype)
        elif is_integral(t) and name == "logsumexp":
            t = t.to(torch.get_default_dtype())
        elif is_integral(t) and name == "mean":
            t, dtype = t.double(), None
        elif is_integral(t):
            dtype = dtype or torch.int64
        result = _reduce(name, t, dim, keepdim, along_rows)
        dtype = dtype if isinstance(dtype, torch.dtype) else t.dtype
        return result if result.dtype == dtype else result.to(dtype)

    def along_rows(rows: Any, items: list[int]) -> Tensor:
        return fold(name, widened(rows) if items else rows, items)

    return handler


IN_STAGES = {name: _in_stages(name) for name in ["sum", "prod", "mean", "any", "all", "logsumexp"]}
_sum = IN_STAGES["sum"]


def _without_nans(t: Any) -> Any:
    return t.with_data(t._values.masked_fill(t._values.isnan(), 0))


@handles_dim(torch.nansum, Tensor.nansum)
def _nansum(input: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    if dtype is None and not is_integral(input):
        dtype = input.dtype  # autocast converts the input of a sum, but not of nansum
    return _sum(_without_nans(input), dim, keepdim, dtype)


@handles_dim(torch.nanmean, Tensor.nanmean)
def _nanmean(input: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    t = converted("nanmean", input, dtype)
    means = _sum(widened(_without_nans(t)), dim, keepdim) / _sum(t == t, dim, keepdim)
    return means if is_integral(t) else means.to(t.dtype)


@handles_dim(torch.count_nonzero, Tensor.count_nonzero)
def _count_nonzero(input: Any, dim: Any = None) -> Any:
    return _sum(input != 0, dim)


def spread_of(name: str) -> Callable[..., Any]:
    """The handler of ``torch.var`` or ``torch.std``, which divide by n - 1, unlike NumPy."""

    def handler(
        input: Any, dim: Any = None, unbiased: bool = True, keepdim: bool = False, *,
        correction: float | None = None,
    ) -> Any:  # fmt: skip
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        ddof = int(unbiased) if correction is None else correction

        def dense(x: Tensor, axes: list[int], keepdim: bool) -> Tensor:
            return getattr(torch, name)(x, axes, correction=ddof, keepdim=keepdim)

        def along_rows(rows: Any, items: list[int]) -> Tensor:
            if not items:
                return ARRAY_METHODS[name](rows, 1, ddof=ddof)
            x, counts = widened(rows), sizes(rows, items)
            squares = fold("sum", (x - fold("mean", x, items)[:, None]).square(), items)
            freedom = (counts.to(x.dtype) - ddof).clamp_min(0).masked_fill(counts == 0, 0)
            variances = squares / freedom
            return (variances if name == "var" else power(variances, 0.5)).to(rows.dtype)

        t = input.double() if is_integral(input) else input
        return _reduce(name, t, dim, keepdim, along_rows, dense, ddof=ddof)

    return handler


def _with_mean(spread: Callable[..., Any]) -> Callable[..., Any]:
    def handler(
        input: Any, dim: Any = None, unbiased: bool = True, keepdim: bool = False, **options: Any
    ) -> Any:
        mean = IN_STAGES["mean"](input, None if isinstance(dim, bool) else dim, keepdim)
        return spread(input, dim, unbiased, keepdim, **options), mean

    return handler


def extreme(name: str, rows: Any, items: list[int]) -> Tensor:
    """The "min" or "max" of each row and its item axes `items`. Tied values share the gradient."""
    values = rows._values.detach()
    inner = dense_reduction(name)(values, items, True) if items else values
    best = without_empty_rows(name, name, rows.with_data(inner), 1)
    if not (rows.requires_grad and torch.is_grad_enabled()):
        return best
    ties = rows.with_data(values) == best[:, None]
    # Adding `zeros` leaves the value of `best` unchanged, even where it is infinite, but sends the
    # gradient to the tied items.
    zeros = (rows - best.nan_to_num(0, 0, 0)[:, None]).where(ties, 0)
    return best + (fold("sum", zeros, items) / fold("sum", ties, items)).to(best.dtype)


def extreme_values(name: str) -> Callable[..., Any]:
    """The handler of ``torch.amin`` or ``torch.amax``."""

    def handler(input: Any, dim: Any = None, keepdim: bool = False) -> Any:
        return _reduce(name, input, dim, keepdim, lambda rows, items: extreme(name, rows, items))

    return handler


_amin, _amax = extreme_values("min"), extreme_values("max")


@handles_dim(torch.aminmax, Tensor.aminmax)
def _aminmax(input: Any, *, dim: Any = None, keepdim: bool = False) -> Any:
    return torch.return_types.aminmax((_amin(input, dim, keepdim), _amax(input, dim, keepdim)))


def _position_of_extreme(name: str) -> Callable[..., Any]:
    def handler(input: Any, dim: Any = None, keepdim: bool = False) -> Any:
        dim = dim[0] if isinstance(dim, (tuple, list)) and len(dim) == 1 else dim
        if dim is None or on_data(input, dim) <= 0 or input.dtype == torch.bool:
            return without_empty_rows(name, name, input, dim, keepdims=keepdim)
        return input.with_data(getattr(torch, name)(input._values, on_data(input, dim), keepdim))

    return handler


def _min_or_max(name: str) -> Callable[..., Any]:
    """The handler of ``torch.min`` or ``torch.max``, which take no axis, an axis or a tensor."""

    def handler(input: Any, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
        if other is not None or isinstance(dim, (Parts, Tensor)):
            return HANDLERS[getattr(torch, f"{name}imum")](input, dim if other is None else other)
        if input._moved_by:
            raise moved_error(input)
        if dim is None:
            return getattr(torch, name)(input._values)
        if on_data(input, dim) > 0:
            return wrapped(input, getattr(torch, name)(input._values, on_data(input, dim), keepdim))
        return getattr(torch.return_types, name)(
            [
                without_empty_rows(name, f, input, dim, keepdims=keepdim)
                for f in (name, f"arg{name}")
            ]
        )

    return handler


@handles(torch.allclose, Tensor.allclose, moved=True, dense_input=True)
def _allclose(input: Any, other: Any, *arguments: Any, **options: Any) -> bool:
    require_no_capture(input.device)
    return bool(HANDLERS[torch.isclose](input, other, *arguments, **options)._values.all())


@handles(torch.equal, Tensor.equal, moved=True, dense_input=True)
def _equal(input: Any, other: Any) -> bool:
    """Whether the two tensors have the same row lengths and equal items."""
    if not (isinstance(input, Parts) and isinstance(other, Parts)):
        raise TypeError(f"equal compares a RaggedTensor only with another. {ON_EACH_ROW}")
    a: Any = input
    b: Any = other
    return (
        a.shape == b.shape
        and (share_offsets(a, b) or all(map(torch.equal, a._offsets, b._offsets)))
        and torch.equal(a._values, b._values)
    )


for _name, _handler in IN_STAGES.items():
    handles_dim(getattr(torch, _name))(_handler)
handles_dim(torch.special.logsumexp)(IN_STAGES["logsumexp"])
handles_dim(torch.amin, Tensor.amin)(_amin)
handles_dim(torch.amax, Tensor.amax)(_amax)
for _name in ("min", "max"):
    handles_dim(getattr(torch, _name), moved=True, dense_input=True)(_min_or_max(_name))
    handles_dim(getattr(torch, f"arg{_name}"))(_position_of_extreme(f"arg{_name}"))
for _name in ("var", "std"):
    handles_dim(getattr(torch, _name))(spread_of(_name))
    handles_dim(getattr(torch, f"{_name}_mean"))(_with_mean(spread_of(_name)))
