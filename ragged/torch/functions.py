"""The PyTorch functions that accept a `RaggedTensor`.

`POINTWISE` functions and `OPERATORS` apply to the flat data. Each function in `HANDLERS` has its
own code. All others are refused, because on the flat data they might mix items of different rows.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ..arrays.ragged_array import RaggedArray
from ..core.nested import axis_index
from .wrap_arguments import Parts

_POINTWISE_NAMES = """
    abs absolute acos acosh add addcdiv addcmul arccos arccosh arcsin arcsinh arctan arctan2 arctanh
    asin asinh atan atan2 atanh bitwise_and bitwise_left_shift bitwise_not bitwise_or
    bitwise_right_shift bitwise_xor ceil clamp clamp_max clamp_min clip clone copysign cos cosh
    deg2rad digamma div divide eq erf erfc erfinv exp exp2 expm1 float_power floor floor_divide fmax
    fmin fmod frac full_like ge greater greater_equal gt heaviside hypot isclose isfinite isinf
    isnan isneginf isposinf ldexp le lerp less less_equal lgamma log log10 log1p log2 logaddexp
    logical_and logical_not logical_or logical_xor logit lt masked_fill maximum minimum mul multiply
    nan_to_num ne neg negative not_equal ones_like positive pow rad2deg rand_like randn_like
    reciprocal relu remainder round rsqrt rsub sgn sigmoid sign signbit sin sinc sinh sqrt square
    sub subtract tan tanh true_divide trunc where xlogy zeros_like
"""
_ACTIVATION_NAMES = """
    alpha_dropout celu dropout elu gelu hardshrink hardsigmoid hardswish hardtanh leaky_relu
    logsigmoid mish relu relu6 selu sigmoid silu softplus softshrink softsign tanh tanhshrink
    threshold
"""
_SPECIAL_NAMES = "digamma entr erf erfc erfinv exp2 expit expm1 gammaln log1p logit xlog1py xlogy"

POINTWISE_NAMES = _POINTWISE_NAMES.split()
POINTWISE = {
    *[getattr(torch, name) for name in POINTWISE_NAMES],
    *[getattr(torch.Tensor, name) for name in POINTWISE_NAMES if hasattr(torch.Tensor, name)],
    *[getattr(functional, name) for name in _ACTIVATION_NAMES.split()],
    *[getattr(torch.special, name) for name in _SPECIAL_NAMES.split()],
    torch.dropout,
}


_BINARY = "add sub mul truediv floordiv mod pow and or xor lshift rshift"
_OTHERS = "lt le gt ge eq ne neg pos abs invert"
OPERATORS = {f"__{x}__": getattr(operator, f"__{x}__") for x in f"{_BINARY} {_OTHERS}".split()}
REFLECTED = {f"__r{x}__": OPERATORS[f"__{x}__"] for x in _BINARY.split()}
REFLECTED["__rdiv__"] = operator.truediv


def apply_pointwise(function: Callable[..., Any], arguments: Any, options: dict[str, Any]) -> Any:
    """Call an elementwise function on flat data. The result has the deepest operand's rows."""
    if "out" in options:
        raise TypeError("A RaggedTensor never changes, so there is no out=. Use the result.")
    deepest: Any = None
    for x in (*arguments, *options.values()):
        if isinstance(x, Parts) and (deepest is None or len(x._offsets) > len(deepest._offsets)):
            deepest = x
    positional, named = [], {}
    for x in arguments:
        positional.append(x._values if x is deepest else _flat_operand(x, deepest))
    for name, x in options.items():
        named[name] = _flat_operand(x, deepest)
    result = function(*positional, **named)
    if result is NotImplemented:
        return result
    if not isinstance(result, torch.Tensor):
        raise TypeError(f"{function.__name__} gave no tensor here. Apply it with map.")
    return deepest.with_data(result)


def _flat_operand(x: Any, like: Any) -> Any:
    """`x` in a form that broadcasts against the flat data of the ragged tensor `like`."""
    if type(x) in (int, float):
        return x
    if isinstance(x, Parts):
        if x._values.ndim == like._values.ndim and share_offsets(like, x):
            return x._values
    elif isinstance(x, torch.Tensor):
        if x.ndim < like._values.ndim:  # it broadcasts against the item axes only
            return x
    elif not isinstance(x, (RaggedArray, np.ndarray)):
        return x
    elif torch.is_grad_enabled() and not like._values.requires_grad:
        x = x.copy()  # a third operand may need a gradient, for which PyTorch would save `x`
    return like._call("_broadcast_to_items", (x, like), {})


