"""The vectorised NumPy back end. It is complete, and never loops over rows in Python."""

from .interleave import interleave
from .plan import extremes, nonzero, plan_lengths, plan_rows, plan_slices, plan_spans, searchsorted
from .reduce import bincount, reduce, softmax
from .remap import gather, remap
from .scan import scan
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
