"""The Numba back end, which runs compiled kernels on threads where they beat NumPy.

``kernels`` holds the kernels' source. The other modules hold a *binder* for each primitive. A
binder takes a `Call` and the primitive's options, and requests every kernel that it may need. It
returns a *launcher*, the function that runs those kernels, or None if NumPy is the better choice.

Binders do not import Numba, so a process never imports it if all its kernels are in the disk cache.
"""

from __future__ import annotations

from typing import Any

from ..binding import Launcher, Signature
from . import (
    bags,
    find_first,
    flags,
    hashing,
    histogram,
    indices,
    interleave,
    numbering,
    packing,
    padding,
    plan,
    python_lists,
    ranks,
    reduce,
    scan,
    series,
    softmax,
    sort,
    windows_by,
    within_rows,
)
from .call import Call
from .compile_process import compile_in_child
from .kernel import Kernel, any_loaded

__all__ = ["any_loaded", "bind", "compile_in_child"]

_BINDERS: dict[str, Any] = {
    binder.__name__: binder
    for binder in (
        bags.bag_dot, bags.bag_spread, bags.bag_sum, bags.softmax_gradient,
        find_first.bag_argmax, find_first.find,
        flags.compress, flags.nonzero, flags.plan_flags, flags.run_starts, flags.where,
        hashing.isin, hashing.rank_text,
        histogram.bincount, histogram.histograms, histogram.sum_across,
        indices.ends_in_order, indices.extremes, indices.gather, indices.scatter,
        indices.is_permutation, indices.search_rows, indices.searchsorted,
        interleave.interleave,
        numbering.locate, numbering.number, numbering.pick,
        packing.copy_spans, packing.spread, packing.unpad,
        padding.end_items, padding.mask, padding.pad, padding.realign,
        plan.plan_lengths, plan.plan_rows, plan.plan_slices,
        python_lists.read_ints,
        ranks.interpolate, ranks.ranked, ranks.top,
        reduce.reduce, scan.scan, softmax.softmax, sort.sort,
        series.fill_gaps, series.rolling,
        windows_by.reduce_windows, windows_by.window_sizes,
        within_rows.reverse, within_rows.shift, within_rows.windows,
    )
}  # fmt: skip


def bind(signature: Signature, large: bool) -> tuple[Launcher | None, list[Kernel]]:
    """Return a launcher for `signature`, and a list of its kernels that are not loaded yet.

    The launcher is None if the NumPy back end should handle the call.
    """
    binder = _BINDERS.get(signature.primitive)
    if binder is None or not signature.item_bytes:
        return None, []
    call = Call(signature.dtype, signature.item_shape, large, [])
    return binder(call, *signature.options), call.missing
