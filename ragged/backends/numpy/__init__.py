"""The vectorised NumPy back end, which implements every primitive.

The functions of the same names in ``ragged/primitives`` document the contracts. Python loops run
only over blocks of data, which keeps temporary arrays small.
"""

from .bags import bag_argmax, bag_dot, bag_spread, bag_sum, softmax_gradient
from .dense import all_equal, arange, bincount, full, gather, isin, join, scatter
from .elementwise import where
from .interleave import interleave
from .packing import copy_spans, spread, unpad
from .padding import end_items, end_steps, mask, pad, realign
from .plan import extremes, nonzero, plan_lengths, plan_rows, plan_slices, plan_spans, searchsorted
from .python_lists import read_ints
from .reduce import reduce, softmax
from .scan import scan
from .selecting import compress, locate, number, pick, ranked, top
from .sort import rank_text, search_rows, sort
from .within_rows import reverse, shift, windows

__all__ = [
    "all_equal",
    "arange",
    "bag_argmax",
    "bag_dot",
    "bag_spread",
    "bag_sum",
    "bincount",
    "compress",
    "copy_spans",
    "end_items",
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
    "pick",
    "plan_lengths",
    "plan_rows",
    "plan_slices",
    "plan_spans",
    "rank_text",
    "ranked",
    "read_ints",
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
    "top",
    "unpad",
    "where",
    "windows",
]
