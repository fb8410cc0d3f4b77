"""Taking other libraries' device memory without a copy."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...basics.dtypes import DType
from ...basics.signature_cache import by_signature
from .. import dlpack
from . import strided
from .buffer import D
from .runtime import context, driver_api
from .runtime.driver_api import LEGACY_STREAM
from .runtime.streams import Event, Memory, Stream, next_stamp
from .runtime.work_queue import Borrowed, Runtime, runtime_of


class _ForeignMemory(Memory):
    """Holds another library's memory while arrays use it, and then until their work is done."""

    __slots__ = ("owner", "producer", "runtime", "size")

    def __init__(
        self, runtime: Runtime, home: Stream, owner: Any, size: int, producer: Any
    ) -> None:
        """The memory is valid once the work now queued on `home` is done.

        `owner` keeps the memory alive. `producer` is the other library's array, or None.
        """
        stamp = home.last_stamp = next_stamp()
        self.home, self.uses = home, {home: stamp}
        self.runtime, self.owner, self.size, self.producer = runtime, owner, size, producer

    def __del__(self) -> None:
        runtime = self.runtime
        if not runtime.usable():
            return
        events = [stream.event_after(stamp)[1] for stream, stamp in list(self.uses.items())]
        # The producer's next write must not overtake the reads queued here. Its stream is looked up
        # again, because CuPy may have destroyed the stream that it named earlier.
        if (theirs := _interface_stream(self.producer)) > driver_api.PER_THREAD_STREAM:
            for event in events:
                event.hold_back(theirs)
        runtime.borrowed.append(Borrowed(events, self.size, (self.owner, self.producer)))
        self.owner = self.producer = None
        runtime.drop_finished_borrows()


class _OtherStreamsGuard:
    """When dropped, stops PyTorch from reusing a tensor's memory before other streams finish."""

    __slots__ = ("runtime", "tensor", "uses")

    def __init__(self, runtime: Runtime, tensor: Any, uses: dict[Stream, int]) -> None:
        self.runtime, self.tensor, self.uses = runtime, tensor, uses

    def __del__(self) -> None:
        runtime, tensor = self.runtime, self.tensor
        if not runtime.usable():
            return
        cuda = sys.modules["torch"].cuda
        (home, _), *others = list(self.uses.items())
        for stream, stamp in others:
            if stream is runtime.legacy:
                tensor.record_stream(cuda.default_stream(tensor.device))
            elif runtime.permanent_streams.get(stream.handle) is stream:
                tensor.record_stream(cuda.ExternalStream(stream.handle, tensor.device))
            else:  # the stream may be destroyed, so PyTorch must not be given its handle
                home.wait_for(stream, stamp)


class TensorMemory(Memory):
    """The memory of a PyTorch tensor, which is the `owner`.

    Usually the memory is from PyTorch's allocator and is used only on PyTorch's stream, where our
    kernels are ordered like its own. The tensor can then be dropped at any time. In the other cases
    `_guard` holds an object whose finalizer protects the queued work.
    """

    __slots__ = ("_guard", "owner", "runtime")

    def __init__(self, runtime: Runtime, home: Stream, tensor: Any) -> None:
        self.runtime, self.home, self.owner = runtime, home, tensor
        self._guard: object = None
        if tensor.untyped_storage().resizable():
            home.last_stamp = stamp = next_stamp()
            self.uses = {home: stamp}
        else:  # the tensor wraps a third library's memory
            self._guard = foreign = _ForeignMemory(runtime, home, tensor, tensor.nbytes, None)
            self.uses = foreign.uses

    def make_ready_on(self, stream: Stream) -> None:
        if self._guard is None and stream is not self.home:
            self._guard = _OtherStreamsGuard(self.runtime, self.owner, self.uses)
        super().make_ready_on(stream)


@by_signature
def pytorch_gpu(device: Any) -> tuple[Runtime, Callable[[], int]]:
    """Return a GPU's runtime, and a function that gives PyTorch's current stream as a handle."""
    torch, runtime = sys.modules["torch"], runtime_of(str(device))
    # This private function gives the same handle without building a Python object for the stream.
    if (raw_stream := getattr(torch._C, "_cuda_getCurrentRawStream", None)) is not None:
        torch.cuda.init()
        runtime.pytorch_stream = partial(raw_stream, runtime.ordinal)
    else:
        runtime.pytorch_stream = lambda: torch.cuda.current_stream(runtime.ordinal).cuda_stream
    return runtime, runtime.pytorch_stream


@by_signature
def _numpy_dtype(torch_dtype: Any) -> DType:
    return dlpack.dtype_of_tensor(SimpleNamespace(dtype=torch_dtype))


