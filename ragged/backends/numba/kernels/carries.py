"""What a scan carries into each piece of a long row, so that threads can share the row."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....basics.dtypes import FLOAT64, DType
from .constants import SHORT
from .decorators import Compiled
from .simd.memory import items_at, load


def total_and_decay(source: DType, sign: int, factor: Any, scalars: bool) -> Compiled:
    """A run as a total and a decay: it turns what comes in into ``total + decay * that``."""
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
            while left:  # each few items are worked out apart, and need not wait for the last few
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
