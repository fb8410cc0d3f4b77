"""PyTorch's scans, softmax and ``diff`` on ragged tensors, within rows or along an item axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ..array_methods import ARRAY_METHODS
from .over_axes import converted, handles_dim, is_integral, on_data, widened, wrapped
from .table import HANDLERS


def _sum_or_product(name: str) -> Callable[..., Any]:
    def handler(input: Any, dim: int, *, dtype: Any = None) -> Any:
        t = converted(name, input, dtype)
        if on_data(t, dim) > 0:
            return t.with_data(getattr(torch, name)(t._values, on_data(t, dim), dtype=dtype))
        result = ARRAY_METHODS[name](t, dim)
        return result.to(dtype or torch.int64) if is_integral(t) else result

    return handler


def positions(t: Any) -> tuple[Tensor, Tensor]:
    """Each item's position in its row, and where that row starts, shaped to broadcast with data."""
    within = ARRAY_METHODS["positions"](t)._values
    starts = torch.arange(within.shape[0], device=within.device) - within
    column = (slice(None), *[None] * (t._values.ndim - 1))
    return within[column], starts[column]


def _running_extreme(name: str) -> Callable[..., Any]:
    """The handler of ``torch.cummin`` or ``cummax``. Of tied items, the last gives the index."""

    def handler(input: Any, dim: int) -> Any:
        x = input._values
        if on_data(input, dim) > 0:
            return wrapped(input, getattr(torch, name)(x, on_data(input, dim)))
        best = ARRAY_METHODS[name](input.with_data(x.detach()), dim)._values
        within, starts = positions(input)
        indices = ARRAY_METHODS["cummax"](input.with_data(((x == best) | x.isnan()) * within), dim)
        values = input.with_data(x.gather(0, starts + indices._values))
        return getattr(torch.return_types, name)([values, indices])

    return handler


@handles_dim(torch.logcumsumexp, Tensor.logcumsumexp)
def _logcumsumexp(input: Any, dim: int) -> Any:
    if on_data(input, dim) > 0:
        return input.with_data(torch.logcumsumexp(input._values, on_data(input, dim)))
    # The running total is kept relative to the greatest item so far, so that it cannot overflow.
    input = input.to(torch.get_default_dtype()) if is_integral(input) else input
    t = widened(input)
    greatest = ARRAY_METHODS["cummax"](t.detach(), dim).nan_to_num()
    rescale = (ARRAY_METHODS["shift_right"](greatest) - greatest).clamp(max=0).exp()
    totals = ARRAY_METHODS["cumsum"]((t - greatest).exp(), dim, discount=rescale)
    nothing = totals == 0  # only -inf so far, where the logarithm's gradient would be NaN
    logs = totals.masked_fill(nothing, 1).log() + greatest
    return logs.masked_fill(nothing, -torch.inf).to(input.dtype)


@handles_dim(torch.diff)
def diff(input: Any, n: int = 1, dim: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError(f"diff needs an n of at least 0, not {n}.")
    t, parts = input, [x for x in (prepend, input, append) if x is not None]
    if n and len(parts) > 1:
        t = HANDLERS[torch.cat](parts, dim)
    if on_data(t, dim) > 0:
        return t.with_data(torch.diff(t._values, n, on_data(t, dim)))
    for _ in range(n):
        t = ARRAY_METHODS["diff"](t, axis=dim)
    return t


def _softmax(name: str) -> Callable[..., Any]:
    def handler(input: Any, dim: Any = None, dtype: Any = None, _stacklevel: int = 0) -> Any:
        t = converted(name, input, dtype)
        if dim is None or on_data(t, dim) <= 0 or is_integral(t):
            return ARRAY_METHODS[name](t, axis=dim)
        return t.with_data(getattr(torch, name)(t._values, on_data(t, dim), dtype))

    return handler


@handles_dim(functional.softmin)
def _softmin(input: Any, dim: Any = None, _stacklevel: int = 0, dtype: Any = None) -> Any:
    return HANDLERS[torch.softmax](-input, dim, dtype)


for _name in ("cumsum", "cumprod"):
    handles_dim(getattr(torch, _name))(_sum_or_product(_name))
for _name in ("cummin", "cummax"):
    handles_dim(getattr(torch, _name))(_running_extreme(_name))
for _name in ("softmax", "log_softmax"):
    handles_dim(*[getattr(x, _name) for x in (torch, functional, torch.special)])(_softmax(_name))
