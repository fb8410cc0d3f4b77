"""Ragged arrays, as offsets and flat data, on the host and on the GPU."""

from . import onnx, padded
from .backends import DeviceArray, host_backend, release_memory
from .backends.cuda.runtime import cuda_available
from .backends.threads import get_num_threads, set_num_threads
from .errors import DeviceError
from .functions import array, concatenate, expand, take, to_device
from .lod import LoD
from .methods.numpy_api import array_equal
from .ragged_array import RaggedArray

__version__ = "0.1.0"

__all__ = [
    "DeviceArray",
    "DeviceError",
    "LoD",
    "RaggedArray",
    "array",
    "array_equal",
    "concatenate",
    "cuda_available",
    "expand",
    "get_num_threads",
    "host_backend",
    "onnx",
    "padded",
    "release_memory",
    "set_num_threads",
    "take",
    "to_device",
]
