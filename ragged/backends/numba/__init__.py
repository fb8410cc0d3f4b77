"""The threaded Numba back end: NumPy's primitives, replaced where that pays."""

from ..numpy import bincount, extremes, nonzero, plan_spans, searchsorted
from .interleave import interleave
from .plan import plan_lengths, plan_rows, plan_slices
from .reduce import reduce
from .remap import gather, remap
from .scan import scan
from .softmax import softmax
from .sort import sort

__all__ = [
    "bincount",
    "extremes",
    "gather",
    "interleave",
    "nonzero",
    "plan_lengths",
    "plan_rows",
    "plan_slices",
    "plan_spans",
    "reduce",
    "remap",
    "scan",
    "searchsorted",
    "softmax",
    "sort",
]
