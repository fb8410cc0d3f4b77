"""The base of a buffer that another layer follows through the primitives, as autograd does."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .dtypes import DType
from .operators import Operators

if TYPE_CHECKING:
    from typing_extensions import Self


class Wrapped(Operators):
    """It has the members of a `DeviceArray`, and NumPy's ufuncs and ``where`` take it."""

    __slots__ = ()

    if TYPE_CHECKING:
        shape: tuple[int, ...]
        dtype: DType
        device: str
        ndim: int
        size: int
        nbytes: int

        def plain(self) -> Any: ...
        def to(self, device: str) -> Self: ...
        def copy(self) -> Self: ...
        def reshape(self, *shape: Any) -> Self: ...
        def astype(self, dtype: Any, copy: bool = True) -> Self: ...
        def tolist(self) -> Any: ...
        def __getitem__(self, key: Any) -> Self: ...
        def __len__(self) -> int: ...
        def __int__(self) -> int: ...
        def __array__(self) -> Any: ...
