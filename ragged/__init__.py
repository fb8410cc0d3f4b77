"""Ragged arrays, as offsets and flat data, on the host and on the GPU."""

from . import onnx, padded, shards
from .backends import DeviceArray, host_backend, release_memory
from .backends.cuda.runtime import cuda_available
from .backends.threads import get_num_threads, set_num_threads
from .batching import balance, bucket, pack, ungroup
from .errors import DeviceError
from .exchange import from_arrow, from_awkward, from_torch, iter_parquet, load, read_parquet, save
from .functions import array, concatenate, expand, take, to_device
from .lod import LoD
from .methods.exporting import Varlen
from .methods.numpy_api import array_equal
from .ragged_array import RaggedArray

__version__ = "0.1.0"

__all__ = [
    "DeviceArray",
    "DeviceError",
    "LoD",
    "RaggedArray",
    "Varlen",
    "array",
    "array_equal",
    "balance",
    "bucket",
    "concatenate",
    "cuda_available",
    "expand",
    "from_arrow",
    "from_awkward",
    "from_torch",
    "get_num_threads",
    "host_backend",
    "iter_parquet",
    "load",
    "onnx",
    "pack",
    "padded",
    "read_parquet",
    "release_memory",
    "save",
    "set_num_threads",
    "shards",
    "take",
    "to_device",
    "ungroup",
]
