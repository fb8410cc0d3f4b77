"""The threaded Numba back end: NumPy's primitives, replaced where that pays.

A primitive raises `NotLoaded` if it lacks a kernel. Its caller decides whether to wait for that.
"""

from ..numpy import all_equal, arange, end_steps, full, isin, join, plan_spans
from .bags import bag_argmax, bag_dot, bag_spread, bag_sum, softmax_gradient
from .choosing import compress, locate, number, ranked, top
from .compiling import NotLoaded, compiler_is_started, start_compiler
from .indices import bincount, extremes, gather, nonzero, scatter, search_rows, searchsorted
from .interleave import interleave
from .packing import copy_spans, spread, unpad
from .padding import mask, pad, realign
from .plan import plan_lengths, plan_rows, plan_slices
from .reduce import reduce
from .scan import scan
from .softmax import softmax
from .sort import sort
from .within_rows import reverse, shift, windows

# These beat NumPy on small arrays too, if their kernels are already loaded.
QUICK_TO_CALL = frozenset({
    "copy_spans", "interleave", "number", "pad", "plan_lengths", "plan_rows", "reduce", "reverse",
    "scan", "shift", "spread", "unpad",
})  # fmt: skip

__all__ = [
    "QUICK_TO_CALL",
    "NotLoaded",
    "all_equal",
    "arange",
    "bag_argmax",
    "bag_dot",
    "bag_spread",
    "bag_sum",
    "bincount",
    "compiler_is_started",
    "compress",
    "copy_spans",
    "end_steps",
    "extremes",
    "full",
    "gather",
    "interleave",
    "isin",
    "join",
    "locate",
    "mask",
    "nonzero",
    "number",
    "pad",
    "plan_lengths",
    "plan_rows",
    "plan_slices",
    "plan_spans",
    "ranked",
    "realign",
    "reduce",
    "reverse",
    "scan",
    "scatter",
    "search_rows",
    "searchsorted",
    "shift",
    "softmax",
    "softmax_gradient",
    "sort",
    "spread",
    "start_compiler",
    "top",
    "unpad",
    "windows",
]
