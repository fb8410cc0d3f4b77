"""Numbering items, and choosing some of them, in NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...basics.dtypes import INT64
from ...basics.layouts import Packed, Spans
from .dense import gather
from .packing import copy_spans
from .runs import opaque
from .sort import sort


def number(rows: Packed[np.ndarray], starts: np.ndarray | int, stride: int) -> np.ndarray:
    offsets = rows.offsets
    firsts = np.arange(len(offsets) - 1) * starts if isinstance(starts, int) else starts
    out = (firsts - offsets[:-1] * stride).repeat(offsets[1:] - offsets[:-1])
    if stride:
        out += np.arange(rows.total) if stride == 1 else np.arange(rows.total) * stride
    return out


def locate(offsets: np.ndarray, picks: np.ndarray, rows: np.ndarray) -> np.ndarray:
    starts, stops = (x.repeat(rows[1:] - rows[:-1]) for x in (offsets[:-1], offsets[1:]))
    flat = picks + np.where(picks < 0, stops, starts)
    flat[(flat < starts) | (flat >= stops)] = -1
    return flat


def pick(
    data: np.ndarray, offsets: np.ndarray, picks: np.ndarray, rows: np.ndarray | None,
    fill: np.ndarray | None,
) -> Any:  # fmt: skip
    if rows is not None or not data.size:
        return NotImplemented
    starts, stops = offsets[:-1], offsets[1:]
    flat = picks + np.where(picks < 0, stops, starts)
    out, outside = gather(data, flat), (flat < starts) | (flat >= stops)
    if fill is None:
        return None if np.count_nonzero(outside) else out
    opaque(out)[outside] = opaque(fill)
    return out


def compress(data: np.ndarray, flags: np.ndarray, count: int) -> np.ndarray:
    return gather(data, flags.nonzero()[0], True)


def top(
    data: np.ndarray, offsets: np.ndarray, longest: int, kept: Packed[np.ndarray], most: int,
    descending: bool,
) -> np.ndarray:  # fmt: skip
    return copy_spans(sort(data, offsets, longest, descending, True), Spans(offsets[:-1]), kept)


def ranked(data: np.ndarray, offsets: np.ndarray, longest: int, q: float) -> np.ndarray:
    starts, last = offsets[:-1, None], np.maximum(offsets[1:] - offsets[:-1] - 1, 0)
    below = (last * q).astype(INT64)
    places = starts + np.stack([below, np.minimum(below + 1, last), last], 1)
    return sort(data, offsets, longest, False, False).take(places, mode="clip")
