"""Taking other libraries' device memory without a copy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...basics.dtypes import DType
from .. import dlpack
from . import dense, driver_api
from .buffer import D
from .runtime import Runtime, runtime_of, start_driver

_MOST_BORROWED = 16
_MOST_BORROWED_BYTES = 64 << 20


class _Borrowed:
    """Holds foreign memory while arrays use it, and then until the work they queued is done."""

    def __init__(self, runtime: Runtime, owner: Any, size: int, stream: int | None) -> None:
        self.runtime, self.owner, self.size, self.stream = runtime, owner, size, stream

    def __del__(self) -> None:
        runtime = self.runtime
        if not runtime.usable():
            return
        with runtime as driver:
            if self.stream:  # so that the owner's next write does not overtake our reads
                driver_api.order_streams(driver_api.LEGACY_STREAM, self.stream)
            sizes = [size for _, size, _ in runtime.borrowed[:]]
            if len(sizes) > _MOST_BORROWED or sum(sizes) > _MOST_BORROWED_BYTES:
                runtime.forget_finished()
            done = driver.Event(driver.event_flags.DISABLE_TIMING).record()
            runtime.borrowed.append((done, self.size, self.owner))
            del done  # PyCUDA must destroy events while the context is current


def borrow(
    kind: type[D], runtime: Runtime, owner: Any, pointer: int, shape: tuple[int, ...], dtype: DType,
    strides: Sequence[int] | None, stream: int | None = None,
) -> D:  # fmt: skip
    """A view of foreign memory, or a copy if it is strided or misaligned."""
    view = kind(runtime, pointer, shape, dtype, None)
    if not view.nbytes:
        return view
    if stream is not None and stream > driver_api.LEGACY_STREAM:
        with runtime:
            driver_api.order_streams(stream, driver_api.LEGACY_STREAM)
    else:
        stream = None
    view.owner = _Borrowed(runtime, owner, view.nbytes, stream)
    plain = dense.stand_in(view).strides
    strides = plain if strides is None else strides
    contiguous = all(n == 1 or a == b for n, a, b in zip(shape, strides, plain, strict=True))
    if contiguous and not pointer % dtype.alignment:
        return view
    out = view._new(shape)
    dense.copy_strided(out, pointer, strides)
    return out


def wrap(kind: type[D], x: Any) -> D | None:
    """`x` as an array of this `kind` if it is on a GPU, or else None."""
    # PyTorch names its stream, and bfloat16, only through DLPack. Libraries with NumPy's dtypes
    # can say more through the array interface.
    numpy_like = isinstance(getattr(x, "dtype", None), np.dtype)
    interface = getattr(x, "__cuda_array_interface__", None) if numpy_like else None
    if (
        interface is None
        and hasattr(x, "__dlpack_device__")
        and not hasattr(x, "__arrow_c_array__")
    ):
        memory, ordinal = x.__dlpack_device__()
        if memory not in (dlpack.CUDA, dlpack.CUDA_MANAGED):
            return None
        runtime = runtime_of(f"cuda:{ordinal}")
        with runtime:
            tensor = dlpack.read(x, stream=driver_api.LEGACY_STREAM)
        return borrow(kind, runtime, *tensor)
    interface = interface or getattr(x, "__cuda_array_interface__", None)
    return None if interface is None else _from_interface(kind, x, interface)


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
    start_driver("cuda:0")
    ordinal = driver_api.device_ordinal(pointer) if all(shape) else 0
    if ordinal is None:
        raise ValueError(f"CUDA does not know the address {pointer:#x}. Was that array freed?")
    runtime = runtime_of(f"cuda:{ordinal}")
    layout = (pointer, shape, dtype, interface.get("strides"), interface.get("stream"))
    return borrow(kind, runtime, x, *layout)
