"""A mixin that gives immutable array classes Python's operators, by calling NumPy's ufuncs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typing_extensions import Self

    class _AsUfuncs:
        """Replaces NumPy's mixin for type checkers, because its operators return ``Any``."""

        def _unary(self) -> Self: ...
        def _binary(self, other: Any, /) -> Self: ...
        def __divmod__(self, other: Any, /) -> tuple[Self, Self]: ...
        def __eq__(self, other: object, /) -> Self: ...  # type: ignore[override]
        def __ne__(self, other: object, /) -> Self: ...  # type: ignore[override]

        __neg__ = __pos__ = __abs__ = __invert__ = _unary
        __lt__ = __le__ = __gt__ = __ge__ = _binary
        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _binary
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = _binary
        __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = __rpow__ = _binary
        __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = _binary
        __rdivmod__ = __divmod__

else:
    from numpy.lib.mixins import NDArrayOperatorsMixin as _AsUfuncs


class Operators(_AsUfuncs):
    """Implements Python's operators as ufuncs, and refuses item assignment.

    The in-place operators return NotImplemented, so Python runs ``a += b`` as ``a = a + b``.
    """

    __slots__ = ()

    if not TYPE_CHECKING:

        def _not_in_place(self, other: Any) -> Any:
            return NotImplemented

        __iadd__ = __isub__ = __imul__ = __imatmul__ = __itruediv__ = _not_in_place
        __ifloordiv__ = __imod__ = __ipow__ = _not_in_place
        __ilshift__ = __irshift__ = __iand__ = __ixor__ = __ior__ = _not_in_place

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError(
            f"A {type(self).__name__} cannot be changed. Make a new one, for example with "
            "numpy.where(condition, value, a)."
        )
