"""Converting between tensors and buffers without a copy, and using PyTorch's GPU resources."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from ..backends.cuda import DeviceArray, foreign
from ..backends.cuda.runtime.capture import refusal
from ..backends.cuda.runtime.streams import Memory, Stream
from ..backends.cuda.runtime.work_queue import is_capturing, runtime_of, using
from ..basics.dtypes import DType, bfloat16, name_of
from ..basics.signature_cache import by_signature
from . import internals
from .guards import NO_VMAP
from .internals import func_transform_is_active, is_func_wrapper


@by_signature
def torch_dtype(dtype: DType) -> torch.dtype:
    found = getattr(torch, name_of(dtype), None)
    if not isinstance(found, torch.dtype):
        raise ValueError(f"PyTorch cannot hold {dtype}. Convert with astype first.")
    return found


def to_buffer(tensor: torch.Tensor, unwrapped: bool = False) -> np.ndarray | DeviceArray:
    """A buffer on the tensor's memory, or on a copy if the tensor is not contiguous."""
    if not unwrapped and (func_transform_is_active() or is_func_wrapper(tensor)):
        while internals.is_grad_wrapper(tensor):
            tensor = internals.unwrap(tensor)
        if internals.is_batched(tensor):
            raise RuntimeError(NO_VMAP)
        if is_func_wrapper(tensor):
            raise RuntimeError("Of torch.func's transforms, a RaggedTensor takes grad and vjp.")
        with internals.outside_func_transforms():
            return to_buffer(tensor, True)
    if tensor.is_cuda:
        return foreign.wrap_tensor(DeviceArray, tensor.resolve_conj().resolve_neg())
    if not tensor.is_cpu:
        raise TypeError(f"Only the CPU and CUDA are supported, not {tensor.device}.")
    if not tensor.is_contiguous():
        tensor = tensor.detach().contiguous()
    if tensor.dtype is torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy().view(bfloat16())
    return tensor.numpy(force=True)


def to_tensor(buffer: np.ndarray | DeviceArray, unwrapped: bool = False) -> torch.Tensor:
    """Never one of ``torch.func``'s wrappers, since it may be cached for after the transform."""
    if not unwrapped and func_transform_is_active():
        with internals.outside_func_transforms():
            return to_tensor(buffer, True)
    dtype = torch_dtype(buffer.dtype)
    if isinstance(buffer, np.ndarray):
        array = buffer if buffer.flags.writeable else buffer.copy()  # PyTorch has no read-only
        if dtype is torch.bfloat16:
            return torch.from_numpy(array.view(np.int16)).view(dtype)
        return torch.from_numpy(array)
    memory = buffer.owner
    if not buffer.nbytes:
        return torch.empty(buffer.shape, dtype=dtype, device=buffer.device)
    if not isinstance(memory, foreign.TensorMemory):
        with torch.cuda.device(buffer.device):
            return torch.utils.dlpack.from_dlpack(buffer)
    runtime, current_handle = foreign.pytorch_gpu(buffer.device)
    if (stream := runtime.permanent_streams[current_handle()]) not in memory.uses:
        memory.make_ready_on(stream)
    owner: torch.Tensor = memory.owner
    is_whole = (owner.data_ptr(), owner.shape, owner.dtype) == (buffer.pointer, buffer.shape, dtype)
    if is_whole and owner.is_contiguous():
        return owner.detach()
    storage = owner.untyped_storage()
    skipped = (buffer.pointer - storage.data_ptr()) // dtype.itemsize
    return owner.new_empty(0, dtype=dtype).set_(storage, skipped, buffer.shape)  # type: ignore[call-overload]


def require_no_capture(device: torch.device) -> None:
    """Raise if a wait that PyTorch is about to make would spoil a CUDA graph's capture."""
    if not torch.compiler.is_compiling() and is_capturing(str(device)):
        raise refusal()


def from_host(plan: np.ndarray, device: torch.device) -> torch.Tensor:
    """A tensor of values that the host has computed from the rows' lengths."""
    if is_capturing(str(device)):
        raise refusal("plans its work on the host", "Call it outside the capture.")
    return torch.from_numpy(plan).to(device)


def _allocate(shape: tuple[int, ...], dtype: DType, stream: Stream) -> tuple[int, Memory]:
    """Allocate a result as a tensor, so that it comes from PyTorch's caching allocator."""
    runtime = runtime_of(stream.gpu.device)
    if dtype.kind == "V" and name_of(dtype) != "bfloat16":  # a fill, uploaded as raw bytes
        shape, dtype = (*shape, dtype.itemsize), np.dtype(np.uint8)
    tensor = torch.empty(shape, dtype=torch_dtype(dtype), device=runtime.device)
    while is_func_wrapper(tensor):
        tensor = internals.unwrap(tensor)
    return tensor.data_ptr(), foreign.TensorMemory(runtime, stream, tensor)


class as_pytorch_would(using):
    """Inside, work on this GPU goes to PyTorch's current stream, in memory from its allocator."""

    __slots__ = ()

    def __init__(self, device: Any) -> None:
        runtime, current_handle = foreign.pytorch_gpu(device)
        self._chosen = runtime.chosen
        self._inside = runtime.permanent_streams[current_handle()], _allocate
