"""Exports and imports DLPack capsules for GPU memory and bfloat16, which NumPy does not support.

DLPack is the protocol by which array libraries share memory. A *capsule* is a Python object that
points to a C description of an array, with a deleter that the consumer calls when it is done.

Any thread may call a deleter at any time, so this module does not write its own. It has NumPy
create each exported capsule, and then corrects the device and the dtype in it.
"""

from __future__ import annotations

import ctypes
from ctypes import (
    POINTER,
    c_char_p,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
)
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ..basics.dtypes import ARITHMETIC, DType, bfloat16, name_of

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13  # DLDeviceType
_BFLOAT = 4
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}  # DLDataTypeCode
_READ_ONLY, _IS_COPIED = 1, 2  # DLPACK_FLAG_BITMASK_*
_NUMPY_HAS_VERSIONS = np.lib.NumpyVersion(np.__version__) >= "2.1.0"


class _Header(ctypes.Structure):
    """The fields of ``DLManagedTensorVersioned`` that precede its tensor."""

    _fields_ = (
        ("major", c_uint32), ("minor", c_uint32), ("manager", c_void_p), ("deleter", c_void_p),
        ("flags", c_uint64),
    )  # fmt: skip


class _Tensor(ctypes.Structure):
    """DLPack's ``DLTensor``, with its device and dtype structs written out as fields."""

    _fields_ = (
        ("data", c_void_p), ("device_type", c_int32), ("device_id", c_int32), ("ndim", c_int32),
        ("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16),
        ("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("byte_offset", c_uint64),
    )  # fmt: skip


_name_of = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_in = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _contents(capsule: Any) -> tuple[_Header | None, _Tensor]:
    """Return writable views of a capsule's structs. An unversioned capsule has no header."""
    name = _name_of(capsule)
    at = _pointer_in(capsule, name)
    if name != b"dltensor_versioned":
        return None, _Tensor.from_address(at)
    return _Header.from_address(at), _Tensor.from_address(at + ctypes.sizeof(_Header))


def array_at(owner: Any, pointer: int, shape: Any, typestr: str, strides: Any = None) -> np.ndarray:
    """Return a NumPy array at the address `pointer`, which keeps `owner` alive.

    The memory is not read, so it may be on a GPU.
    """
    layout = {
        # NumPy may reject a null pointer, so an empty array gets a dummy address.
        "data": (pointer or 64, False),
        "shape": shape,
        "typestr": typestr,
        "strides": strides,
        "version": 3,
    }
    return np.asarray(SimpleNamespace(owner=owner, __array_interface__=layout))


def export(
    owner: Any, pointer: int, device: tuple[int, int], max_version: Any = None, copied: bool = False
) -> Any:
    """Return a capsule for the contiguous array `owner`, whose data is at `pointer`.

    `device` is DLPack's (device type, device number), and `max_version` is the consumer's argument
    to ``__dlpack__``. `copied` tells the consumer that the data is a copy.
    """
    dtype = owner.dtype
    is_bfloat = name_of(dtype) == "bfloat16"
    if dtype.kind not in "biufc" and not is_bfloat:
        raise BufferError(f"DLPack cannot describe {dtype}. View it as integers first.")
    array = array_at(owner, pointer, owner.shape, "u2" if is_bfloat else dtype.str)
    capsule = array.__dlpack__(**{"max_version": max_version} if _NUMPY_HAS_VERSIONS else {})
    header, tensor = _contents(capsule)
    tensor.data = pointer if array.size else None
    tensor.device_type, tensor.device_id = device
    if is_bfloat:
        tensor.code = _BFLOAT
    if header is not None and copied:
        header.flags |= _IS_COPIED
    return capsule


class Imported(NamedTuple):
    """The description of another library's array. Its memory is valid while `capsule` is alive."""

    capsule: Any  # left unconsumed, so that dropping it calls the producer's deleter
    pointer: int
    shape: tuple[int, ...]
    dtype: DType
    strides: tuple[int, ...] | None  # in bytes; None means contiguous
    read_only: bool


def _capsule_of(x: Any, stream: int | None) -> Any:
    try:
        return x.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # the producer predates DLPack 1.0, which added max_version
        return x.__dlpack__(stream=stream)


def read(x: Any, stream: int | None = None) -> Imported:
    """Get a capsule from `x` and describe its array. `stream` is the consumer's CUDA stream."""
    try:
        capsule = _capsule_of(x, stream)
    except RuntimeError as error:
        if stream is None or "stream" not in str(error):
            raise
        # TensorFlow refuses a stream, and synchronises its GPU instead.
        capsule = _capsule_of(x, None)
    header, tensor = _contents(capsule)
    if header is not None and header.major > 1:
        raise BufferError(f"DLPack {header.major} is newer than this release. Upgrade ragged-lod.")
    if tensor.lanes != 1 or tensor.bits % 8 or tensor.code not in (*_KINDS, _BFLOAT):
        raise _unsupported(x)
    dtype = (
        bfloat16()
        if tensor.code == _BFLOAT
        else np.dtype(f"{_KINDS[tensor.code]}{tensor.bits // 8}")
    )
    axes, pointer = range(tensor.ndim), (tensor.data or 0) + tensor.byte_offset
    strides = tuple(tensor.strides[i] * dtype.itemsize for i in axes) if tensor.strides else None
    read_only = header is not None and bool(header.flags & _READ_ONLY)
    shape = tuple(tensor.shape[i] for i in axes)
    return Imported(capsule, pointer, shape, dtype, strides, read_only)


def _unsupported(x: Any) -> TypeError:
    return TypeError(f"{getattr(x, 'dtype', 'This dtype')} is not supported. View it as integers.")


def dtype_of_tensor(tensor: Any) -> DType:
    """Return the NumPy dtype of a PyTorch tensor, or raise TypeError if it is not supported."""
    if (dtype := _numpy_dtype(tensor.dtype)) is None:
        raise _unsupported(tensor)
    return dtype


@cache
def _numpy_dtype(torch_dtype: Any) -> DType | None:
    name = str(torch_dtype).removeprefix("torch.")
    if name == "bfloat16":
        return bfloat16()
    return np.dtype(name) if name in (*ARITHMETIC, "complex64", "complex128") else None


def host_array(x: Any) -> np.ndarray:
    """Return a NumPy array that shares the host memory of `x`, which must support DLPack."""
    capsule, pointer, shape, dtype, strides, read_only = read(x)
    array = array_at(capsule, pointer, shape, f"V{dtype.itemsize}", strides).view(dtype)
    array.flags.writeable = not read_only
    return array
