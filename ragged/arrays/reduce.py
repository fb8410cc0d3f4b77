"""The `RaggedArray` methods for reductions, scans and softmax."""

from __future__ import annotations

from typing import Any

from ..basics.layouts import Fold
from ..core.nested import Nested
from ..ops import quantiles, reduce, scan
from .base import Base, D, E, Self, unwrap


class Reducing(Base[D, E]):
    __slots__ = ()

    def _reduce(
        self,
        name: Fold,
        axis: int | None,
        keepdims: bool,
        fill: Any,
        ddof: float = 0,
        where: Any = None,
        weights: Any = None,
    ) -> Any:
        if where is not None or weights is not None or fill is not None:
            fill, where, weights = unwrap(fill), unwrap(where), unwrap(weights)
        result = reduce.reduce(name, self._nested, axis, keepdims, fill, ddof, where, weights)
        return self._result(result) if type(result) is Nested else result

    def sum(
        self,
        axis: int | None = None,
        *,
        keepdims: bool = False,
        fill: Any = None,
        where: Any = None,
        weights: Any = None,
    ) -> E:
        """The sum along ``axis``, or by default of all elements.

        On the innermost ragged axis, the result has one sum for each row. On axis 0 or an outer
        ragged axis, the items at the same position in different rows are added. ``axis`` may also
        be an item axis.

        Every reduction takes ``axis``, ``keepdims``, ``fill`` and ``where``, and returns the same
        dtype as NumPy's function. ``keepdims`` leaves a fixed axis of size 1, which broadcasts
        against the array. ``fill`` is the result for an empty row, which for a sum is 0 by default.
        ``where`` is a ragged mask: only the items where it is true count, and a row with no such
        item counts as empty.

        ``weights``, here and in :meth:`mean`, is a ragged array with one scalar for each item.

        >>> a = ragged.array([[2, 7], [], [5, 1, 9]])
        >>> a.sum(axis=1), a.sum(axis=1, where=a > 4), a.sum(axis=1, weights=a)
        (array([ 9,  0, 15]), array([ 7,  0, 14]), array([ 53,   0, 107]))
        """
        return self._reduce("sum", axis, keepdims, fill, where=where, weights=weights)

    def prod(
        self,
        axis: int | None = None,
        *,
        keepdims: bool = False,
        fill: Any = None,
        where: Any = None,
    ) -> E:
        """The product; 1 for an empty row.

        >>> ragged.array([[2, 7], [], [5, 1, 9]]).prod(axis=1)
        array([14,  1, 45])
        """
        return self._reduce("prod", axis, keepdims, fill, where=where)

    def mean(
        self,
        axis: int | None = None,
        *,
        keepdims: bool = False,
        fill: Any = None,
        where: Any = None,
        weights: Any = None,
    ) -> E:
        """The mean; NaN for an empty row.

        With ``weights``, the result is the weighted sum divided by the sum of the weights.

        >>> ragged.array([[2, 7], [], [5, 1, 9]]).mean(axis=1)
        array([4.5, nan, 5. ])
        """
        return self._reduce("mean", axis, keepdims, fill, where=where, weights=weights)

    def var(
        self,
        axis: int | None = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        fill: Any = None,
        where: Any = None,
    ) -> E:
        """The variance, with the length minus ``ddof`` as its divisor; NaN for an empty row.

        >>> ragged.array([[2, 4], [], [5]]).var(axis=1)
        array([ 1., nan,  0.])
        """
        return self._reduce("var", axis, keepdims, fill, ddof, where=where)

    def std(
        self,
        axis: int | None = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        fill: Any = None,
        where: Any = None,
    ) -> E:
        """The square root of :meth:`var`.

        >>> ragged.array([[2, 6], [], [5]]).std(axis=1, fill=0)
        array([2., 0., 0.])
        """
        return self._reduce("std", axis, keepdims, fill, ddof, where=where)

    def min(
        self,
        axis: int | None = None,
        *,
        keepdims: bool = False,
        fill: Any = None,
        where: Any = None,
    ) -> E:
        """The smallest item. An empty row is an error unless you pass a ``fill``.

        >>> ragged.array([[2, 7], [], [5, 1, 9]]).min(axis=1, fill=-1)
        array([ 2, -1,  1])
        """
        return self._reduce("min", axis, keepdims, fill, where=where)

    def max(
        self,
        axis: int | None = None,
        *,
        keepdims: bool = False,
        fill: Any = None,
        where: Any = None,
    ) -> E:
        """The largest item. An empty row is an error unless you pass a ``fill``.

        >>> ragged.array([[2, 7], [], [5, 1, 9]]).max(axis=1, fill=-1)
        array([ 7, -1,  9])
        """
        return self._reduce("max", axis, keepdims, fill, where=where)

    def argmin(
        self,
        axis: int | None = None,
        *,
        keepdims: bool = False,
        fill: Any = None,
        where: Any = None,
    ) -> E:
        """The index of the smallest item within its row, or of the first if several tie.

        An empty row is an error unless you pass a ``fill``.

        >>> ragged.array([[2, 7], [], [5, 1, 9]]).argmin(axis=1, fill=-1)
        array([ 0, -1,  1])
        """
        return self._reduce("argmin", axis, keepdims, fill, where=where)

    def argmax(
        self,
        axis: int | None = None,
        *,
        keepdims: bool = False,
        fill: Any = None,
        where: Any = None,
    ) -> E:
        """The index of the largest item within its row, or of the first if several tie.

        An empty row is an error unless you pass a ``fill``.

        >>> ragged.array([[2, 7], [], [5, 1, 9]]).argmax(axis=1, fill=-1)
        array([ 1, -1,  2])
        """
        return self._reduce("argmax", axis, keepdims, fill, where=where)

    def any(
        self,
        axis: int | None = None,
        *,
        keepdims: bool = False,
        fill: Any = None,
        where: Any = None,
    ) -> E:
        """Whether any item is true; False for an empty row.

        >>> (ragged.array([[2, 7], [], [5, 1, 9]]) > 8).any(axis=1)
        array([False, False,  True])
        """
        return self._reduce("any", axis, keepdims, fill, where=where)

    def all(
        self,
        axis: int | None = None,
        *,
        keepdims: bool = False,
        fill: Any = None,
        where: Any = None,
    ) -> E:
        """Whether every item is true; True for an empty row.

        >>> (ragged.array([[2, 7], [], [5, 1, 9]]) > 1).all(axis=1)
        array([ True,  True, False])
        """
        return self._reduce("all", axis, keepdims, fill, where=where)

    def logsumexp(
        self,
        axis: int | None = None,
        *,
        keepdims: bool = False,
        fill: Any = None,
        where: Any = None,
    ) -> E:
        """``log(sum(exp(x)))`` without overflow; -inf for an empty row.

        >>> ragged.array([[900.0, 900.0], []]).logsumexp(axis=1).round(2)
        array([900.69,   -inf])
        """
        return self._reduce("logsumexp", axis, keepdims, fill, where=where)

    def median(
        self,
        axis: int | None = None,
        *,
        keepdims: bool = False,
        fill: Any = None,
        where: Any = None,
    ) -> E:
        """The middle value, or the mean of the middle two; NaN if a row is empty or holds a NaN.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).median(axis=1)
        array([4.5, nan, 5. ])
        """
        return self.quantile(0.5, axis, keepdims=keepdims, fill=fill, where=where)

    def quantile(
        self,
        q: float,
        axis: int | None = None,
        *,
        keepdims: bool = False,
        fill: Any = None,
        where: Any = None,
    ) -> E:
        """The quantile ``q``, a single number from 0 to 1, by NumPy's linear interpolation.

        As in :meth:`median`, the result is NaN if a row is empty or holds a NaN.

        >>> ragged.array([[2, 6], [5, 1, 8]]).quantile(0.25, axis=1)
        array([3., 3.])
        """
        result = quantiles.quantile(self._nested, q, axis, keepdims, unwrap(fill), unwrap(where))
        return self._result(result) if type(result) is Nested else result

    def cummax(self, axis: int | None = None, *, reverse: bool = False) -> E:
        """The running maximum. NaN propagates, as in ``numpy.maximum.accumulate``.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).cummax(axis=1)
        RaggedArray([[2, 7], [], [5, 5, 8]], dtype=int64)
        """
        return self._result(scan.scan("max", self._nested, axis, reverse))

    def cummin(self, axis: int | None = None, *, reverse: bool = False) -> E:
        """The running minimum. NaN propagates, as in :meth:`cummax`.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).cummin(axis=1)
        RaggedArray([[2, 2], [], [5, 1, 1]], dtype=int64)
        """
        return self._result(scan.scan("min", self._nested, axis, reverse))

    def cumsum(self, axis: int | None = None, *, reverse: bool = False, discount: Any = None) -> E:
        """Running totals along ``axis``, or by default over all elements flattened, as in NumPy.

        ``discount`` is one number or a ragged array, and gives
        ``y[t] = x[t] + discount[t] * y[t - 1]``. With ``reverse``, totals run from the end. No
        row's values affect another's.

        >>> rewards = ragged.array([[2, 4], [], [0, 0, 8]])
        >>> rewards.cumsum(axis=1).tolist()
        [[2, 6], [], [0, 0, 8]]
        >>> rewards.cumsum(axis=1, reverse=True, discount=0.5).tolist()
        [[4.0, 4.0], [], [2.0, 4.0, 8.0]]
        """
        return self._result(scan.scan("sum", self._nested, axis, reverse, unwrap(discount)))

    def cumprod(self, axis: int | None = None, *, reverse: bool = False) -> E:
        """Running products.

        >>> ragged.array([[2, 7], [], [5, 1, 8]]).cumprod(axis=1)
        RaggedArray([[2, 14], [], [5, 5, 40]], dtype=int64)
        """
        return self._result(scan.scan("prod", self._nested, axis, reverse))

    def softmax(self: Self, *, axis: int | None = None, where: Any = None) -> Self:
        """The softmax of each row, computed without overflow.

        If the array has item axes, you must pass ``axis``. With the ragged mask ``where``, only the
        items where it is true count, and the others give 0.

        >>> ragged.array([[900.0, 900.0], [], [-5.0]]).softmax()
        RaggedArray([[0.5, 0.5], [], [1.]], dtype=float64)
        """
        return self._like(scan.softmax(self._nested, axis, False, unwrap(where)))

    def log_softmax(self: Self, *, axis: int | None = None, where: Any = None) -> Self:
        """The logarithm of :meth:`softmax`, without underflow.

        >>> ragged.array([[0.0, -900.0], []]).log_softmax()
        RaggedArray([[0., -900.], []], dtype=float64)
        """
        return self._like(scan.softmax(self._nested, axis, True, unwrap(where)))
