"""Where a buffer lives, how it gets there, and which back end works on it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from ..backends import cuda, dlpack, host_memory
from ..backends import numpy as numpy_backend
from ..backends.cuda.array import DeviceArray, as_device_array
from ..backends.cuda.runtime.context import current_device
from ..backends.cuda.runtime.pool import Allocation
from ..backends.cuda.runtime.work_queue import runtime_of, use_stream
from ..backends.numpy import elementwise
from ..basics.checks import CPU as CPU
from ..basics.dtypes import DType, bfloat16
from ..basics.wrapped import Wrapped
from . import numba_policy

Buffer: TypeAlias = np.ndarray | DeviceArray | Wrapped
"""A C-contiguous dense array. Axis 0 counts items."""

F = TypeVar("F", bound=Callable[..., Any])


class Layer(Protocol):
    """What stands between the operations and the back ends while they work on `Wrapped` buffers."""

    def run(self, runner: Callable[..., Any], primitive: str, *call: Any) -> Any: ...
    def checks_later(self, passes: Callable[[], Buffer], message: str) -> bool: ...


class _Thread(threading.local):
    layer: Layer | None = None
    repeats = 1  # how many calls like this one to expect, when choosing a host back end


thread = _Thread()


def run(primitive: str, device: str, elements: int, *arguments: Any) -> Any:
    """Call a primitive that gives the same bytes on either host back end."""
    if (layer := thread.layer) is not None:
        return layer.run(run, primitive, device, elements, *arguments)
    if device == CPU:
        return numba_policy.run(primitive, elements * thread.repeats, arguments)
    return getattr(cuda, primitive)(*arguments)


def run_floats(primitive: str, device: str, elements: int, *arguments: Any) -> Any:
    """Call a primitive whose last bits depend on the back end."""
    if (layer := thread.layer) is not None:
        return layer.run(run_floats, primitive, device, elements, *arguments)
    if device == CPU:
        return numba_policy.run_by_size(primitive, elements * thread.repeats, arguments)
    return getattr(cuda, primitive)(*arguments)


def composite(floats: bool = False) -> Callable[[F], F]:
    """For a function of the primitives, which a back end may replace with its own kernels.

    Its first two arguments are buffers, which size the work. With `floats`, its last bits depend on
    the back end. A back end gives NotImplemented for what its kernels do not cover. A layer sees
    only the primitives, so a composite needs no backward rule.
    """
    choose = numba_policy.run_by_size if floats else numba_policy.run

    def decorate(definition: Any) -> Any:
        name = definition.__name__
        in_numpy = getattr(numpy_backend, name, definition)

        @wraps(definition)
        def call(*arguments: Any) -> Any:
            first, second = arguments[0], arguments[len(arguments) > 1]
            if thread.layer is not None:
                return definition(*arguments)
            if first.device == CPU:
                result = choose(name, first.size + second.size, arguments, in_numpy)
            else:
                result = getattr(cuda, name, definition)(*arguments)
            return definition(*arguments) if result is NotImplemented else result

        return call

    return decorate


def apply(function: Any, *operands: Any, **options: Any) -> Any:
    """A ufunc, ``numpy.where`` or ``numpy.ndarray.astype``, of buffers and scalars."""
    large = False
    for x in operands:
        if type(x) is np.ndarray:
            large = large or x.size >= numba_policy.LARGE
        elif is_buffer(type(x)):
            return (
                x.astype(operands[1])
                if function is np.ndarray.astype
                else function(*operands, **options)
            )
    if large and function is np.where:
        return numba_policy.run("where", np.size(operands[0]), operands, _where)
    if large and getattr(function, "nout", 1) == 1:
        return elementwise.apply(function, operands, options)
    return function(*operands, **options)


def cast(values: Buffer, dtype: Any) -> Buffer:
    """As ``astype``, with no check, and no copy if they are `dtype` already."""
    return values if values.dtype == dtype else apply(np.ndarray.astype, values, dtype)


def _where(*operands: Any) -> Any:
    return elementwise.apply(np.where, operands, {})


def checks_later(passes: Callable[[], Buffer], message: str) -> bool:
    """Whether a graph is being traced, which has no values yet, and will check `passes` itself."""
    return thread.layer is not None and thread.layer.checks_later(passes, message)


def as_scalar(buffer: Buffer) -> Any:
    """A buffer's one element as a NumPy scalar or, for a layer, as a buffer with no axes."""
    return to_host(buffer)[0] if thread.layer is None else buffer.reshape(())


def is_buffer(kind: type) -> bool:
    return kind is np.ndarray or kind is DeviceArray or issubclass(kind, Wrapped)


def cannot_change(buffer: Buffer) -> bool:
    """Whether it is on a GPU, in memory that no other library has seen."""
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


def transfer(buffer: Buffer, device: str) -> Buffer:
    """`buffer` itself if it is on `device`, or else a copy that is."""
    if buffer.device == device:
        return buffer
    if isinstance(buffer, Wrapped):
        return buffer.to(device)
    if not isinstance(buffer, DeviceArray):
        return DeviceArray.from_host(buffer, device)
    return buffer.to_host() if device == CPU else buffer._to_peer(device)


def to_host(buffer: Buffer) -> np.ndarray:
    """Its values, with no gradient."""
    if isinstance(buffer, Wrapped):
        return to_host(buffer.plain())
    return buffer.to_host() if isinstance(buffer, DeviceArray) else buffer


def require_room(shape: tuple[int, ...], dtype: DType, device: str) -> None:
    """Refuse a result that cannot fit, before the steps that lead to it."""
    if not all(type(size) is int for size in shape):  # a graph's sizes are not known yet
        return
    if device == CPU:
        host_memory.empty(shape, dtype)
    else:
        DeviceArray.empty(shape, dtype, device)


def adopt(x: Any) -> Buffer | None:
    """Another library's array on its own memory, or None if ``numpy.asarray`` should read it."""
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
    """One whose memory holds its values, and stays if the caller's is pointed elsewhere."""
    require_no_grad(tensor)
    return tensor.detach().resolve_conj().resolve_neg()


def stream(stream: Any) -> AbstractContextManager[None]:
    """Inside this block, the thread's launches and copies on that stream's GPU go to it.

    It is a PyCUDA, PyTorch or CuPy stream, anything with ``__cuda_stream__``, or a handle. Blocks
    nest, and outside them work goes to the legacy default stream. An array that another stream
    wrote is waited for on the GPU, not by the host.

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
    host_memory.release()
    cuda.release_memory()
