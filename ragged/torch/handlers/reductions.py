"""Reductions, scans and softmax."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from ...core.nested import axis_index
from .table import handles


def _by_method(name: str) -> Callable[..., Any]:
    """A handler for a reduction or a scan, which calls the ragged tensor's method of this name."""

    def call(
        input: Any, dim: Any = None, keepdim: bool = False, dtype: Any = None, **options: Any
    ) -> Any:
        t = input if dtype is None else input.to(dtype)
        dim = options.pop("axis", dim)
        dim = dim[0] if isinstance(dim, (tuple, list)) and len(dim) == 1 else dim
        return getattr(t, name)(dim, **options, **({"keepdims": True} if keepdim else {}))

    return call


def _var_or_std(name: str) -> Callable[..., Any]:
    """A handler for ``torch.var`` or ``torch.std``, which default to ``ddof=1``, unlike NumPy."""

    def call(
        input: Any, dim: Any = None, unbiased: bool = True, keepdim: bool = False, *,
        correction: float | None = None,
    ) -> Any:  # fmt: skip
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        ddof = int(unbiased) if correction is None else correction
        return _by_method(name)(input, dim, keepdim, ddof=ddof)

    return call


def _min_or_max(name: str, result_type: Any) -> Callable[..., Any]:
    """``torch.min`` and ``torch.max`` take no axis, an axis, or a second tensor."""

    def call(input: Any, dim: Any = None, keepdim: bool = False) -> Any:
        if dim is None:
            return getattr(input, name)()
        if not isinstance(dim, int):
            return getattr(torch, f"{name}imum")(input, dim)
        return result_type([getattr(input, f)(dim, keepdims=keepdim) for f in (name, f"arg{name}")])

    return call


def _cummin_or_cummax(name: str) -> Callable[..., Any]:
    """``torch.cummin`` and ``torch.cummax`` return indices as well as values."""

    def call(input: Any, dim: int) -> Any:
        values, axis = getattr(input, name)(dim), axis_index(dim, input.ndim)
        if axis > len(input._offsets):
            results = getattr(torch, name)(input.data, axis - len(input._offsets))
            return type(results)([input.with_data(x) for x in results])
        positions = input.positions().map(lambda x: x.view(-1, *[1] * (input.data.ndim - 1)))
        indices = (((input == values) | input.isnan()) * positions).cummax(dim)
        return getattr(torch.return_types, name)([values, indices])

    return call


def _softmax(name: str) -> Callable[..., Any]:
    def call(input: Any, dim: Any = None, dtype: Any = None, _stacklevel: int = 0) -> Any:
        return getattr(input if dtype is None else input.to(dtype), name)(axis=dim)

    return call


for _name in [
    "sum",
    "prod",
    "mean",
    "argmin",
    "argmax",
    "any",
    "all",
    "logsumexp",
    "cumsum",
    "cumprod",
]:
    handles(getattr(torch, _name))(_by_method(_name))
for _name in ("min", "max"):
    handles(getattr(torch, f"a{_name}"))(_by_method(_name))
    handles(getattr(torch, _name), moved=True, dense_input=True)(
        _min_or_max(_name, getattr(torch.return_types, _name))
    )
    handles(getattr(torch, f"cum{_name}"))(_cummin_or_cummax(f"cum{_name}"))
for _name in ("var", "std"):
    handles(getattr(torch, _name))(_var_or_std(_name))
for _name in ("softmax", "log_softmax"):
    handles(getattr(torch, _name), getattr(functional, _name))(_softmax(_name))
