"""What is measured: each operation's inputs, our call, and the answer it must give."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

import ragged

from .workloads import VOCABULARY, workload

OPERATIONS = (
    "reverse", "concat", "shift_left", "last_valid", "to_padded", "from_padded",
    "take", "sum", "cumsum", "softmax", "sort",
)  # fmt: skip

# Data, and offsets if it is ragged.
Answer = tuple[np.ndarray, np.ndarray | None]
Idioms = dict[str, list[Callable[[], Any]]]

TABLE = np.random.default_rng(0).standard_normal((1024, 16), dtype=np.float32)  # of embeddings


def offsets_of(lengths: np.ndarray) -> np.ndarray:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=offsets[1:])
    return offsets


def ramps(offsets: np.ndarray) -> np.ndarray:
    """Each item's index in its row."""
    return np.arange(offsets[-1]) - offsets[:-1].repeat(np.diff(offsets))


def middle(x: Any) -> int:
    """The value that half of a workload's items exceed."""
    return VOCABULARY // 2 if x.dtype.kind == "i" else 0


def cut_length(a: Any) -> int:
    """A length for head and tail that shortens many of the rows."""
    return 64 if len(a.data) > 8 * len(a) else 2


class Case:
    """One workload's inputs, as NumPy arrays."""

    def __init__(self, name: str, scale: float = 1.0) -> None:
        self.name, self.scale = name, scale
        self.data, self.offsets = workload(name, scale)
        self.lengths = np.diff(self.offsets)
        self.rows, self.longest = len(self.lengths), int(self.lengths.max())
        self.loops = name != "events"  # whether a Python loop over the rows could ever win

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
    def with_sevens(self) -> np.ndarray:
        """The input of searches. Half of the rows have a 7, at a random position."""
        rng, data = np.random.default_rng(2), self.data.copy()
        rows = np.flatnonzero((self.lengths > 0) & (rng.random(self.rows) < 0.5))
        data[self.offsets[rows] + rng.integers(0, self.lengths[rows])] = 7
        return data

    @cached_property
    def is_seven(self) -> np.ndarray:
        """The input of any."""
        return self.with_sevens == 7

    @cached_property
    def not_seven(self) -> np.ndarray:
        """The input of all."""
        return self.with_sevens != 7

    @cached_property
    def runs(self) -> np.ndarray:
        """Zeros and ones, whose runs are two items long on average."""
        return (self.data > middle(self.data)).astype(self.data.dtype)

    @cached_property
    def factors(self) -> np.ndarray:
        """The input of products. Its floats are near 1 and its integers odd, so none becomes 0."""
        return self.data | 1 if self.data.dtype.kind == "i" else 1 + self.data / 4096

    @cached_property
    def shuffle(self) -> np.ndarray:
        return np.random.default_rng(1).permutation(self.rows)

    @cached_property
    def given(self) -> SimpleNamespace:
        """The peers' copies of the arguments that `operations` makes before it times a call."""
        data, positions = self.data, ramps(self.offsets)
        row_ids, integers = np.arange(self.rows).repeat(self.lengths), data.dtype.kind == "i"
        holes = (positions % 8 == 3).reshape(-1, *(1,) * (data.ndim - 1))
        rows = ragged.RaggedArray(data, self.offsets)
        return SimpleNamespace(
            high=data > middle(data),
            positions=positions,
            index=positions * 7 % self.lengths.repeat(self.lengths),
            cut=cut_length(rows),
            sought=data + (data > middle(data)),
            row_ids=row_ids,
            middles=self.lengths // 2,
            holed=np.where(holes, -1 if integers else np.nan, data),
            heads=(data[positions < 4], offsets_of(self.lengths.clip(max=4))),
            sorted=rows.sort().data if data.ndim == 1 else None,
            codes=data % 8 if integers else None,
            words=data % len(TABLE) if integers else None,
            keys=data[positions < 16] if integers else None,
        )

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
        return lambda: a.take(shuffle[:])  # a new key, or its plan would be remembered
    if operation in ("sum", "cumsum", "softmax"):
        method = getattr(a, operation)
        return lambda: method(axis=1)
    return getattr(a, operation)


def our_answer(result: Any) -> Answer:
    if isinstance(result, ragged.RaggedArray):
        return result.to_host().data, result.lod[0]
    return ragged.to_device(result, "cpu"), None


def necessary_bytes(operation: str, case: Case, data: np.ndarray, offsets: Any) -> int:
    """Every input read once and every output written once."""
    read = data.nbytes if operation == "last_valid" else case.data.nbytes
    read = (read + case.offsets.nbytes) * (2 if operation == "concat" else 1)
    new_offsets = offsets.nbytes if operation in ("concat", "take", "from_padded") else 0
    return read + data.nbytes + new_offsets + (case.shuffle.nbytes if operation == "take" else 0)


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


def disagreement(operation: str, got: Answer, wanted: Answer, most: int = 0) -> str | None:
    """Why `got` is not the right answer, or None if it is.

    With `most`, only about so many evenly spaced values are compared.
    """
    if got[0].size != wanted[0].size:
        return f"{got[0].size} values in place of {wanted[0].size}"
    if wanted[1] is not None and not np.array_equal(got[1], wanted[1]):
        return "other offsets"
    step = (got[0].size // most) | 1 if most else 1
    ours, right = got[0].reshape(-1)[::step], wanted[0].reshape(-1)[::step]
    if operation == "softmax":
        same = np.allclose(ours, right, rtol=5e-3, atol=1e-12)
    elif ours.dtype.kind == "f" and (operation in ("sum", "cumsum") or operation not in OPERATIONS):
        # Loose enough for a peer that adds millions of float32 one by one.
        greatest = np.abs(right[np.isfinite(right)]).max(initial=0)
        same = np.allclose(ours, right, rtol=1e-3, atol=2e-4 * greatest, equal_nan=True)
    else:
        same = np.array_equal(ours, right)
    return None if same else "other values"
