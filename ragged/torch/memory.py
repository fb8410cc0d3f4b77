"""Tensors as plain buffers and back, on the same memory; and PyTorch's stream and allocator."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
import torch

from ..backends.cuda import DeviceArray, foreign
from ..backends.cuda.runtime.streams import Memory, Stream
from ..backends.cuda.runtime.work_queue import runtime_of
from ..basics.dtypes import DType, bfloat16, name_of


@cache
def torch_dtype(dtype: DType) -> torch.dtype:
    found = getattr(torch, name_of(dtype), None)
    if not isinstance(found, torch.dtype):
        raise ValueError(f"PyTorch cannot hold {dtype}. Convert with astype first.")
    return found


def to_buffer(tensor: torch.Tensor) -> np.ndarray | DeviceArray:
    """Copied only if it is not contiguous."""
    if tensor.is_cuda:
        return foreign.wrap_tensor(DeviceArray, tensor.resolve_conj().resolve_neg())
    if not tensor.is_cpu:
        raise TypeError(f"Only the CPU and CUDA are supported, not {tensor.device}.")
    if not tensor.is_contiguous():
        tensor = tensor.detach().contiguous()
    if tensor.dtype is torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy().view(bfloat16())
    return tensor.numpy(force=True)


def to_tensor(buffer: np.ndarray | DeviceArray) -> torch.Tensor:
    dtype = torch_dtype(buffer.dtype)
    if isinstance(buffer, np.ndarray):
        array = buffer if buffer.flags.writeable else buffer.copy()  # PyTorch has no read-only
        if dtype is torch.bfloat16:
            return torch.from_numpy(array.view(np.int16)).view(dtype)
        return torch.from_numpy(array)
    memory, stream = buffer.owner, torch.cuda.current_stream(buffer.runtime.ordinal).cuda_stream
    if not buffer.nbytes:
        return torch.empty(buffer.shape, dtype=dtype, device=buffer.device)
    if not isinstance(memory, foreign.TensorMemory):
        with torch.cuda.device(buffer.device):
            return torch.utils.dlpack.from_dlpack(buffer)
    memory.prepare(buffer.runtime.lasting_stream(stream))
    owner: torch.Tensor = memory.owner
    whole = (owner.data_ptr(), owner.shape, owner.dtype) == (buffer.pointer, buffer.shape, dtype)
    if whole and owner.is_contiguous():
        return owner.detach()
    storage = owner.untyped_storage()
    skipped = (buffer.pointer - storage.data_ptr()) // dtype.itemsize
    return owner.new_empty(0, dtype=dtype).set_(storage, skipped, buffer.shape)  # type: ignore[call-overload]


def _allocate(shape: tuple[int, ...], dtype: DType, stream: Stream) -> tuple[int, Memory]:
    runtime = runtime_of(stream.gpu.device)
    if dtype.kind == "V" and name_of(dtype) != "bfloat16":  # the bytes of a fill
        shape, dtype = (*shape, dtype.itemsize), np.dtype(np.uint8)
    tensor = torch.empty(shape, dtype=torch_dtype(dtype), device=runtime.device)
    return tensor.data_ptr(), foreign.TensorMemory(runtime, stream, tensor, tensor.nbytes, None)


def as_pytorch_would(device: Any) -> AbstractContextManager[None]:
    """Inside, work on this GPU goes to PyTorch's current stream, in memory from its allocator."""
    runtime = runtime_of(str(device))
    stream = runtime.lasting_stream(torch.cuda.current_stream(runtime.ordinal).cuda_stream)
    return runtime.using(stream, _allocate)
