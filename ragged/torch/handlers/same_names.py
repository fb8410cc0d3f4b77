"""The reducing, scanning and sorting methods that both `RaggedArray` and ``torch.Tensor`` have.

A call that the array's method accepts keeps the array's meaning, and warns if PyTorch would give
something else. The methods also take PyTorch's other arguments, such as ``dtype`` and a tuple for
``dim``. They are added to `HANDLERS` directly, because the wrapper from `handles` would slow the
commonest calls by one more Python call.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, is_autocast_enabled
from torch.compiler import is_dynamo_compiling

from ...basics.call_sites import PACKAGE_FOLDER, warn_at, warn_caller
from ...basics.sort_flag import flag_and_axis
from ..array_methods import ARRAY_METHODS
from ..internals import runs_while_tracing, traced_stack
from ..wrap_arguments import Parts
from . import ordering
from .over_axes import converted, in_pytorchs_words, is_integral, on_data
from .table import HANDLERS

Method = Callable[..., Any]
_LIBRARIES = (PACKAGE_FOLDER, os.path.dirname(torch.__file__) + os.sep)


@runs_while_tracing
def _warn(message: str) -> bool:
    traced = [line for line in traced_stack() if not line.filename.startswith(_LIBRARIES)]
    if traced:
        warn_at(message, traced[-1].filename, traced[-1].lineno)
    else:
        warn_caller(message, _LIBRARIES)
    return True


def _only_values(name: str) -> str:
    return (
        f"t.{name} of a RaggedTensor returns only the values, not PyTorch's (values, indices). "
        f"Write t.{name}(axis=...) for the values, or torch.{name}(t, dim) for both."
    )


def _dim(arguments: Any, options: dict[str, Any]) -> Any:
    return arguments[0] if arguments else options.get("dim", options.get("axis"))


def _named(names: tuple[str, ...], arguments: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Return all arguments as a dict by PyTorch's keywords. `names` are the positional ones."""
    options = in_pytorchs_words(options)
    if len(arguments) > len(names) or any([name in options for name in names[: len(arguments)]]):
        raise TypeError(f"The positional arguments are {', '.join(names)}. Give each only once.")
    # The compiler of PyTorch 2.6 reads strict=False as true.
    return dict(zip(names, arguments)) | options  # noqa: B905


def _function(name: str, t: Any, *arguments: Any, **options: Any) -> Any:
    if any([option in options for option in ("fill", "where", "weights")]):
        raise TypeError(
            f"{name} takes fill, where and weights only with one integer axis and no other option "
            "of PyTorch's. Reduce one axis at a time."
        )
    return HANDLERS[getattr(torch, name)](t, *arguments, **options)


def _same_meaning(name: str, *positional: str) -> Method:
    array_method = ARRAY_METHODS[name]

    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        dim = arguments[0] if arguments else options.get("dim", options.get("axis"))
        if (
            not isinstance(dim, (tuple, list))
            and len(arguments) < 2
            and "dtype" not in options
            and "weights" not in options
            and not is_autocast_enabled()
            and name != "prod"  # the only one of these that CPU autocast converts
        ):
            return array_method(self, *arguments, **options)
        if "softmax" in name and len(arguments) == 1:  # a positional dim overrides a keyword
            options = {k: x for k, x in options.items() if k not in ("dim", "axis")}
        options = _named(positional, arguments, options)
        if isinstance(dim, (tuple, list)):
            return _function(name, self, **options)
        dtype = options.pop("dtype", None)
        t = converted(name, self, dtype)
        if isinstance(options.get("weights"), Parts):
            return _weighted(array_method, t, dtype, **options)
        result = array_method(t, **options)
        return result if dtype is None else result.to(dtype)

    return method


def _weighted(array_method: Method, t: Any, dtype: Any, weights: Any, **options: Any) -> Any:
    """Call a weighted sum or mean with PyTorch's dtype promotion.

    In PyTorch, integers combined with floats take the floats' dtype. NumPy would give float64.
    """
    if is_integral(t) != is_integral(weights) and not (t._untyped or weights._untyped):
        floats = weights if is_integral(t) else t
        dtype, working = dtype or floats.dtype, torch.promote_types(floats.dtype, torch.float32)
        t, weights = [x.to(working) if is_integral(x) else x for x in (t, weights)]
    result = array_method(t, weights=weights, **options)
    return result if dtype is None else result.to(dtype)


def _without_indices(name: str) -> Method:
    """Build ``min``, ``max``, ``cummin``, ``cummax`` or ``median``, which return no indices."""
    message = _only_values(name)
    if name == "median":
        message = (
            "t.median of a RaggedTensor gives the mean of two middle values and no indices, where "
            "PyTorch gives the lower value. Write t.median(axis=...) for the mean, with axis=None "
            "for all items, or torch.median(t, dim) for PyTorch's result."
        )

    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        dim = _dim(arguments, options)
        if name in ("min", "max"):
            if "other" in options or isinstance(dim, (Parts, Tensor)):
                return _function(name, self, *arguments, **options)
            if isinstance(dim, (tuple, list)):
                return _function(f"a{name}", self, *arguments, **options)
        if "axis" not in options and (dim is not None or name == "median"):
            _warn(message)
        options = _named(("dim", "keepdim"), arguments, options)
        if name == "median" and all([option in ("dim", "keepdim") for option in options]):
            return _array_quantile(self, 0.5, **options)
        return ARRAY_METHODS[name](self, **options)

    return method


