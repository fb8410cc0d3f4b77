"""The kernel that summarises pieces of a long row, so that threads can share a discounted scan.

The scan computes ``y = x + discount * previous_y``. From the summaries, the launcher works out each
piece's *carry*, which is the value that the scan has on entering the piece. ``kernels/__init__.py``
describes the arguments that kernels share.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ....basics.dtypes import FLOAT64, DType
from .constants import SHORT
from .decorators import Compiled
from .simd.memory import items_at, load


def total_and_decay(source: DType, sign: int, factor: Any, scalars: bool) -> Compiled:
    """Summarise each run as a total and a decay: it turns a carry into ``total + decay * carry``.

    For each run, `out` gets `width` totals and then `width` decays, as float64. `sign` is 1 to scan
    forwards and -1 to scan backwards. `factors` holds a discount of dtype `factor` for each scalar
    or, if `factor` is None, a single float64. `scalars` means that `width` is 1.
    """
    varying, factor = factor is not None, factor or FLOAT64

    def sum_up(
        out: int, data: int, starts: int, stops: int, longest: int, first: int, last: int,
        factors: int, width: int,
    ) -> None:  # fmt: skip
        items, discounts = items_at(data, source), items_at(factors, factor)
        width, discount = 1 if scalars else width, np.float64(discounts[0])
        for i in range(first, last):
            pair, left = items_at(out + 16 * i * width, FLOAT64), load(stops, i) - load(starts, i)
            at = (load(starts, i) if sign > 0 else load(stops, i) - 1) * width
            for k in range(width):
                pair[k], pair[width + k] = 0.0, 1.0
            # Each group of items is summarised separately, so the CPU can overlap the groups.
            while left:
                count = SHORT if left >= SHORT else 1
                for k in range(width):
                    total, decay = 0.0, 1.0
                    for t in range(SHORT):
                        if t < count:
                            place = at + sign * t * width + k
                            own = np.float64(discounts[place]) if varying else discount
                            total, decay = items[place] + own * total, own * decay
                    pair[k], decay = total + decay * pair[k], decay * pair[width + k]
                    pair[width + k] = decay * (abs(decay) > 1e-300)  # subnormals are slow
                at, left = at + sign * count * width, left - count

    return sum_up
