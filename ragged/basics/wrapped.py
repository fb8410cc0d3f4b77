"""`Wrapped`, the base class of buffers that hold another library's tensor.

`ragged.torch` passes such buffers through the package's ordinary operations, so that autograd can
record each step. The base class lets the lower layers recognise them without importing PyTorch.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .dtypes import DType
from .operators import Operators

if TYPE_CHECKING:
    from typing_extensions import Self


class Wrapped(Operators):
    """A flat or dense array that wraps a tensor.

    A subclass must provide the members below, which match those of `DeviceArray`, and must support
    NumPy's ufuncs and ``numpy.where``.
    """

    __slots__ = ()

    if TYPE_CHECKING:
        shape: tuple[int, ...]
        dtype: DType
        device: str
        ndim: int
        size: int
        nbytes: int
        is_contiguous: bool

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
