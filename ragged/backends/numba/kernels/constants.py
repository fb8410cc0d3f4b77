"""What the kernels and the code that launches them must agree on. This does not import Numba."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....basics.dtypes import FLOAT64, DType

VECTOR = 32  # bytes in a SIMD vector
LINE = 64  # bytes in a cache line
LANES = 8  # the fewest lanes that a vector has by default

SHORT = 8  # rows up to this long take a fixed number of steps, and so no mispredicted branch
STREAM_FROM = 1 << 14  # bytes; a shorter copy does not repay the fence after non-temporal stores
SCRATCH_SLACK = 32  # extra scratch elements, so that whole vectors can be read and written
FLAG_BLOCK_WORDS = 1 << 10  # words of 64 flags that are counted together
SEARCH_COST = 64  # a binary search takes about as long as copying this many bytes
PART_FIELDS = 5  # int64s that describe one part of `interleave`
RADIX_BITS = 11  # in a digit of the radix sort; it uses 8 on rows too short to repay the counters
NARROW_ROLLING = 32  # up to this many items, adding all of a window is quickest
LONGEST_RANK_SORTED = 16  # rows up to this long are sorted by counting each item's rank


def lanes_for(block: int) -> int:
    """The power of two that holds `block` lanes. LLVM makes scalars of other vector sizes."""
    return 1 << (block - 1).bit_length()


def identity_of(op: str, dtype: DType) -> Any:
    """The value that a fold starts from, in the type of its accumulator.

    Floats are summed in float64, which is more accurate than summing float32 pairwise.
    """
    if op in ("sum", "prod"):
        return (FLOAT64 if op == "sum" and dtype.kind == "f" else dtype).type(op == "prod")
    if dtype.kind == "b":
        return np.uint8(op in ("min", "all"))
    if dtype.kind == "f":
        return dtype.type({"min": np.inf, "max": -np.inf}.get(op, np.nan))
    return dtype.type(np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min)
