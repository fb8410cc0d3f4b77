"""What is measured: each operation's inputs, our call, and the answer it must give."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

import ragged

from .workloads import workload

OPERATIONS = (
    "reverse", "concat", "shift_left", "last_valid", "to_padded", "from_padded",
    "take", "sum", "cumsum", "softmax", "sort",
)  # fmt: skip

# Data, and offsets if it is ragged.
Answer = tuple[np.ndarray, np.ndarray | None]
Idioms = dict[str, list[Callable[[], Any]]]


class Case:
    """One workload's inputs, as NumPy arrays."""

    def __init__(self, name: str, scale: float = 1.0) -> None:
        self.name, self.scale = name, scale
        self.data, self.offsets = workload(name, scale)
        self.lengths = np.diff(self.offsets)
        self.rows, self.longest = len(self.lengths), int(self.lengths.max())

    def has(self, operation: str) -> bool:
        if "padded" in operation or operation == "reverse_sequence":
            return self.name != "skewed"  # terabytes
        return self.data.ndim == 1 or operation != "sort"

    @cached_property
    def other(self) -> Answer:
        """The second operand of concat: as many rows, of other lengths."""
        return self.data[::-1].copy(), self.offsets[-1] - self.offsets[::-1]

    @cached_property
    def floats(self) -> np.ndarray:
        """The input of softmax."""
        return self.data if self.data.dtype == np.float32 else (self.data / 5000).astype(np.float32)

    @cached_property
    def shuffle(self) -> np.ndarray:
        return np.random.default_rng(1).permutation(self.rows)

    @cached_property
    def mask(self) -> np.ndarray:
        return np.arange(self.longest) < self.lengths[:, None]

    @cached_property
    def padded(self) -> np.ndarray:
        padded = np.zeros((self.rows, self.longest, *self.data.shape[1:]), self.data.dtype)
        padded[self.mask] = self.data
        return padded


def our_call(operation: str, case: Case, device: str = "cpu") -> Callable[[], Any]:
    """The call to time, with its inputs already in place."""

    def place(x: np.ndarray) -> Any:
        return ragged.to_device(x, device)

    a = ragged.RaggedArray(
        place(case.floats if operation == "softmax" else case.data), case.offsets
    )
    if operation == "concat":
        b = ragged.RaggedArray(place(case.other[0]), case.other[1])
        return lambda: a.concat(b)
    if operation == "from_padded":
        padded, lengths = place(case.padded), place(case.lengths)
        return lambda: ragged.RaggedArray.from_padded(padded, lengths)
    if operation == "take":
        shuffle = place(case.shuffle)
        return lambda: a.take(shuffle)
    if operation in ("sum", "cumsum", "softmax"):
        method = getattr(a, operation)
        return lambda: method(axis=1)
    return getattr(a, operation)


def our_answer(result: Any) -> Answer:
    if isinstance(result, ragged.RaggedArray):
        return result.to_host().data, result.lod[0]
    return ragged.to_device(result, "cpu"), None


def expected(operation: str, case: Case) -> Answer:
    """The right answer, worked out in plain NumPy and in 64 bits."""
    data, offsets, lengths = case.data, case.offsets, case.lengths
    row = np.repeat(np.arange(case.rows), lengths)
    start, stop, index = offsets[row], offsets[row + 1], np.arange(len(data))
    column = (-1,) + (1,) * (data.ndim - 1)
    if operation == "reverse":
        return data[start + stop - 1 - index], offsets
    if operation == "concat":
        other, other_offsets = case.other
        rows = np.concatenate([row, np.repeat(np.arange(case.rows), np.diff(other_offsets))])
        return np.concatenate([data, other])[rows.argsort(kind="stable")], offsets + other_offsets
    if operation == "shift_left":
        return np.where((index + 1 < stop).reshape(column), np.roll(data, -1, 0), 0), offsets
    if operation == "last_valid":
        return np.where((lengths > 0).reshape(column), data[offsets[1:] - 1], 0), None
    if operation == "to_padded":
        return case.padded, None
    if operation == "from_padded":
        return data, offsets
    if operation == "take":
        order = case.shuffle.argsort()[row].argsort(kind="stable")
        return data[order], np.concatenate([[0], lengths[case.shuffle].cumsum()])
    if operation == "sort":
        return data[np.lexsort((data, row))], offsets
    values = np.exp(case.floats, dtype=float) if operation == "softmax" else data.astype(float)
    totals = np.zeros((case.rows, *data.shape[1:]))
    totals[lengths > 0] = np.add.reduceat(values, offsets[:-1][lengths > 0])
    if operation == "sum":
        return totals, None
    if operation == "softmax":
        return values / totals[row], offsets
    running = values.cumsum(0)
    return running - (running - values)[start], offsets


def disagreement(operation: str, got: Answer, wanted: Answer) -> str | None:
    """Why `got` is not the right answer, or None if it is."""
    if got[0].size != wanted[0].size:
        return f"{got[0].size} values in place of {wanted[0].size}"
    if wanted[1] is not None and not np.array_equal(got[1], wanted[1]):
        return "other offsets"
    ours, right = got[0].reshape(-1), wanted[0].reshape(-1)
    if operation == "softmax":
        same = np.allclose(ours, right, rtol=5e-3, atol=1e-12)
    elif operation in ("sum", "cumsum") and ours.dtype.kind == "f":
        # Loose enough for a peer that adds millions of float32 one by one.
        same = np.allclose(ours, right, rtol=1e-3, atol=2e-4 * np.abs(right).max())
    else:
        same = np.array_equal(ours, right)
    return None if same else "other values"
