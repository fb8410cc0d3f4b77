"""The primitives: pure functions on plain buffers, which allocate and return their result.

A *buffer* is a contiguous dense array, and all the buffers of a call are on one device. A *fill* is
a host array of the data's dtype that broadcasts to one item. Callers validate the arguments; the
primitives do not.

Each primitive's docstring is its contract. Its body only calls `launcher`, which chooses the back
end from the main input, the number of elements and the options that select a kernel. `reference`
defines each primitive in plain Python, and a test compares every back end with that.
"""

from .bags import bag_argmax, bag_dot, bag_spread, bag_sum
from .composites import (
    end_items,
    ends_in_order,
    fill_gaps,
    find,
    histograms,
    interpolate,
    pick,
    plan_flags,
    rolling,
    run_starts,
    sum_across,
)
from .computing import (
    all_equal,
    bincount,
    isin,
    reduce,
    scan,
    search_rows,
    softmax,
    softmax_gradient,
    sort,
)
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
from .creating import arange, full, read_ints
from .devices import (
    CPU,
    Buffer,
    adopt,
    cannot_change,
    device_name,
    is_buffer,
    require_room,
    to_host,
    transfer,
)
from .dispatch import as_scalar, bind, checks_later, size_class, thread
from .elementwise import apply, bind_elementwise, cast
from .planning import (
    extremes,
    nonzero,
    plan_lengths,
    plan_rows,
    plan_slices,
    plan_spans,
    searchsorted,
)
from .selecting import compress, locate, number, ranked, top

__all__ = [
    "CPU",
    "Buffer",
    "adopt",
    "all_equal",
    "apply",
    "arange",
    "as_scalar",
    "bag_argmax",
    "bag_dot",
    "bag_spread",
    "bag_sum",
    "bincount",
    "bind",
    "bind_elementwise",
    "cannot_change",
    "cast",
    "checks_later",
    "compress",
    "copy_spans",
    "device_name",
    "end_items",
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
    "is_buffer",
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
    "read_ints",
    "realign",
    "reduce",
    "require_room",
    "reverse",
    "rolling",
    "run_starts",
    "scan",
    "scatter",
    "search_rows",
    "searchsorted",
    "shift",
    "size_class",
    "softmax",
    "softmax_gradient",
    "sort",
    "spread",
    "sum_across",
    "thread",
    "to_host",
    "top",
    "transfer",
    "unpad",
    "windows",
]