def _spread(name: str) -> Method:
    """Build ``var`` or ``std``, which divide by n by default, as the array's methods do."""
    message = (
        f"t.{name} of a RaggedTensor divides by n, where PyTorch divides by n - 1. Write "
        f"t.{name}(..., correction=0) for n, or t.{name}(..., correction=1) for n - 1."
    )

    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        has_axis = "axis" in options
        options = _named(("dim", "unbiased", "keepdim"), arguments, options)
        given = [options.pop(key) for key in ("ddof", "correction", "unbiased") if key in options]
        if len(given) > 1:
            raise TypeError(f"{name} takes only one of ddof, correction and unbiased.")
        if not given and not has_axis:
            _warn(message)
        ddof = 0 if not given else 1 if given[0] is None else given[0] + 0
        if isinstance(options.get("dim"), (tuple, list)):
            return _function(name, self, correction=ddof, **options)
        return ARRAY_METHODS[name](self, ddof=ddof, **options)

    return method


def _diff(self: Any, *arguments: Any, **options: Any) -> Any:
    dim = _dim((), options)
    if arguments or any([name not in ("dim", "axis") for name in options]):
        return _function("diff", self, *arguments, **options)
    if dim is not None:
        return _function("diff", self, dim=dim)
    if self._values.ndim > 1 and "axis" not in options:
        _warn(
            "t.diff() of a RaggedTensor works along rows, where PyTorch works along the last axis. "
            f"Write t.diff(axis={len(self._offsets)}) for rows, or torch.diff(t) for the last axis."
        )
    return ARRAY_METHODS["diff"](self)


def _quantile(self: Any, *arguments: Any, **options: Any) -> Any:
    options = _named(("q", "dim", "keepdim"), arguments, options)
    if "q" not in options:
        raise TypeError("quantile() needs the argument q, a number from 0 to 1.")
    if "interpolation" in options or isinstance(options.get("q"), Tensor):
        return _function("quantile", self, **options)
    return _array_quantile(converted("quantile", self), **options)


def _array_quantile(t: Any, q: Any, dim: Any = None, keepdim: bool = False, **options: Any) -> Any:
    if (
        is_dynamo_compiling()
        and not (options or t._moved_by or dim is None)
        and t.dtype in (torch.float32, torch.float64)
        and on_data(t, dim) >= 0
    ):
        return ordering.array_quantile_in_a_graph(t, q, dim, keepdim)
    return ARRAY_METHODS["quantile"](t, q, dim, keepdims=keepdim, **options)


def _dim_and_flag(name: str, flag: str, arguments: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of ``sort``, ``argsort`` or ``topk`` on scalar items, as keywords.

    `flag` is "descending" or "largest". A single positional argument may be that flag or the axis.
    """
    if len(arguments) != 1 or flag in options:
        options = _named(("dim", flag, "sorted"), arguments, options)
    else:
        options = in_pytorchs_words(options) | {flag: arguments[0]}
    if flag in options:
        options[flag], options["dim"] = flag_and_axis(
            name, options[flag], options.get("dim"), _warn
        )
    options.pop("sorted" if name == "topk" else "stable", None)  # always sorted and stable anyway
    return options


def _sorting(name: str) -> Method:
    """Build ``sort`` or ``argsort``.

    `RaggedArray` cannot sort items that have axes of their own, so for those the arguments have
    PyTorch's meaning.
    """

    def method(self: Any, *arguments: Any, **options: Any) -> Any:
        has_axis = "axis" in options
        if self._values.ndim > 1:
            result = _function(name, self, *arguments, **options)
            return result[0] if name == "sort" and has_axis else result
        is_ambiguous = len(arguments) == 1 and not options and type(arguments[0]) is int
        if name == "sort" and not has_axis and not (is_ambiguous and arguments[0] in (0, 1)):
            _warn(_only_values(name))
        options = _dim_and_flag(name, "descending", arguments, options)
        if is_dynamo_compiling() and not self._moved_by:
            return ordering.array_sort_in_a_graph(name, self, **options)
        return ARRAY_METHODS[name](self, **options)

    return method


def _topk(self: Any, *arguments: Any, **options: Any) -> Any:
    if self._values.ndim > 1:
        return _function("topk", self, *arguments, **options)
    options = _dim_and_flag("topk", "largest", arguments[1:], options)
    return torch.return_types.topk(ARRAY_METHODS["topk"](self, *arguments[:1], **options))


_METHODS = {"diff": _diff, "quantile": _quantile, "topk": _topk}
for _name in ["sum", "prod", "mean", "any", "all", "logsumexp", "argmin", "argmax"]:
    _METHODS[_name] = _same_meaning(_name, "dim", "keepdim")
for _name in ["cumsum", "cumprod", "softmax", "log_softmax"]:
    _METHODS[_name] = _same_meaning(_name, "dim", "dtype")
for _names, _make in (
    ("min max cummin cummax median", _without_indices),
    ("var std", _spread),
    ("sort argsort", _sorting),
):
    _METHODS.update({name: _make(name) for name in _names.split()})
HANDLERS.update({getattr(Tensor, name): method for name, method in _METHODS.items()})
