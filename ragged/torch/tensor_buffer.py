"""A tensor as a buffer, so that the operations run on it unchanged and autograd follows them."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import DataDependentOutputException

from ..backends.dlpack import dtype_of_tensor
from ..basics.dtypes import DType
from ..basics.wrapped import Wrapped
from .memory import to_buffer, to_tensor, torch_dtype

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)

# The ufuncs that operations and gradients use, where PyTorch's name differs.
_NAMES = {"equal": "eq", "invert": "bitwise_not", "power": "pow", "conjugate": "conj_physical"}


def is_traced(tensor: torch.Tensor) -> bool:
    """Whether it stands for values that a compiled graph will have."""
    return type(tensor) not in _PLAIN_TYPES and torch._subclasses.fake_tensor.is_fake(tensor)


def needs_values() -> Exception:
    """``torch.compile`` answers this by breaking its graph."""
    return DataDependentOutputException(torch.ops.aten._local_scalar_dense.default)


class Tracked(Wrapped):
    __slots__ = ("_plain", "device", "dtype", "shape", "tensor", "traced")

    def __init__(self, tensor: torch.Tensor, plain: Any = None) -> None:
        self.tensor, self.shape, self.dtype = tensor, tuple(tensor.shape), dtype_of_tensor(tensor)
        self.device = "cpu" if tensor.is_cpu else str(tensor.device)
        self.traced, self._plain = is_traced(tensor), plain

    @property
    def followed(self) -> bool:
        """Whether autograd or a compiler must see what is done with it."""
        return self.traced or (self.tensor.requires_grad and torch.is_grad_enabled())

    def plain(self) -> Any:
        if self._plain is None:
            if self.traced:
                raise needs_values()
            self._plain = to_buffer(self.tensor)
        return self._plain

    @property
    def ndim(self) -> int:  # type: ignore[override]
        return len(self.shape)

    @property
    def size(self) -> int:  # type: ignore[override]
        return prod(self.shape)

    @property
    def nbytes(self) -> int:  # type: ignore[override]
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __int__(self) -> int:
        return int(self.plain().reshape(()))

    def tolist(self) -> Any:
        return self.plain().tolist()

    def to(self, device: str) -> Tracked:
        return Tracked(self.tensor.to(device))

    def copy(self) -> Tracked:
        return Tracked(self.tensor.clone(memory_format=torch.contiguous_format))

    def reshape(self, *shape: Any) -> Tracked:
        sizes = (
            tuple(shape[0]) if len(shape) == 1 and isinstance(shape[0], (tuple, list)) else shape
        )
        same = not self.traced and sizes == self.shape
        return self if same else Tracked(self.tensor.reshape(sizes))

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        if self.dtype == dtype and not copy:
            return self
        if not self.followed:
            return self.plain().astype(dtype)
        return Tracked(self.tensor.to(torch_dtype(np.dtype(dtype)), copy=True))

    def __getitem__(self, key: Any) -> Tracked:
        tensor, parts, axis = self.tensor, list(key) if type(key) is tuple else [key], 0
        for i, part in enumerate(parts):
            if part is ...:
                axis = self.ndim - sum(p is not None for p in parts[i + 1 :])
            elif isinstance(part, slice) and part.step is not None and part.step < 0:
                size = self.shape[axis]  # PyTorch steps only forwards
                start, stop, step = part.indices(size)
                tensor, parts[i] = (
                    tensor.flip(axis),
                    slice(size - 1 - start, size - 1 - stop, -step),
                )
            axis += part is not None and part is not ...
        return Tracked(tensor[tuple(parts)])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if not any(map(is_followed, inputs)):
            return getattr(ufunc, method)(*map(plain, inputs), **options)
        name, kinds = ufunc.__name__, [getattr(x, "dtype", None) or type(x) for x in inputs]
        kinds = [int if kind is torch.SymInt else kind for kind in kinds]
        *loop, result = ufunc.resolve_dtypes((*kinds, None))
        if result.kind == "b" and not any(getattr(x, "traced", False) for x in inputs):
            return ufunc(*map(plain, inputs), **options)
        if not hasattr(torch, _NAMES.get(name, name)) or options:
            raise TypeError(f"numpy.{name} has no gradient here. Use PyTorch's function, with map.")
        return _in_torch(getattr(torch, _NAMES.get(name, name)), inputs, loop)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is not np.where:
            return NotImplemented
        if not any(map(is_followed, args)):
            return np.where(*map(plain, args))
        dtype = np.result_type(*[getattr(x, "dtype", 0) for x in args[1:]])
        return _in_torch(torch.where, args, [np.dtype(bool), dtype, dtype])


def is_followed(x: Any) -> bool:
    return type(x) is Tracked and x.followed


def plain(x: Any) -> Any:
    return x.plain() if type(x) is Tracked else x


def as_tensor(x: Any) -> torch.Tensor:
    return x.tensor if type(x) is Tracked else to_tensor(x)


def constant(x: np.ndarray, device: Any) -> torch.Tensor:
    """In a way that a graph can record."""
    if x.ndim:
        return torch.tensor(x.tolist(), dtype=torch_dtype(x.dtype), device=device)
    return torch.full((), x.item(), dtype=torch_dtype(x.dtype), device=device)


def _in_torch(function: Callable[..., Any], inputs: Any, dtypes: list[DType]) -> Tracked:
    """With each input in the dtype that NumPy would compute in."""
    like = next(x for x in inputs if is_followed(x))

    def operand(x: Any, dtype: DType) -> torch.Tensor:
        device = like.tensor.device if like.traced else None  # a scalar may stay on the CPU
        if not hasattr(x, "dtype"):
            return torch.full((), x, dtype=torch_dtype(dtype), device=device)
        if isinstance(x, (np.ndarray, np.generic)) and (like.traced or not x.ndim):
            return constant(np.asarray(x, dtype), device)
        return as_tensor(x).to(torch_dtype(dtype))

    return Tracked(function(*map(operand, inputs, dtypes)))
