"""`Tracked`, which gives a tensor the interface of the package's own buffers.

The operations in ``ops/`` then run on tensors unchanged. Where they reshape, slice or call a NumPy
ufunc, `Tracked` calls PyTorch, so that autograd and ``torch.compile`` record the step.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
import torch

from ..backends.cuda import DeviceArray
from ..backends.dlpack import dtype_of_tensor
from ..basics.dtypes import DType
from ..basics.signature_cache import by_signature
from ..basics.wrapped import Wrapped
from ..primitives import CPU
from ..primitives.dispatch import launcher, thread
from ..primitives.numba_policy import LARGE
from .internals import DataDependentOutputException, func_transform_is_active, is_fake
from .memory import to_buffer, to_tensor, torch_dtype

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_EVERYTHING = slice(None)
_BOOL = np.dtype(bool)

# PyTorch's names for the ufuncs that it names differently from NumPy.
_TORCH_NAMES = {
    "equal": "eq", "invert": "bitwise_not", "power": "pow", "conjugate": "conj_physical"
}  # fmt: skip

_numpy_dtypes: dict[torch.dtype, DType] = {}


def is_traced(tensor: torch.Tensor) -> bool:
    """Whether the tensor is a fake one, with a shape but no values, in a graph being traced."""
    return type(tensor) not in _PLAIN_TYPES and is_fake(tensor)


class _NeedsValues(DataDependentOutputException):
    def __str__(self) -> str:
        return (
            "This RaggedTensor call needs the values of its tensors, which a graph does not have. "
            "Make the call outside the exported or compiled function."
        )


def needs_values() -> Exception:
    """The error that makes ``torch.compile`` break its graph and run the call eagerly."""
    return _NeedsValues(torch.ops.aten._local_scalar_dense.default)


class Tracked(Wrapped):
    """A tensor that acts as a buffer. `buffer`, if given, is a plain buffer on the same memory."""

    __slots__ = ("buffer", "device", "dtype", "ndim", "shape", "size", "tensor", "traced")

    def __init__(self, tensor: torch.Tensor, buffer: Any = None) -> None:
        self.tensor, self.buffer = tensor, buffer
        if buffer is None:
            self.shape = tuple(tensor.shape)
            self.device = "cpu" if tensor.is_cpu else str(tensor.device)
            self.traced = type(tensor) not in _PLAIN_TYPES and is_traced(tensor)
            try:
                self.dtype = _numpy_dtypes[tensor.dtype]
            except KeyError:
                self.dtype = _numpy_dtypes[tensor.dtype] = dtype_of_tensor(tensor)
        else:
            self.shape, self.dtype = buffer.shape, buffer.dtype
            self.device, self.traced = buffer.device, False
        self.ndim, self.size = len(self.shape), prod(self.shape)

    @property
    def recorded(self) -> bool:
        """Whether autograd or ``torch.compile`` must record what is computed from the tensor."""
        if self.traced:
            return True
        # Under torch.func, `requires_grad` speaks only for the innermost transform.
        return torch.is_grad_enabled() and (
            self.tensor.requires_grad
            or (func_transform_is_active() and self.dtype.kind not in "iub")
        )

    def plain(self) -> Any:
        """The values as a NumPy array or a `DeviceArray`, with no gradient."""
        if self.buffer is None:
            if self.traced:
                raise needs_values()
            self.buffer = to_buffer(self.tensor)
        return self.buffer

    @property
    def nbytes(self) -> int:  # type: ignore[override]
        return self.size * self.dtype.itemsize

    @property
    def is_contiguous(self) -> bool:  # type: ignore[override]
        """Whether a primitive can read the tensor with no copy. False while it is being traced."""
        return not self.traced and self.tensor.is_contiguous()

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
        if not self.recorded:
            return self.plain().astype(dtype)
        return Tracked(self.tensor.to(torch_dtype(np.dtype(dtype)), copy=True))

    def __getitem__(self, key: Any) -> Tracked:
        if type(key) is slice and not self.traced and key == _EVERYTHING:
            return self
        tensor, parts, axis = self.tensor, list(key) if type(key) is tuple else [key], 0
        for i, part in enumerate(parts):
            if part is ...:
                axis = self.ndim - sum(p is not None for p in parts[i + 1 :])
            elif isinstance(part, slice) and part.step is not None and part.step < 0:
                size = self.shape[axis]  # PyTorch has no negative steps, so flip the axis
                start, stop, step = part.indices(size)
                tensor, parts[i] = (
                    tensor.flip(axis),
                    slice(size - 1 - start, size - 1 - stop, -step),
                )
            elif getattr(part, "ndim", 0):  # an array of indices
                parts[i] = part.tensor if type(part) is Tracked else to_tensor(part)
            axis += part is not None and part is not ...
        return Tracked(tensor[tuple(parts)])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        like = _first_recorded(inputs)
        if like is None:
            return getattr(ufunc, method)(*map(_plain, inputs), **options)
        function, dtypes, gives_bools = _bind_ufunc(ufunc, *map(_dtype_or_type, inputs))
        if gives_bools and not any(getattr(x, "traced", False) for x in inputs):
            return ufunc(*map(_plain, inputs), **options)  # bools have no gradient
        if function is None or options:
            raise TypeError(
                f"numpy.{ufunc.__name__} has no gradient here. Use PyTorch's function, with map."
            )
        return _call_in_torch(function, inputs, dtypes, like)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is not np.where:
            return NotImplemented
        like = _first_recorded(args)
        if like is None:
            return np.where(*map(_plain, args))
        if _is_large_masking(*args):
            return launcher("where", like, like.size, True, False)(*args)
        dtype = np.result_type(getattr(args[1], "dtype", 0), getattr(args[2], "dtype", 0))
        return _call_in_torch(torch.where, args, (_BOOL, dtype, dtype), like)


def _is_large_masking(flags: Any, x: Any, y: Any) -> bool:
    """Whether ``where`` puts a constant in a large CPU tensor, which the host's kernel does faster.

    PyTorch's kernel takes a branch for each element.
    """
    return (
        getattr(thread.layer, "runs_kernels", False)
        and type(x) is Tracked
        and x.size >= LARGE
        and x.device == CPU
        and type(y) is np.ndarray
        and (y.shape, y.dtype) == ((), x.dtype)
        and (flags.shape, flags.dtype) == (x.shape, _BOOL)
    )


def _first_recorded(operands: Any) -> Tracked | None:
    for x in operands:
        if type(x) is Tracked and x.recorded:
            return x
    return None


def _plain(x: Any) -> Any:
    return x.plain() if type(x) is Tracked else x


def _dtype_or_type(x: Any) -> Any:
    dtype = getattr(x, "dtype", None)
    return dtype if dtype is not None else int if type(x) is torch.SymInt else type(x)


@by_signature
def _bind_ufunc(ufunc: np.ufunc, *kinds: Any) -> tuple[Any, list[DType], bool]:
    """PyTorch's function or None, the dtypes that NumPy computes in, and whether it gives bools."""
    *dtypes, result = ufunc.resolve_dtypes((*kinds, None))
    name = _TORCH_NAMES.get(ufunc.__name__, ufunc.__name__)
    return getattr(torch, name, None), dtypes, result.kind == "b"


