"""The threaded Numba back end: NumPy's primitives, replaced where that pays.

A primitive raises `NotLoaded` if it lacks a kernel. Its caller decides whether to wait for that.
"""

from ..numpy import all_equal, arange, end_steps, full, isin, join, plan_spans
from .bags import bag_dot, bag_spread, bag_sum, softmax_gradient
from .compiling import NotLoaded, compiler_is_started, start_compiler
from .find_first import bag_argmax, find
from .flags import compress, nonzero, plan_flags, run_starts, where
from .histogram import bincount, histograms, sum_across
from .indices import ends_in_order, extremes, gather, scatter, search_rows, searchsorted
from .interleave import interleave
from .numbering import locate, number, pick
from .packing import copy_spans, spread, unpad
from .padding import mask, pad, realign
from .plan import plan_lengths, plan_rows, plan_slices
from .ranks import interpolate, ranked, top
from .reduce import reduce
from .scan import scan
from .series import fill_gaps, rolling
from .softmax import softmax
from .sort import sort
from .within_rows import reverse, shift, windows

# From how many elements these beat NumPy on small arrays too, if their kernels are already loaded.
QUICK_TO_CALL = dict.fromkeys((
    "copy_spans", "fill_gaps", "find", "histograms", "interleave", "interpolate", "mask", "number",
    "pad", "pick", "plan_lengths", "plan_rows", "plan_slices", "reverse", "run_starts", "scan",
    "shift", "spread", "unpad",
), 0) | dict.fromkeys(("compress", "plan_flags", "reduce"), 8192)  # fmt: skip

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
    "ends_in_order",
    "extremes",
    "fill_gaps",
    "find",
    "full",
    "gather",
    "histograms",
    "interleave",
    "interpolate",
    "isin",
    "join",
    "locate",
    "mask",
    "nonzero",
    "number",
    "pad",
    "pick",
    "plan_flags",
    "plan_lengths",
    "plan_rows",
    "plan_slices",
    "plan_spans",
    "ranked",
    "realign",
    "reduce",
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
    "start_compiler",
    "sum_across",
    "top",
    "unpad",
    "where",
    "windows",
]
