"""DLPack capsules, for what NumPy's own support leaves out: GPU memory and bfloat16.

NumPy still makes the capsules, and so their deleters, which any thread may call at any time. We
only correct the device and the dtype that it wrote.
"""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..basics.dtypes import DType, bfloat16, name_of

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13  # DLDeviceType
_BFLOAT = 4
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}  # DLDataTypeCode
_VERSIONED_HEADER = 32  # version, manager, deleter and flags


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p), ("device_type", c_int32), ("device_id", c_int32), ("ndim", c_int32),
        ("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16),
        ("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("byte_offset", c_uint64),
    )  # fmt: skip


_name_of = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_in = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _tensor_in(capsule: Any) -> _Tensor:
    name = _name_of(capsule)
    header = _VERSIONED_HEADER if name == b"dltensor_versioned" else 0
    return _Tensor.from_address(_pointer_in(capsule, name) + header)


def array_at(owner: Any, pointer: int, shape: Any, typestr: str, strides: Any = None) -> np.ndarray:
    """A NumPy array over any address, which keeps `owner` alive."""
    layout = {
        "data": (pointer or 64, False),
        "shape": shape,
        "typestr": typestr,
        "strides": strides,
        "version": 3,
    }
    return np.asarray(SimpleNamespace(owner=owner, __array_interface__=layout))


def export(owner: Any, pointer: int, device: tuple[int, int], max_version: Any = None) -> Any:
    """A capsule of the contiguous array `owner`."""
    dtype = owner.dtype
    is_bfloat = name_of(dtype) == "bfloat16"
    if dtype.kind not in "biufc" and not is_bfloat:
        raise BufferError(f"DLPack cannot describe {dtype}. View it as integers first.")
    array = array_at(owner, pointer, owner.shape, "u2" if is_bfloat else dtype.str)
    capsule = array.__dlpack__(**{"max_version": max_version} if max_version else {})
    tensor = _tensor_in(capsule)
    tensor.data = pointer if array.size else None
    tensor.device_type, tensor.device_id = device
    if is_bfloat:
        tensor.code = _BFLOAT
    return capsule


class Imported(NamedTuple):
    capsule: Any  # left unconsumed, so that dropping it calls the producer's deleter
    pointer: int
    shape: tuple[int, ...]
    dtype: DType
    strides: tuple[int, ...] | None


def read(x: Any, **options: Any) -> Imported:
    capsule = x.__dlpack__(**options)
    tensor = _tensor_in(capsule)
    if tensor.lanes != 1 or tensor.bits % 8 or tensor.code not in (*_KINDS, _BFLOAT):
        raise TypeError(
            f"{getattr(x, 'dtype', 'This dtype')} is not supported. View it as integers."
        )
    dtype = (
        bfloat16()
        if tensor.code == _BFLOAT
        else np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}")
    )
    axes = range(tensor.ndim)
    strides = tuple(tensor.strides[i] * dtype.itemsize for i in axes) if tensor.strides else None
    shape = tuple(tensor.shape[i] for i in axes)
    return Imported(capsule, (tensor.data or 0) + tensor.byte_offset, shape, dtype, strides)


def host_array(x: Any) -> np.ndarray:
    capsule, pointer, shape, dtype, strides = read(x)
    return array_at(capsule, pointer, shape, f"V{dtype.itemsize}", strides).view(dtype)