def constant(x: np.ndarray, device: Any) -> torch.Tensor:
    """A tensor with the values of `x`, made in a way that a graph can record."""
    if x.ndim:
        return torch.tensor(x.tolist(), dtype=torch_dtype(x.dtype), device=device)
    return torch.full((), x.item(), dtype=torch_dtype(x.dtype), device=device)


def _call_in_torch(
    function: Callable[..., Any], inputs: Any, dtypes: Sequence[DType], like: Tracked
) -> Tracked:
    """Call a PyTorch function on `inputs`, first converted to tensors of these `dtypes`."""
    device = like.tensor.device if like.traced else None  # eager scalars may stay on the CPU
    tensors = []
    for x, dtype in zip(inputs, dtypes, strict=True):
        if like.traced and type(x) is DeviceArray:  # an uploaded fill, which becomes a constant
            x = x.to_host()
        if not hasattr(x, "dtype"):
            tensor = torch.full((), x, dtype=torch_dtype(dtype), device=device)
        elif isinstance(x, (np.ndarray, np.generic)) and (like.traced or not x.ndim):
            values = np.array(x, dtype)
            tensor = constant(values, device) if like.traced else to_tensor(values)
        else:
            tensor = x.tensor if type(x) is Tracked else to_tensor(x)
            if x.dtype != dtype:
                tensor = tensor.to(torch_dtype(dtype))
        tensors.append(tensor)
    return Tracked(function(*tensors))
