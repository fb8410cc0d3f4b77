"""The threaded Numba back end: NumPy's primitives, replaced where that pays."""

from ..numpy import bincount, extremes, plan_spans
from .indices import gather, nonzero, searchsorted
from .interleave import interleave
from .plan import plan_lengths, plan_rows, plan_slices
from .reduce import reduce
from .remap import remap
from .scan import scan
from .small import Small
from .softmax import softmax
from .sort import sort

__all__ = [
    "Small",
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
