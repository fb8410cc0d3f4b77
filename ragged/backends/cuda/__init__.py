"""The CUDA back end. Importing it does not import PyCUDA; the first device array does."""

from . import array  # noqa: F401 (first: the other modules need its class)
from .copy import gather, interleave, remap
from .dense import arange, assign
from .plan import extremes, nonzero, plan_lengths, plan_rows, plan_slices, plan_spans, searchsorted
from .runtime import release_memory

__all__ = [
    "arange",
    "assign",
    "extremes",
    "gather",
    "interleave",
    "nonzero",
    "plan_lengths",
    "plan_rows",
    "plan_slices",
    "plan_spans",
    "release_memory",
    "remap",
    "searchsorted",
]
