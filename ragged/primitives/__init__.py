"""The primitives: pure functions on plain buffers, which allocate and return their result.

Arguments are checked before they get here. The buffers of a call are contiguous and in one place;
a *fill* is a host array of the data's dtype that broadcasts to an item. `reference` defines each
primitive in plain Python, and a test holds every back end to that.
"""

from .bags import bag_argmax, bag_dot, bag_spread, bag_sum
from .computing import all_equal, bincount, isin, reduce, scan, softmax, softmax_gradient, sort
from .copying import (
    copy_spans,
    end_steps,
    gather,
    interleave,
    join,
    mask,
    pad,
    realign,
    reverse,
    scatter,
    shift,
    spread,
    unpad,
    windows,
)
from .creating import arange, full
from .place import (
    CPU,
    Buffer,
    adopt,
    as_scalar,
    checks_later,
    device_name,
    is_buffer,
    require_room,
    to_host,
    transfer,
)
from .planning import (
    extremes,
    nonzero,
    plan_lengths,
    plan_rows,
    plan_slices,
    plan_spans,
    searchsorted,
)

__all__ = [
    "CPU",
    "Buffer",
    "adopt",
    "all_equal",
    "arange",
    "as_scalar",
    "bag_argmax",
    "bag_dot",
    "bag_spread",
    "bag_sum",
    "bincount",
    "checks_later",
    "copy_spans",
    "device_name",
    "end_steps",
    "extremes",
    "full",
    "gather",
    "interleave",
    "is_buffer",
    "isin",
    "join",
    "mask",
    "nonzero",
    "pad",
    "plan_lengths",
    "plan_rows",
    "plan_slices",
    "plan_spans",
    "realign",
    "reduce",
    "require_room",
    "reverse",
    "scan",
    "scatter",
    "searchsorted",
    "shift",
    "softmax",
    "softmax_gradient",
    "sort",
    "spread",
    "to_host",
    "transfer",
    "unpad",
    "windows",
]
