"""The commonest operations as a user would write them with ``ragged.map_rows``.

Padding and ``take`` are left out, since they are not functions of one row.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import ragged

from .cases import Case


def _reverse(row):
    return row[::-1]


def _concat(row, other):
    return np.concatenate((row, other))


def _shift_left(row):
    shifted = np.zeros_like(row)
    for i in range(1, len(row)):
        shifted[i - 1] = row[i]
    return shifted


def _last_valid(row):
    return row[-1] if len(row) else row.dtype.type(0)


def _sum(row):
    return row.sum()


def _cumsum(row):
    return row.cumsum()


def _softmax(row):
    powers = np.exp(row - (row.max() if len(row) else row.dtype.type(0)))
    powers /= powers.sum()
    return powers


def _sort(row):
    return np.sort(row)


def calls(case: Case) -> dict[str, Callable[[], Any]]:
    """The calls for a workload of scalar items. Wide items would need other functions."""
    if case.data.ndim > 1:
        return {}
    a, floats = (ragged.RaggedArray(x, case.offsets) for x in (case.data, case.floats))
    arguments = {
        "reverse": (_reverse, a),
        "concat": (_concat, a, ragged.RaggedArray(*case.other)),
        "shift_left": (_shift_left, a),
        "last_valid": (_last_valid, a),
        "sum": (_sum, a),
        "cumsum": (_cumsum, a),
        "softmax": (_softmax, floats),
        "sort": (_sort, a),
    }
    return {name: partial(ragged.map_rows, *each) for name, each in arguments.items()}
