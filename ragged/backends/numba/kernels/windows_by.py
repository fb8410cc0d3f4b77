"""Kernels for rolling windows that are measured along sorted keys, and so vary in size.

Both take time linear in the items, whatever the windows' sizes. ``kernels/__init__.py`` describes
the arguments that all kernels share.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ....basics.dtypes import FLOAT64, INT64, NAT, DType
from .constants import identity_of
from .decorators import Compiled, inlined
from .folds import STEPS
from .simd.arithmetic import add, bits, choose, greater, higher, less, subtract, unequal
from .simd.memory import items_at, load, on_stack, store
from .simd.vectors import converted, ramp, read, repeated, write

_BLOCK = 16  # items whose windows are measured together, one in each lane


@inlined
def _excludes_float(owns: Any, distance: float, key: float) -> Any:
    """Flag each of the vector `owns` whose window starts after `key`."""
    is_near = less(subtract(owns, distance), key)
    return greater(choose(is_near, repeated(key, _BLOCK), owns), key)


@inlined
def _excludes_integer(owns: Any, distance: int, key: int) -> Any:
    """As `_excludes_float`. `distance` has the bits of a uint64, and vector arithmetic wraps."""
    return greater(subtract(higher(owns, distance ^ NAT), distance), key)


def measure(dtype: DType) -> Compiled:
    """Compute the composite `window_sizes`, for int64 or float64 keys.

    `reach` is the address of the distance. An integer key below `least` is NaT. Each key that
    leaves the windows is compared with a whole block of them at once, so that only one branch is
    mispredicted for each block.
    """
    has_floats, greatest = dtype == FLOAT64, identity_of("min", dtype)
    excludes: Any = _excludes_float if has_floats else _excludes_integer

    def count_back(
        out: int, data: int, offsets: int, reach: int, least: int, first: int, last: int
    ) -> None:
        keys, distance = items_at(data, dtype), items_at(reach, dtype)[0]
        smallest, rest = -np.inf if has_floats else least, repeated(greatest, _BLOCK)
        lanes = converted(ramp(rest), 0)
        for row in range(first, last):
            start, stop = load(offsets, row), load(offsets, row + 1)
            low = start
            for at in range(start, stop, _BLOCK):
                count = min(_BLOCK, stop - at)
                owns, nexts = read(keys, at, count, rest), read(keys, at + 1, stop - at - 1, rest)
                faults = bits(greater(owns, nexts)) | bits(unequal(owns, owns))
                if faults or keys[at] < smallest:
                    for i in range(start, stop):
                        store(out, i, keys[i] >= (keys[i - 1] if i > start else smallest))
                    break
                sizes = add(lanes, at + 1 - low)
                while True:  # this stops within the block, because no window excludes its own key
                    excluded = excludes(owns, distance, keys[low])
                    if not (bits(excluded) >> (count - 1)) & 1:
                        break
                    sizes, low = choose(excluded, subtract(sizes, 1), sizes), low + 1
                write(items_at(out, INT64), at, count, sizes)

    return count_back


def reduce(op: str, source: DType, dtype: DType, scalars: bool) -> Compiled:
    """Reduce the window of ``sizes[i]`` items that ends at each item ``i`` from `first` to `last`.

    A window is cut in two at `middle`. The reductions of the older part's suffixes are stored, and
    the newer part has a running total. When a window starts after `middle`, the cut moves up to its
    last item and the suffixes are computed afresh. So each item is read at most twice, and nothing
    is ever subtracted.

    `first` must start a row. `scratch` has room for one item more than the longest window.
    `scalars` means that `width` is 1, and `average` divides each sum by its window's size. Floats
    are summed in float64 and rounded once.
    """
    combine, neutral = STEPS[op], identity_of(op, dtype)
    working, may_average = neutral.dtype, op == "sum" and dtype.kind == "f"

    def roll(
        out: int, data: int, sizes: int, average: int, width: int, scratch: int,
        first: int, last: int,
    ) -> None:  # fmt: skip
        width, totals = (
            (1, on_stack(neutral, 1)) if scalars else (width, items_at(scratch, working))
        )
        # Entry n of `suffixes` is the reduction of the n items before `middle`.
        suffixes = items_at(scratch + width * 8, working)
        to, items, middle = items_at(out, dtype), items_at(data, source), first - 1
        for i in range(first, last):
            size = load(sizes, i)
            low = i + 1 - size
            if low > middle:
                middle = i
                for k in range(width):
                    totals[k] = suffixes[k] = neutral
                for n in range(1, size):
                    for k in range(width):
                        totals[k] = total = combine(totals[k], items[(i - n) * width + k])
                        suffixes[n * width + k] = total
                for k in range(width):
                    totals[k] = neutral
            for k in range(width):
                totals[k] = total = combine(totals[k], items[i * width + k])
                total = combine(suffixes[(middle - low) * width + k], total)
                if may_average and average:
                    to[i * width + k] = total / size
                else:
                    to[i * width + k] = total

    return roll
