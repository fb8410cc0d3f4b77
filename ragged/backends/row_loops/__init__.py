"""The two loops behind ``ragged.map_rows``, which call a user's function on each row.

``numba_loop.py`` compiles the loop and runs it on threads, and ``python_loop.py`` is the fallback.
Each has a function ``run(function, arguments, rows)``, which takes a `Column` for each argument and
returns a `Column`, or a tuple of them if `function` returns a tuple.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

RESULT_KINDS = "biufcmM"  # the dtype kinds that a function may return


class Column(NamedTuple):
    """One value for each row: ragged with `offsets`, and otherwise dense.

    An argument whose `data` is not an array is a scalar, which every row receives.
    """

    data: Any
    offsets: np.ndarray | None = None
