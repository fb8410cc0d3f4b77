"""Elementwise functions and operators on ragged tensors. They run directly on the flat data."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...arrays.ragged_array import RaggedArray
from ..memory import require_no_capture
from ..slots import with_own_rows
from ..wrap_arguments import Parts, share_offsets
from .axes import ragged_axis
from .table import HANDLERS, NO_OUT, handles

_RAGGED: Any = Parts  # typed as Any, since the instances have all of RaggedTensor's members

# Each of these is handled wherever it exists: in torch, in torch.special and as a tensor method.
_NAMES = """
    abs absolute acos acosh add addcdiv addcmul airy_ai angle arccos arccosh arcsin arcsinh arctan
    arctan2 arctanh asin asinh atan atan2 atanh bessel_j0 bessel_j1 bessel_y0 bessel_y1 bitwise_and
    bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor ceil
    chebyshev_polynomial_t chebyshev_polynomial_u chebyshev_polynomial_v chebyshev_polynomial_w
    clamp clamp_max clamp_min clip complex conj conj_physical copysign cos cosh deg2rad
    digamma div divide empty_like entr eq erf erfc erfcx erfinv exp exp2 expit expm1 fill fix
    float_power floor floor_divide fmax fmin fmod frac frexp full_like gammainc gammaincc gammaln
    gcd ge greater greater_equal gt heaviside hermite_polynomial_h hermite_polynomial_he hypot i0
    i0e i1 i1e igamma igammac isclose isfinite isinf isnan isneginf isposinf isreal
    laguerre_polynomial_l lcm ldexp le legendre_polynomial_p lerp less less_equal lgamma log log10
    log1p log2 log_ndtr logaddexp logaddexp2 logical_and logical_not logical_or logical_xor logit lt
    masked_fill maximum minimum modified_bessel_i0 modified_bessel_i1 modified_bessel_k0
    modified_bessel_k1 mul multigammaln multiply mvlgamma nan_to_num ndtr ndtri ne neg negative
    nextafter not_equal ones_like polar polygamma positive pow psi rad2deg rand_like randint_like
    randn_like reciprocal relu remainder resolve_conj resolve_neg round rsqrt rsub
    scaled_modified_bessel_k0 scaled_modified_bessel_k1 sgn shifted_chebyshev_polynomial_t
    shifted_chebyshev_polynomial_u shifted_chebyshev_polynomial_v shifted_chebyshev_polynomial_w
    sigmoid sign signbit sin sinc sinh spherical_bessel_j0 sqrt square sub subtract tan tanh
    true_divide trunc where xlog1py xlogy zeros_like zeta
"""
# These are handled in torch.nn.functional, and in torch where they exist there too.
_ACTIVATION_NAMES = """
    alpha_dropout celu dropout elu gelu hardshrink hardsigmoid hardswish hardtanh leaky_relu
    logsigmoid mish relu relu6 rrelu selu sigmoid silu softplus softshrink softsign tanh tanhshrink
    threshold
"""
_OTHER_FUNCTIONS = (torch.real, torch.imag, torch.bernoulli, Tensor.bernoulli, torch.detach)
_BINARY_OPERATORS = "add sub mul truediv floordiv mod pow and or xor lshift rshift"
_OTHER_OPERATORS = "lt le gt ge eq ne neg pos abs invert"
_CONVERSIONS = """
    bfloat16 bool byte cdouble cfloat char contiguous cpu cuda detach double float half int
    long pin_memory short