def share_offsets(a: Parts, b: Parts) -> bool:
    """Whether both hold the very same offset tensors, which proves that their rows are equal."""
    if len(a._offsets) == 1 == len(b._offsets):
        return a._offsets[0] is b._offsets[0]
    pairs = zip(a._offsets, b._offsets, strict=False)
    return len(a._offsets) == len(b._offsets) and all([x is y for x, y in pairs])


def _require_item_axes(name: str, t: Any, axes: int) -> None:
    if t.data.ndim - 1 < axes:
        raise ValueError(
            f"{name} works on the last {axes} item axes, and would mix the rows of shape "
            f"{t.shape}. Add an item axis with t[..., None]; or, for vectors in nested lists, make "
            "it from ragged.array(rows, levels=1)."
        )


def _linear(input: Any, weight: Any, bias: Any = None) -> Any:
    _require_item_axes("linear", input, 1)
    return input.with_data(functional.linear(input.data, weight, bias))


def matmul(input: Any, other: Any) -> Any:
    if not isinstance(other, torch.Tensor) or isinstance(input, torch.Tensor):
        raise TypeError("Only a ragged tensor times a dense one is supported. For others, use map.")
    _require_item_axes("matmul", input, max(other.ndim - 1, 1) + (other.ndim > 2))
    return input.with_data(input.data @ other)


def _matmul_operator(input: Any, other: Any) -> Any:
    """Under ``torch.compile``, ``t @ w`` arrives with its operands swapped."""
    swapped = torch.compiler.is_compiling() and isinstance(input, torch.Tensor)
    return matmul(other, input) if swapped else matmul(input, other)


def _embedding(input: Any, weight: Any, *arguments: Any, **options: Any) -> Any:
    ids = input.data.long() if input._untyped else input.data
    return input.with_data(functional.embedding(ids, weight, *arguments, **options))


def _norm_layer(function: Callable[..., Any]) -> Callable[..., Any]:
    def normalise(input: Any, normalized_shape: Any, *arguments: Any, **options: Any) -> Any:
        _require_item_axes("A norm", input, len(normalized_shape))
        return input.with_data(function(input.data, normalized_shape, *arguments, **options))

    return normalise


def _gather(input: Any, dim: int, index: Any, *, sparse_grad: bool = False) -> Any:
    axis = axis_index(dim, input.ndim) - len(input._offsets)
    if axis < 1 or type(index) is not type(input) or index.ndim != input.ndim:
        raise TypeError(
            "gather takes an item axis, and a ragged index with as many axes. Along the rows, use "
            "numpy.take_along_axis; for anything else, map."
        )
    input._require_rows_of(index)
    return input.with_data(torch.gather(input.data, axis, index.data))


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


def _cat(tensors: Any, dim: int = 0) -> Any:
    like = next(t for t in tensors if hasattr(t, "_offsets"))
    return like._call("ragged._concatenate", tuple(tensors), {"axis": dim})


_REDUCTIONS = "sum prod mean argmin argmax any all logsumexp cumsum cumprod"

HANDLERS: dict[Any, Callable[..., Any]] = {
    functional.linear: _linear,
    functional.embedding: _embedding,
    torch.matmul: matmul,
    torch.Tensor.matmul: _matmul_operator,
    torch.Tensor.__matmul__: _matmul_operator,
    torch.gather: _gather,
    torch.cat: _cat,
    torch.concat: _cat,
    torch.amin: _by_method("min"),
    torch.amax: _by_method("max"),
    torch.min: _min_or_max("min", torch.return_types.min),
    torch.max: _min_or_max("max", torch.return_types.max),
    torch.cummin: _cummin_or_cummax("cummin"),
    torch.cummax: _cummin_or_cummax("cummax"),
    torch.var: _var_or_std("var"),
    torch.std: _var_or_std("std"),
    **{getattr(torch, name): _by_method(name) for name in _REDUCTIONS.split()},
}
for _module in (torch, functional):
    for _function in (_module.layer_norm, _module.rms_norm):
        HANDLERS[_function] = _norm_layer(_function)
    for _name in ("softmax", "log_softmax"):
        HANDLERS[getattr(_module, _name)] = _softmax(_name)
