"""The vectorised NumPy back end. It is complete, and never loops over rows in Python."""

from .interleave import interleave
from .plan import extremes, nonzero, plan_lengths, plan_rows, plan_slices, plan_spans, searchsorted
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
