"""The CUDA back end. Importing it does not load the CUDA driver; the first device array does."""

from .array import DeviceArray
from .available import cuda_available
from .bags import bag_argmax, bag_dot, bag_spread, bag_sum
from .copying import (
    copy_spans,
    end_items,
    end_steps,
    gather,
    mask,
    pad,
    realign,
    reverse,
    shift,
    spread,
    unpad,
    windows,
)
from .dense_primitives import all_equal, arange, full, join, scatter
from .flags import nonzero, plan_flags
from .interleave import interleave
from .loading import loading_kernels
from .numbering import locate, number
from .plan import extremes, plan_lengths, plan_rows, plan_slices, plan_spans, searchsorted
from .rolling import rolling, run_starts
from .runtime.work_queue import release_memory
from .segments import find, reduce, scan, softmax, softmax_gradient
from .selecting import compress, ranked, top
from .sort import bincount, isin, search_rows, sort

__all__ = [
    "DeviceArray",
    "all_equal",
    "arange",
    "bag_argmax",
    "bag_dot",
    "bag_spread",
    "bag_sum",
    "bincount",
    "compress",
    "copy_spans",
    "cuda_available",
    "end_items",
    "end_steps",
    "extremes",
    "find",
    "full",
    "gather",
    "interleave",
    "isin",
    "join",
    "loading_kernels",
    "locate",
    "mask",
    "nonzero",
    "number",
    "pad",
    "plan_flags",
    "plan_lengths",
    "plan_rows",
    "plan_slices",
    "plan_spans",
    "ranked",
    "realign",
    "reduce",
    "release_memory",
    "reverse",
    "rolling",
    "run_starts",
    "scan",
    "scatter",
    "search_rows",
    "searchsorted",
    "shift",
    "softmax",
    "softmax_gradient",
    "sort",
    "spread",
    "top",
    "unpad",
    "windows",
]
