"""Support for operators, ufuncs and NumPy's functions on ragged arrays.

`FUNCTIONS` maps each supported NumPy function to its implementation.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..basics.dtypes import is_float, is_time
from ..basics.overrides import dispatching
from ..core.nested import Nested, axis_index
from ..ops import concat, elementwise, reduce, search
from ..ops.indexing import along_axis
from ..ops.inputs import as_data, whole_number
from ..primitives import cast
from .base import Base, D, E, Self, unwrap
from .numpy_advice import unsupported_function


class NumpyApi(Base[D, E]):
    __slots__ = ()

    def astype(self: Self, dtype: Any, copy: bool = True) -> Self:
        """Convert the items to ``dtype`` as NumPy's ``astype`` does, keeping the rows.

        >>> ragged.array([[2, 7], []]).astype("float32")
        RaggedArray([[2., 7.], []], dtype=float32)
        """
        data, levels = self._nested.data, self._nested.levels
        result = cast(data, np.dtype(dtype))
        return self._of(Nested(as_data(data.copy() if copy and result is data else result), levels))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        operands = [*map(unwrap, inputs)]
        results = elementwise.apply_ufunc(ufunc, method, operands, options)
        if type(results) is tuple:
            return tuple([self._of(x.made_from(*operands)) for x in results])
        if self._nested.untyped:
            return self._of(results.made_from(*operands))
        return self._like(results)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__
        if function not in FUNCTIONS:
            raise unsupported_function(function, args, kwargs)
        if "out" in kwargs:
            kwargs = dict(kwargs)
            if kwargs.pop("out") is not None:
                raise TypeError(f"numpy.{name} cannot take out=, as arrays never change.")
        result = FUNCTIONS[function](*args, **kwargs)
        if type(result) is not Nested:
            return result
        return self._of(result) if result.levels else result.data


def _method(name: str) -> Callable[..., Any]:
    return lambda a, axis=None, **options: getattr(a, name)(axis, **options)


def _accumulating(name: str) -> Callable[..., Any]:
    """Adapt method `name` to a NumPy function that also takes ``dtype``."""

    def call(a: Any, axis: int | None = None, dtype: Any = None, **options: Any) -> Any:
        if dtype is None:
            return getattr(a, name)(axis, **options)
        return getattr(a.astype(dtype), name)(axis, **options).astype(dtype)

    return call


def _flip(m: Any, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else [axis_index(i, m.ndim) for i in np.atleast_1d(axis)]
    for i in axes:
        m = (
            m.reverse(axis=i)
            if m.shape[i] is None
            else m[(slice(None),) * i + (slice(None, None, -1),)]
        )
    return m


def _sorting(name: str) -> Callable[..., Any]:
    """Adapt a sorting method.

    ``kind`` and ``stable`` are ignored, because the sort is always stable.
    """
    return lambda a, axis=-1, kind=None, stable=None: getattr(a, name)(
        axis=_required_axis(axis, name)
    )


def _required_axis(axis: int | None, name: str) -> int:
    """Return `axis`, after checking that it is not None."""
    if axis is None:
        raise ValueError(
            f"numpy.{name} needs an axis for a RaggedArray. For all items, use a.data."
        )
    return axis


def _along_rows(name: str) -> Callable[..., Any]:
    """Adapt method `name` to a NumPy function that is supported only with ``axis=0``."""

    def call(a: Any, argument: Any, axis: int | None = None) -> Any:
        if axis_index(_required_axis(axis, name), a.ndim):
            raise ValueError(f"numpy.{name} takes only axis=0 for a RaggedArray, not {axis}.")
        return getattr(a, name)(argument)

    return call


def _take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Nested:
    if not isinstance(arr, Base):
        raise TypeError(
            "numpy.take_along_axis needs ragged data here. For a dense one, use ragged.take."
        )
    axis = _required_axis(axis, "take_along_axis")
    return along_axis.take_along_axis(arr._nested, unwrap(indices), axis).made_from(arr._nested)


def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Nested:
    if dtype is None:
        return elementwise.full_like(unwrap(a), fill_value, None).made_from(unwrap(a))
    return elementwise.full_like(unwrap(a), fill_value, np.dtype(dtype))


def _where(*operands: Any) -> Nested:
    if len(operands) != 3:
        raise TypeError("numpy.where needs x and y here. For indices, use a.positions()[mask].")
    condition, x, y = map(unwrap, operands)
    return elementwise.where(condition, x, y).made_from(x, y)


def _isin(element: Any, test_elements: Any, invert: bool = False) -> Any:
    if not isinstance(element, Base):
        return np.isin(element, test_elements.data, invert=invert)
    return search.isin(unwrap(element), unwrap(test_elements), invert)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, min: Any = None, max: Any = None) -> Any:
    for limit, bound in (
        (np.maximum, a_min),
        (np.maximum, min),
        (np.minimum, a_max),
        (np.minimum, max),
    ):
        a = a if bound is None else limit(a, bound)
    return a


def _without_nans(name: str) -> Callable[..., Any]:
    """Implement ``numpy.nan<name>`` by masking out the NaNs."""

    def call(a: Any, axis: int | None = None, where: Any = True, **options: Any) -> Any:
        counted = a == a if where is True else (a == a) & where
        if name in ("min", "max") and (is_float(a.dtype) or is_time(a.dtype)):
            options.setdefault("fill", "NaT" if is_time(a.dtype) else np.nan)
        return FUNCTIONS[getattr(np, name)](a, axis, where=counted, **options)

    return call


def _count_nonzero(a: Any, axis: int | None = None, **options: Any) -> Any:
    return (a != (np.zeros((), a.dtype) if is_time(a.dtype) else 0)).sum(axis, **options)


def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    axis = axis_index(axis, a.ndim)
    before = (slice(None),) * axis
    for _ in range(whole_number(n, "n")):
        if a.shape[axis] is None:
            a = a.diff(axis=axis)
        else:
            later, earlier = a[(*before, slice(1, None))], a[(*before, slice(-1))]
            a = later != earlier if a.dtype == bool else later - earlier
    return a


def _isclose(
    a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Any:
    (x, y), levels = elementwise.lined_up("isclose", [unwrap(a), unwrap(b)])
    y = y if type(y) in (int, float) or is_float(y.dtype) else y.astype(float)
    with np.errstate(all="ignore"):
        close = ((abs(x - y) <= atol + rtol * abs(y)) & np.isfinite(y)) | (x == y)
    return Nested(close | ((x != x) & (y != y)) if equal_nan else close, levels)


def _allclose(*arguments: Any, **options: Any) -> bool:
    return bool(reduce.reduce("all", _isclose(*arguments, **options), None, False, None))


def _nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if not is_float(x.dtype) or x._nested.untyped:
        return x.copy()
    largest = np.nextafter(np.array(np.inf, x.dtype), np.array(0, x.dtype))
    x = np.where(x == np.inf, largest if posinf is None else posinf, x)
    x = np.where(x == -np.inf, -largest if neginf is None else neginf, x)
    return np.where(x != x, nan, x)


def _stack(arrays: Any, axis: int = 0) -> Nested:
    arrays = list(arrays)
    like = next(x for x in arrays if isinstance(x, Base))._nested
    axis = axis_index(axis, like.ndim + 1)
    if axis <= len(like.levels):
        raise ValueError(
            f"numpy.stack makes an item axis, such as axis=-1, and not axis {axis} of shape "
            f"{like.shape}. To make rows of arrays, use ragged.array."
        )
    key = (*[slice(None)] * axis, None)
    return concat.concatenate([unwrap(x[key]) for x in arrays], axis)


@dispatching
def array_equal(a: Any, b: Any, equal_nan: bool = False) -> bool:
    """Whether two arrays have the same row lengths and equal items.

    >>> ragged.array_equal(ragged.array([[2, 7], []]), ragged.array([[2], [7]]))
    False
    """
    x, y = (unwrap(z) if isinstance(z, Base) else Nested(as_data(z, 0)) for z in (a, b))
    return elementwise.array_equal(x, y, equal_nan)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{
        getattr(np, n): _accumulating(n)
        for n in ("sum", "prod", "mean", "var", "std", "cumsum", "cumprod")
    },
    **{getattr(np, n): _method(n) for n in ("min", "max", "argmin", "argmax", "any", "all")},
    **{
        getattr(np, f"nan{n}"): _without_nans(n)
        for n in ("sum", "mean", "var", "std", "min", "max", "median")
    },
    np.median: _method("median"),
    np.quantile: lambda a, q, axis=None, **options: a.quantile(q, axis, **options),
    np.diff: _diff,
    np.isclose: _isclose,
    np.allclose: _allclose,
    np.nan_to_num: _nan_to_num,
    np.stack: _stack,
    np.amin: _method("min"),
    np.amax: _method("max"),
    np.sort: _sorting("sort"),
    np.argsort: _sorting("argsort"),
    np.take: _along_rows("take"),
    np.repeat: _along_rows("repeat"),
    np.concatenate: lambda arrays, axis=0: concat.concatenate(
        [unwrap(x) for x in arrays], _required_axis(axis, "concatenate")
    ),
    np.take_along_axis: _take_along_axis,
    np.flip: _flip,
    np.where: _where,
    np.isin: _isin,
    np.clip: _clip,
    np.full_like: _full_like,
    np.zeros_like: lambda a, dtype=None: _full_like(a, 0, dtype),
    np.ones_like: lambda a, dtype=None: _full_like(a, 1, dtype),
    np.count_nonzero: _count_nonzero,
    np.array_equal: array_equal,
    np.copy: lambda a: a.copy(),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
}
