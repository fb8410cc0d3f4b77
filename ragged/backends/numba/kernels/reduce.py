"""The kernel that completes a reduction by giving empty rows their fill value.

``kernels/__init__.py`` describes the arguments that kernels share.
"""

from __future__ import annotations

from .decorators import Compiled
from .runs import copy_item
from .simd.memory import branchless_if, load


def fill_empty_rows(word_bytes: int) -> Compiled:
    """Copy `fill` to ``out[row]`` for each empty row.

    `word_bytes` is the item size if that is 1, 2, 4 or 8 bytes, and otherwise 0. For those sizes,
    the kernel copies each non-empty row's result onto itself, which avoids a branch.
    """

    def mend(out: int, offsets: int, fill: int, item: int, first: int, last: int) -> None:
        for row in range(first, last):
            to, is_empty = out + row * item, load(offsets, row) == load(offsets, row + 1)
            if word_bytes or is_empty:
                copy_item(to, branchless_if(is_empty, fill, to), item, word_bytes)

    return mend
