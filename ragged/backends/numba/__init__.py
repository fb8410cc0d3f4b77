"""The threaded Numba back end: NumPy's primitives, replaced where that pays."""

from ..numpy import extremes, nonzero, plan_spans, searchsorted
from .interleave import interleave
from .plan import plan_lengths, plan_rows, plan_slices
from .remap import gather, remap

__all__ = [
    "extremes",
    "gather",
    "interleave",
    "nonzero",
    "plan_lengths",
    "plan_rows",
    "plan_slices",
    "plan_spans",
    "remap",
    "searchsorted",
]
