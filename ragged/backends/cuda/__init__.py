"""The CUDA back end. Importing it does not import PyCUDA; the first device array does."""

from . import array  # noqa: F401 (first: the other modules need its class)
from .copy import gather, interleave, remap
from .dense import arange, assign
from .plan import extremes, nonzero, plan_lengths, plan_rows, plan_slices, plan_spans, searchsorted
from .runtime import release_memory
from .segments import reduce, scan, softmax
from .sort import bincount, sort

__all__ = [
    "arange",
    "assign",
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
    "release_memory",
    "remap",
    "scan",
    "searchsorted",
    "softmax",
    "sort",
]