"""


def pointwise(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    """Return a handler that calls `function` on the operands' flat data.

    The result has the rows of the operand with the most ragged axes. With `reflected`, the
    arguments are reversed, as for ``__radd__``.
    """

    def handler(*arguments: Any, **options: Any) -> Any:
        deepest: Any = None
        for x in (*arguments, *options.values()) if options else arguments:
            if isinstance(x, Parts) and (
                deepest is None or len(x._offsets) > len(deepest._offsets)
            ):
                deepest = x
        positional = []
        for x in arguments[::-1] if reflected else arguments:
            positional.append(x._values if x is deepest else flat_operand(x, deepest))
        if options:
            if options.get("out") is not None:
                raise TypeError(NO_OUT)
            options = {name: flat_operand(x, deepest) for name, x in options.items()}
        result = function(*positional, **options)
        if type(result) is Tensor:
            return deepest.with_data(result)
        return _wrap_unusual_result(result, deepest, function)

    return handler


def _wrap_unusual_result(result: Any, like: Any, function: Callable[..., Any]) -> Any:
    if isinstance(result, Tensor):
        return like.with_data(result)
    if result is NotImplemented:
        return result
    if function is torch.where:
        raise TypeError(
            "where with only a condition does not take a RaggedTensor. For the positions of the "
            "true items in each row, use mask.positions()[mask]."
        )
    return type(result)([like.with_data(x) for x in result])


def flat_operand(x: Any, like: Any) -> Any:
    """`x` in a form that broadcasts against the flat data of the ragged tensor `like`."""
    if type(x) in (int, float):
        return x
    if isinstance(x, _RAGGED):
        if x._moved_by != like._moved_by or (x._moved_by and x.ndim != like.ndim):
            raise ValueError(
                f"The shapes {x.shape} and {like.shape} have their ragged axes in different "
                "places. Line them up with unsqueeze or transpose."
            )
        if x._values.ndim == like._values.ndim and share_offsets(like, x):
            return x._values
        x = x._unmoved()
    elif isinstance(x, Tensor):
        if x.ndim < like._values.ndim - abs(like._moved_by):  # it spans only trailing item axes
            return x
        if like._moved_by:
            x = _dense_unmoved(x, like)
    elif not isinstance(x, (RaggedArray, np.ndarray)):
        return x
    elif like._moved_by:
        raise TypeError(f"Convert the array to a tensor to use it with shape {like.shape}.")
    elif torch.is_grad_enabled() and not like._values.requires_grad:
        x = x.copy()  # a third operand may need a gradient, for which PyTorch would save `x`
    return like._call("_broadcast_to_items", (x, like._unmoved()), {})


def expanded_operand(x: Any, like: Any) -> Tensor:
    """`flat_operand`, for functions that do not broadcast. A dense `x` is expanded to fit."""
    flat = flat_operand(x, like)
    if isinstance(x, Parts) and len(x._offsets) == len(like._offsets):
        return flat  # PyTorch warns or raises if the item shapes differ
    return flat.expand(torch.broadcast_shapes(flat.shape, like._values.shape))


def _dense_unmoved(x: Tensor, like: Any) -> Tensor:
    """Reorder the axes of a dense operand as ``like._unmoved()`` reorders those of `like`."""
    if x.ndim > like.ndim:
        raise ValueError(f"Shape {tuple(x.shape)} has more axes than the ragged {like.shape}.")
    return x[(None,) * (like.ndim - x.ndim)].movedim(ragged_axis(like), len(like._offsets))


def _conversion(name: str) -> Callable[..., Any]:
    """A handler for a method that changes the data's dtype, device or layout, and no shape."""
    keeps_dtype = name in ("contiguous", "cpu", "cuda", "detach", "pin_memory")

    def handler(input: Any, *arguments: Any, **options: Any) -> Any:
        if name == "cpu" and input.is_cuda:
            require_no_capture(input.device)
        result = input.with_data(getattr(input._values, name)(*arguments, **options))
        result._untyped = keeps_dtype and input._untyped
        return result

    return handler


@handles(torch.clone, Tensor.clone, moved=True)
def _clone(input: Any, **options: Any) -> Any:
    return with_own_rows(input.with_data(input._values.clone(**options)))


@handles(Tensor.type_as, moved=True, dense_input=True)
def _type_as(input: Any, other: Any) -> Any:
    return input.to(other.device, other.dtype)


@handles(Tensor.type, moved=True)
def _type(input: Any, dtype: Any = None, non_blocking: bool = False) -> Any:
    if dtype is None:
        return input._values.type()
    return input.with_data(input._values.type(dtype, non_blocking))


def _register() -> None:
    for names, owners in (
        (_NAMES, (torch, torch.special, Tensor)),
        (_ACTIVATION_NAMES, (functional, torch)),
    ):
        for name in names.split():
            for owner in owners:
                if hasattr(owner, name):
                    HANDLERS[getattr(owner, name)] = pointwise(getattr(owner, name))
    for function in _OTHER_FUNCTIONS:
        HANDLERS[function] = pointwise(function)
    for name in _CONVERSIONS.split():
        HANDLERS[getattr(Tensor, name)] = _conversion(name)


_register()

OPERATORS = {
    f"__{name}__": pointwise(getattr(operator, f"__{name}__"))
    for name in f"{_BINARY_OPERATORS} {_OTHER_OPERATORS}".split()
} | {
    f"__r{name}__": pointwise(getattr(operator, f"__{name}__"), reflected=True)
    for name in _BINARY_OPERATORS.split()
}
"""The operators' handlers, keyed by name because PyTorch has several functions for each."""
OPERATORS["__rdiv__"] = OPERATORS["__rtruediv__"]
