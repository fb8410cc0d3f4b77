"""The launcher for `interleave`: row ``r`` of the result joins row ``r`` of every part."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...basics.dtypes import (
    INT64,
)
from ...basics.layouts import (
    Grid,
    Packed,
    Part,
)
from .. import numpy as numpy_backend
from ..binding import Launcher
from .call import Call
from .kernels.constants import (
    PART_FIELDS,
)
from .schedule import (
    write_shares,
)


def interleave(call: Call, is_pair: bool) -> Launcher:
    """Bind `interleave`. `is_pair` means that there are exactly two parts.

    The kernel for a pair takes both layouts as arguments, which stay in registers. The kernel for
    more parts reads their layouts from a table.
    """
    item, shape, allocate = call.item_bytes, call.item_shape, call.empty
    write = call.kernel("interleave.join_two" if is_pair else "interleave.join_many")
    describe = None if is_pair else call.kernel("interleave.describe_part")

    def launch(parts: Sequence[Part[np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
        fields: list[tuple[Any, ...]] = []  # data, their size, offsets, width and pitch
        total = 0
        for data, layout in parts:
            if isinstance(layout, Packed):
                rows, total = len(layout.offsets) - 1, total + layout.total
                fields.append((data, data.nbytes, layout.offsets, 0, 0))
            else:
                rows, width = layout[:2]
                total += rows * width
                fields.append(
                    (data, data.nbytes, None, width, width if type(layout) is Grid else 0)
                )
        if not total:
            return numpy_backend.interleave(parts)
        out, offsets = allocate((total, *shape), parts[0][0].dtype), allocate((rows + 1,), INT64)

        def start(row: int) -> int:
            """Return the number of output items before `row`.

            Worker threads keep this closure alive, and with it `parts`. The arrays therefore stay
            valid even if an interrupt unwinds the caller.
            """
            return sum(
                x.offsets.item(row) if isinstance(x, Packed) else row * x.width for _, x in parts
            )

        if describe is None:
            rest = fields[0] + fields[1]
        else:
            rest = (np.empty(PART_FIELDS * len(parts), INT64), len(parts))
            for number, part in enumerate(fields):
                describe(rest[0], number, *part)
        offsets[rows] = total
        write_shares(write, (out, offsets, item, *rest), start, rows, item, total * item)
        return out, offsets

    return launch
