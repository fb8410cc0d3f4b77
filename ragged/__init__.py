"""Ragged arrays, as offsets and flat data, on the host and on the GPU."""

import importlib
from typing import TYPE_CHECKING

from . import former_modules, onnx, padded, shards
from .api.batch_plans import balance, bucket, pack, ungroup
from .api.convert import from_arrow, from_awkward, from_torch, to_torch
from .api.functions import array, concatenate, embedding_bag, expand, take, to_device
from .api.group_by import cartesian, group_by
from .api.io import iter_parquet, load, read_parquet, save, write_parquet
from .api.map_rows import map_rows
from .api.warm_up import warm_up
from .arrays.export import Varlen
from .arrays.lod import LoD
from .arrays.numpy_api import array_equal
from .arrays.ragged_array import RaggedArray
from .backends.cuda import DeviceArray, cuda_available
from .backends.threads import get_num_threads, set_num_threads
from .errors import DeviceError
from .interop.dynamo import stay_out_of_graphs as _stay_out_of_graphs
from .primitives.devices import release_memory, stream, synchronize
from .primitives.numba_policy import host_backend

__version__ = "0.1.0"

_stay_out_of_graphs()
former_modules.register(__name__)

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
    "cartesian",
    "concatenate",
    "cuda_available",
    "embedding_bag",
    "expand",
    "from_arrow",
    "from_awkward",
    "from_torch",
    "get_num_threads",
    "group_by",
    "host_backend",
    "iter_parquet",
    "load",
    "map_rows",
    "onnx",
    "pack",
    "padded",
    "read_parquet",
    "release_memory",
    "save",
    "set_num_threads",
    "shards",
    "stream",
    "synchronize",
    "take",
    "to_device",
    "to_torch",
    "ungroup",
    "warm_up",
    "write_parquet",
]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """``ragged.torch`` is imported on first use, since it imports PyTorch."""
        if name != "torch":
            raise AttributeError(f"module 'ragged' has no attribute {name!r}")
        return importlib.import_module(f"{__name__}.torch")