def _interface_stream(x: Any) -> int:
    """The stream that `x` names in its CUDA array interface, or 0."""
    try:
        return int(x.__cuda_array_interface__.get("stream") or 0)
    except Exception:  # the property may raise anything, and a finalizer cannot report it
        return 0


def _contiguous(view: D, strides: Sequence[int] | None) -> D:
    """Return `view`, or a copy if its memory is misaligned or has non-contiguous `strides`."""
    if not view.nbytes:
        return view
    pointer, shape, dtype = view.pointer, view.shape, view.dtype
    plain = strided.layout_of(view).strides
    strides = plain if strides is None else strides
    contiguous = all(n == 1 or a == b for n, a, b in zip(shape, strides, plain, strict=True))
    if contiguous and not pointer % dtype.alignment:
        return view
    out = view._new(shape)
    strided.copy_strided(out, view, strides)
    return out


def wrap(kind: type[D], x: Any) -> D | None:
    """Wrap `x` in the buffer class `kind`, or return None if `x` is not on a GPU.

    DLPack is preferred to the CUDA array interface, because it names the GPU, can describe
    bfloat16, and makes the producer order its own work before ours.
    """
    if (torch := sys.modules.get("torch")) is not None and isinstance(x, torch.Tensor):
        return wrap_tensor(kind, x) if x.is_cuda else None
    if hasattr(x, "__dlpack_device__") and not hasattr(x, "__arrow_c_array__"):
        memory, ordinal = x.__dlpack_device__()
        if memory not in (dlpack.CUDA, dlpack.CUDA_MANAGED):
            return None
        try:
            return _from_dlpack(kind, x, runtime_of(f"cuda:{ordinal}"))
        except BufferError:  # the array interface has more dtypes
            if not hasattr(x, "__cuda_array_interface__"):
                raise
    interface = getattr(x, "__cuda_array_interface__", None)
    return None if interface is None else _from_interface(kind, x, interface)


def wrap_tensor(kind: type[D], tensor: Any) -> D:
    """Wrap a CUDA tensor, whose values are taken to be ready on PyTorch's current stream."""
    runtime, current_handle = pytorch_gpu(tensor.device)
    tensor, dtype, pointer = tensor.detach(), _numpy_dtype(tensor.dtype), tensor.data_ptr()
    memory = TensorMemory(runtime, runtime.permanent_streams[current_handle()], tensor)
    view = kind(runtime, pointer, tuple(tensor.shape), dtype, memory)
    if tensor.is_contiguous() and not pointer % dtype.alignment:
        return view
    return _contiguous(view, [n * dtype.itemsize for n in tensor.stride()])


def _from_dlpack(kind: type[D], x: Any, runtime: Runtime) -> D:
    stream = runtime.chosen.stream
    capsule, pointer, shape, dtype, strides, _ = runtime.run_in_context(
        dlpack.read, x, stream.handle
    )
    memory = _ForeignMemory(runtime, stream, capsule, dtype.itemsize * int(np.prod(shape)), x)
    return _contiguous(kind(runtime, pointer, shape, dtype, memory), strides)


def _from_interface(kind: type[D], x: Any, interface: dict[str, Any]) -> D:
    """Wrap `x`, given its ``__cuda_array_interface__``."""
    if interface.get("mask") is not None:
        raise TypeError("Masked device arrays are not supported. Fill the masked values first.")
    dtype = np.dtype(interface["typestr"])
    if dtype.kind == "V":
        own = getattr(x, "dtype", None)  # the interface cannot name bfloat16
        dtype = own if isinstance(own, np.dtype) else np.dtype(interface.get("descr", dtype))
    if not dtype.isnative or dtype.hasobject:
        raise TypeError(f"Device data must be of fixed size and native byte order, not {dtype}.")
    pointer, shape = int(interface["data"][0] or 0), tuple(map(int, interface["shape"]))
    device, size = context.current_device(), dtype.itemsize * int(np.prod(shape))
    ordinal = driver_api.device_ordinal(pointer) if pointer else None
    if ordinal is None and size:
        raise ValueError(f"CUDA does not know the address {pointer:#x}. Was that array freed?")
    ordinal = getattr(getattr(x, "device", None), "id", None) if ordinal is None else ordinal
    runtime = runtime_of(device if ordinal is None else f"cuda:{ordinal}")
    stream, theirs = runtime.chosen.stream, interface.get("stream") or LEGACY_STREAM
    if size and theirs != stream.handle:
        Event(runtime, theirs).hold_back(stream.handle)
    memory = _ForeignMemory(runtime, stream, None, size, x) if size else None
    return _contiguous(kind(runtime, pointer, shape, dtype, memory), interface.get("strides"))
