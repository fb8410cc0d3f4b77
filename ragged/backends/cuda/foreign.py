"""Taking other libraries' device memory without a copy."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...basics.dtypes import DType
from .. import dlpack
from . import strided
from .buffer import D
from .runtime import context, driver_api
from .runtime.driver_api import LEGACY_STREAM, Event
from .runtime.streams import Memory, Stream, tick
from .runtime.work_queue import Borrowed, Runtime, runtime_of


class _Foreign(Memory):
    """Holds foreign memory while arrays use it, and then until the work they queued is done."""

    __slots__ = ("owner", "producer", "runtime", "size")

    def __init__(
        self, runtime: Runtime, home: Stream, owner: Any, size: int, producer: Any
    ) -> None:
        """The memory is ready on `home`. `producer` may name a stream in its array interface."""
        super().__init__(home, tick())
        home.busy = self.uses[home]
        self.runtime, self.owner, self.size, self.producer = runtime, owner, size, producer

    def _unguarded(self) -> list[Stream]:
        return list(self.uses)

    def __del__(self) -> None:
        runtime = self.runtime
        if not runtime.usable() or not (streams := self._unguarded()):
            return
        events = [stream.mark(self.uses[stream])[1] for stream in streams]
        # The stream is asked for again, as CuPy's may be gone since we took the array.
        if (theirs := _interface_stream(self.producer)) > driver_api.PER_THREAD_STREAM:
            with runtime:
                for event in events:  # so that the owner's next write does not overtake our reads
                    event.hold_back(theirs)
        runtime.borrowed.append(Borrowed(events, self.size, (self.owner, self.producer)))
        self.owner = self.producer = None
        runtime.forget_finished()


class TensorMemory(_Foreign):
    """PyTorch's allocator can wait for its own streams, so a tensor goes back to it at once."""

    __slots__ = ()

    def _unguarded(self) -> list[Stream]:
        tensor, cuda = self.owner, sys.modules["torch"].cuda
        if not tensor.untyped_storage().resizable():  # it is a view of another library's memory
            return list(self.uses)
        for stream, stamp in list(self.uses.items())[1:]:  # on the first, we are like any kernel
            if stream is self.runtime.legacy:
                tensor.record_stream(cuda.default_stream(tensor.device))
            elif self.runtime.lasts(stream):
                tensor.record_stream(cuda.ExternalStream(stream.handle, tensor.device))
            else:
                self.home.follow(stream, stamp)
        return []


def _interface_stream(x: Any) -> int:
    try:
        return int(x.__cuda_array_interface__.get("stream") or 0)
    except Exception:  # an array may refuse in any way, and a finalizer has no one to tell
        return 0


def _view(
    kind: type[D], runtime: Runtime, memory: Memory | None, pointer: int, shape: tuple[int, ...],
    dtype: DType, strides: Sequence[int] | None,
) -> D:  # fmt: skip
    """A view of foreign memory, or a copy if it is strided or misaligned."""
    view = kind(runtime, pointer, shape, dtype, memory)
    if not view.nbytes:
        return view
    plain = strided.stand_in(view).strides
    strides = plain if strides is None else strides
    contiguous = all(n == 1 or a == b for n, a, b in zip(shape, strides, plain, strict=True))
    if contiguous and not pointer % dtype.alignment:
        return view
    out = view._new(shape)
    strided.copy_strided(out, view, strides)
    return out


def wrap(kind: type[D], x: Any) -> D | None:
    """`x` as an array of this `kind` if it is on a GPU, or else None.

    DLPack comes first: it names the GPU and bfloat16, and makes the producer finish its work.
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
    """It is ready on PyTorch's current stream."""
    torch, runtime = sys.modules["torch"], runtime_of(f"cuda:{tensor.device.index}")
    tensor, dtype = tensor.detach(), dlpack.dtype_of_tensor(tensor)
    home = runtime.lasting_stream(torch.cuda.current_stream(tensor.device).cuda_stream)
    memory = TensorMemory(runtime, home, tensor, tensor.nbytes, None)
    strides = None if tensor.is_contiguous() else [n * dtype.itemsize for n in tensor.stride()]
    return _view(kind, runtime, memory, tensor.data_ptr(), tuple(tensor.shape), dtype, strides)


def _from_dlpack(kind: type[D], x: Any, runtime: Runtime) -> D:
    stream = runtime.chosen.stream
    with runtime:
        capsule, pointer, shape, dtype, strides, _ = dlpack.read(x, stream.handle)
    memory = _Foreign(runtime, stream, capsule, dtype.itemsize * int(np.prod(shape)), x)
    return _view(kind, runtime, memory, pointer, shape, dtype, strides)


def _from_interface(kind: type[D], x: Any, interface: dict[str, Any]) -> D:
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
        with runtime:
            Event(runtime, theirs).hold_back(stream.handle)
    memory = _Foreign(runtime, stream, None, size, x) if size else None
    return _view(kind, runtime, memory, pointer, shape, dtype, interface.get("strides"))
