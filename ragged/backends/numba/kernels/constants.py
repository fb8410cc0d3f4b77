"""Constants and helpers that the kernels share with their launchers. Numba is not imported here."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....basics.dtypes import FLOAT64, DType

VECTOR = 32  # bytes in a SIMD vector
LINE = 64  # bytes in a cache line
LANES = 8  # the fewest lanes that a vector has by default

SHORT = 8  # rows up to this long take a fixed number of steps, to avoid mispredicted branches
STREAM_FROM = 1 << 14  # bytes; shorter copies avoid non-temporal stores, whose fence is slow
SCRATCH_SLACK = 32  # extra scratch elements, so that whole vectors can be read and written
FLAG_BLOCK_WORDS = 1 << 10  # words of 64 flags that are counted together
SEARCH_COST = 64  # a binary search takes about as long as copying this many bytes
PART_FIELDS = 5  # int64s that describe one part of `interleave`
RADIX_BITS = 11  # bits in a radix sort's digit; shorter rows use 8, which needs fewer counters
NARROW_ROLLING = 32  # rolling windows up to this many items are quickest to compute directly
SPREAD_BATCH = 2048  # ids that a thread looks through, before it adds those that are its own
SPREAD_CHUNK = 64  # float32 additions to one table entry, before they move into a float64 total
LONGEST_RANK_SORTED = 32  # rows up to this long are sorted by counting each item's rank


def lanes_for(block: int) -> int:
    """Round `block` up to a power of two, because LLVM splits other vector sizes into scalars."""
    return 1 << (block - 1).bit_length()


def identity_of(op: str, dtype: DType) -> Any:
    """Return the value that the reduction `op` starts from, in the type of its accumulator.

    Floats are summed in float64, which is more accurate than summing float32 pairwise.
    """
    if op in ("sum", "prod"):
        return (FLOAT64 if op == "sum" and dtype.kind == "f" else dtype).type(op == "prod")
    if dtype.kind == "b":
        return np.uint8(op in ("min", "all"))
    if dtype.kind == "f":
        return dtype.type({"min": np.inf, "max": -np.inf}.get(op, np.nan))
    return dtype.type(np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min)
