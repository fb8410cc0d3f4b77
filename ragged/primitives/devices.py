"""Buffers and their devices: moving data between them, and adopting other libraries' arrays."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager
from math import prod
from typing import Any, TypeAlias

import numpy as np

from ..backends import cuda, dlpack, host_memory, host_pool
from ..backends.cuda.array import DeviceArray, as_device_array
from ..backends.cuda.runtime.context import current_device
from ..backends.cuda.runtime.pool import Allocation
from ..backends.cuda.runtime.work_queue import is_capturing as is_capturing
from ..backends.cuda.runtime.work_queue import runtime_of, use_stream
from ..basics.checks import CPU as CPU
from ..basics.dtypes import DType, bfloat16
from ..basics.signature_cache import by_signature
from ..basics.wrapped import Wrapped

Buffer: TypeAlias = np.ndarray | DeviceArray | Wrapped
"""A C-contiguous dense array. Axis 0 counts items."""


_ALWAYS_FITS = 1 << 16  # elements


@by_signature
def is_buffer(kind: type) -> bool:
    """Whether `kind` is one of the types that primitives take."""
    return kind is np.ndarray or kind is DeviceArray or issubclass(kind, Wrapped)


def cannot_change(buffer: Buffer) -> bool:
    """Whether the buffer is on a GPU, in memory that no other library could write to."""
    return (
        type(buffer) is DeviceArray and type(buffer.owner) is Allocation and not buffer.owner.lent
    )


def device_name(device: Any) -> str:
    """``"cpu"`` or ``"cuda:N"``, from a string or a ``torch.device``."""
    name = str(device)
    if name == "cuda":
        return sys.intern(current_device())
    if name == CPU:
        return CPU
    if name.startswith("cuda:") and name[5:].isdecimal():
        return sys.intern(f"cuda:{int(name[5:])}")
    raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}.")


def transfer(buffer: Buffer, device: str, non_blocking: bool = False) -> Buffer:
    """`buffer` itself if it is on `device`, or else a copy that is."""
    if buffer.device == device:
        return buffer
    if isinstance(buffer, Wrapped):
        return buffer.to(device)
    if not isinstance(buffer, DeviceArray):
        return DeviceArray.from_host(buffer, device, non_blocking)
    return buffer.to_host() if device == CPU else buffer._to_peer(device)


def to_host(buffer: Buffer) -> np.ndarray:
    """The buffer's values as a NumPy array, with no gradient."""
    if isinstance(buffer, Wrapped):
        return to_host(buffer.plain())
    return buffer.to_host() if isinstance(buffer, DeviceArray) else buffer


def require_room(shape: tuple[int, ...], dtype: DType, device: str) -> None:
    """Raise a MemoryError now if the result cannot fit, before any time is spent on it."""
    count = prod(shape)
    if type(count) is not int or count < _ALWAYS_FITS:  # a traced graph's sizes are not ints
        return
    if device == CPU:
        host_memory.empty(shape, dtype)
    else:
        DeviceArray.empty(shape, dtype, device)


def adopt(x: Any) -> Buffer | None:
    """Return a buffer that shares the memory of `x`, which is another library's array.

    The result is None if the caller should convert `x` with NumPy instead.
    """
    if isinstance(x, Wrapped):
        return x
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(x, torch.Tensor):
        x = _plain_tensor(x)
        if x.device.type == CPU:  # through NumPy, which stops PyTorch from resizing the memory
            is_bfloat16 = x.dtype is torch.bfloat16
            return x.view(torch.int16).numpy().view(bfloat16()) if is_bfloat16 else x.numpy()
    if (array := as_device_array(x)) is not None:
        return array
    is_bfloat16 = str(getattr(x, "dtype", "")).endswith(".bfloat16")
    if not hasattr(x, "__dlpack__") or (hasattr(x, "__array__") and not is_bfloat16):
        return None
    if x.__dlpack_device__()[0] not in (dlpack.CPU, dlpack.CUDA_HOST):
        raise TypeError(
            "Only host and CUDA memory are supported. Move the tensor to the CPU first."
        )
    return dlpack.host_array(x)


def require_no_grad(tensor: Any) -> None:
    if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise ValueError(
            "The tensor requires grad, which a RaggedArray would lose. Use a "
            "ragged.torch.RaggedTensor, or call detach() first."
        )


def _plain_tensor(tensor: Any) -> Any:
    """A detached tensor with no pending negation or conjugation, so its memory holds its values."""
    require_no_grad(tensor)
    return tensor.detach().resolve_conj().resolve_neg()


def stream(stream: Any) -> AbstractContextManager[None]:
    """Inside this block, send this thread's work on the stream's GPU to ``stream``.

    ``stream`` is a PyCUDA, PyTorch or CuPy stream, anything with ``__cuda_stream__``, or a handle.
    Blocks nest, and outside them work goes to the legacy default stream. If another stream wrote an
    input array, the GPU waits for that write, and the host does not.

    >>> a = ragged.array([[2, 7], []]).to_device()
    >>> with ragged.stream(0):  # or torch.cuda.current_stream()
    ...     flipped = a.reverse()
    >>> flipped.tolist()
    [[7, 2], []]
    """
    return use_stream(stream)


def synchronize(device: Any = "cuda") -> None:
    """Wait for all work on a GPU. For ``"cpu"`` there is nothing to wait for.

    >>> flipped = ragged.array([[2, 7], []]).to_device().reverse()
    >>> ragged.synchronize()
    """
    if (name := device_name(device)) != CPU:
        runtime_of(name).synchronize()


def release_memory() -> None:
    """Give back the host and GPU memory that is being kept for reuse.

    >>> ragged.release_memory()
    """
    host_pool.release()
    cuda.release_memory()
