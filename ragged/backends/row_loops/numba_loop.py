"""Runs the compiled loop of ``map_rows`` on the package's threads.

The rows are divided into *tasks* of a few milliseconds. Python runs between tasks, so it notices
Ctrl-C. Each task collects its array results in buffers of its own, which are joined at the end.
A result often has the lengths of an argument. So the tasks' first buffers are adjacent parts of one
array of that size, and if they all fill exactly, that array is the result and nothing is copied.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from ...basics.dtypes import INT64
from .. import loading_lock, threads
from ..host_memory import empty
from . import Column, messages, python_loop
from .fingerprint import fingerprint
from .numba_compile import Loop, compile_loop
from .numba_scratch import ROW, STATE_SIZE

MOST_LOOPS = 64  # in the cache; the least recently used one is dropped first

# A call's *work* is its number of items, plus `_ROW_WORK` for each row.
_ROW_WORK = 4
_SHARED_FROM, _TASK_SECONDS = 2e-4, 4e-3  # seconds; a shorter call stays on the calling thread
_MOST_TASKS = 4096
_TASKS_AT_FIRST, _WORK_AT_FIRST = 256, 1 << 16  # until the function's speed is known
_MOST_TRIAL_ROWS, _TRIAL_SHARE = 16, 256  # a trial does at most 1/256 of the work
_SLOW_TRIAL = 2e-4  # seconds


@dataclass(slots=True)
class _Cached:
    loop: Loop
    last_used: float
    seconds_per_work: float | None = None  # measured in the last call


_cache: dict[object, _Cached] = {}


def _cached(function: Any, arguments: Sequence[Column]) -> _Cached:
    forms = [
        (type(x), getattr(x, "dtype", None), getattr(x, "ndim", 0), offsets is None)
        for x, offsets in arguments
    ]
    key = fingerprint(function), *forms
    if (found := _cache.get(key)) is None:
        with loading_lock.held():
            if (found := _cache.get(key)) is None:
                found = _cache[key] = _Cached(compile_loop(function, arguments), perf_counter())
                if len(_cache) > MOST_LOOPS:
                    del _cache[min(_cache.items(), key=lambda entry: entry[1].last_used)[0]]
    return found


def run(function: Any, arguments: Sequence[Column], rows: int) -> Any:
    cached = _cached(function, arguments)
    loop, cached.last_used = cached.loop, perf_counter()
    if not rows:
        return _without_rows(loop, function, arguments)
    inputs, levels, work = [], [], _ROW_WORK * rows
    for data, offsets in arguments:
        inputs.append(data)
        if offsets is not None:
            inputs.append(offsets)
            levels.append(offsets)
            work += len(data)
    # For each result, this holds its values if they are scalars, and otherwise its offsets.
    outputs = [
        empty((rows + 1,), INT64) if x.ndim else empty((rows,), x.dtype) for x in loop.results
    ]
    room = _room_for(loop, arguments, rows)
    tasks, speed, first = [], cached.seconds_per_work, 0
    if speed is not None and (first := _trial_rows(levels, rows, work)):
        tasks.append(_Task(0, first))
        tasks[0].run(loop, inputs, outputs, room)
        _raise_first_failure(tasks)
        if tasks[0].seconds > _SLOW_TRIAL + speed * work / _TRIAL_SHARE:
            speed = None  # these arguments take much longer than those of the last call
    if (count := _task_count(speed, work)) == 1:
        tasks.append(_Task(first, rows))
        tasks[-1].run(loop, inputs, outputs, room)
    else:
        edges = [first, *(x for x in _edges(levels, rows, work, count) if x > first)]
        tasks += (shared := [_Task(*ends) for ends in pairwise(edges)])
        _run_tasks(shared, loop, inputs, outputs, room)
    _raise_first_failure(tasks)
    cached.seconds_per_work = sum([task.seconds for task in tasks]) / work
    columns = [
        _joined(tasks, i, outputs[i], room.arrays[i]) if result.ndim else Column(outputs[i])
        for i, result in enumerate(loop.results)
    ]
    return tuple(columns) if loop.returns_tuple else columns[0]


class _Room(NamedTuple):
    """Where the tasks first write their array results."""

    start_of: Callable[[int], int]  # gives the index in `arrays` at which a row's part begins
    arrays: dict[int, np.ndarray]  # for each array result


def _room_for(loop: Loop, arguments: Sequence[Column], rows: int) -> _Room:
    """Make room for as many items as the first ragged argument has.

    If that would take over twice the argument's memory, there is room for one item for each row.
    """
    arrays = {i: result for i, result in enumerate(loop.results) if result.ndim}
    start_of: Callable[[int], int] = int  # with one item for each row, row r begins at index r
    if arrays:
        data, offsets = next((x for x in arguments if x.offsets is not None), arguments[0])
        widest = max([x.dtype.itemsize for x in arrays.values()])
        if offsets is not None and widest * len(data) <= 2 * data.nbytes:
            start_of = offsets.item
    # Wide items have an unknown shape as yet, so they get an array that nothing fits.
    shapes = {i: (start_of(rows),) if x.ndim == 1 else (0,) * x.ndim for i, x in arrays.items()}
    return _Room(start_of, {i: empty(shapes[i], x.dtype) for i, x in arrays.items()})


def _trial_rows(levels: list[np.ndarray], rows: int, work: int) -> int:
    """Return how many rows to run first, to check that the last call's speed still holds."""
    count = min(rows // _TRIAL_SHARE, _MOST_TRIAL_ROWS)
    return count if count and sum([x.item(count) for x in levels]) * _TRIAL_SHARE <= work else 0


def _task_count(seconds_per_work: float | None, work: int) -> int:
    if seconds_per_work is None:
        return min(max(work // _WORK_AT_FIRST, _TASKS_AT_FIRST), _MOST_TASKS)
    if (seconds := seconds_per_work * work) < _SHARED_FROM:
        return 1
    rounds = min(int(seconds / _SHARED_FROM), 4)  # so that a slow thread can leave work to others
    return min(max(int(seconds / _TASK_SECONDS), rounds * threads.get_num_threads()), _MOST_TASKS)


def _edges(levels: list[np.ndarray], rows: int, work: int, count: int) -> list[int]:
    """Return the rows that divide the work into at most `count` parts of about equal size."""
    fractions = np.arange(count + 1) / count
    by_items = [x.searchsorted((fractions * x[-1]).astype(INT64)) for x in levels]
    candidates = np.sort(np.concatenate([(fractions * rows).astype(INT64), *by_items]))
    before = _ROW_WORK * candidates + sum(x[candidates] for x in levels)
    nearest = np.interp(fractions * work, before, np.arange(len(before))).round().astype(INT64)
    return sorted({0, rows, *candidates[nearest].tolist()})


def _run_tasks(tasks: list[_Task], loop: Loop, *buffers: Any) -> None:
    failed_rows: list[int] = []

    def run_task(task: _Task) -> None:
        # The tasks before a failure still run, so that the lowest failing row is always found.
        if not failed_rows or task.first < min(failed_rows):
            task.run(loop, *buffers)
            if task.failure:
                failed_rows.append(task.failure[1])

    if loop.has_own_threads:  # Numba's default thread pool aborts if two threads enter it
        for task in tasks:
            run_task(task)
    else:
        threads.run(run_task, tasks)


class _Task:
    """The rows ``range(first, last)``, and what the function returned or raised for them."""

    __slots__ = ("failure", "first", "item_shapes", "last", "outgrew_room", "pieces", "seconds")

    def __init__(self, first: int, last: int) -> None:
        self.first, self.last, self.seconds, self.outgrew_room = first, last, 0.0, False
        self.failure: tuple[Exception, int] | None = None
        self.item_shapes: list[tuple[int, ...]] | None = None  # of the first row's arrays
        # For each array result: the items of consecutive ranges of rows, as (first, last, items).
        # The offsets that were written for a range count from the start of its items.
        self.pieces: dict[int, list[tuple[int, int, np.ndarray]]] = {}

    def run(self, loop: Loop, inputs: list[Any], outputs: list[Any], room: _Room) -> None:
        state, start = np.empty(STATE_SIZE, INT64), perf_counter()
        state[ROW] = self.first
        try:
            if room.arrays:
                self._collect_arrays(loop, state, inputs, outputs, room)
            else:
                loop.call(self.first, self.last, state, *inputs, *outputs)
        except Exception as error:
            self.failure = error.with_traceback(None), state.item(ROW)
        self.seconds = perf_counter() - start

    def _collect_arrays(
        self, loop: Loop, state: np.ndarray, inputs: list[Any], outputs: list[Any], room: _Room
    ) -> None:
        row, last = self.first, self.last
        own = slice(room.start_of(row), room.start_of(last))
        buffers = {i: array[own] for i, array in room.arrays.items()}
        self.pieces = {i: [] for i in buffers}
        while True:
            targets: list[np.ndarray] = []
            for i, output in enumerate(outputs):
                targets += (buffers[i], output) if i in buffers else (output,)
            left_over = loop.call(row, last, state, *inputs, *targets)
            stop = last if left_over is None else state.item(ROW)
            if stop > row:
                self.item_shapes = [x.shape[1:] for x in buffers.values()]
                for i, buffer in buffers.items():
                    self.pieces[i].append((row, stop, buffer[: outputs[i][stop]]))
            if left_over is None:
                return
            self.outgrew_room, shapes = True, [x.shape[1:] for x in left_over]
            _require_item_shapes(shapes, self.item_shapes or shapes)
            self.item_shapes, row = shapes, stop + 1
            for i, items in zip(self.pieces, left_over, strict=True):
                outputs[i][row] = len(items)
                self.pieces[i].append((stop, row, items))
                so_far = sum([len(piece[2]) for piece in self.pieces[i]])
                expected = so_far * (last - row) // (row - self.first)
                size = min(expected + expected // 4, 8 * so_far) + min(last - row, 256)
                buffers[i] = np.empty((size, *items.shape[1:]), items.dtype)


def _require_item_shapes(shapes: list[tuple[int, ...]], first: list[tuple[int, ...]]) -> None:
    for ours, theirs in zip(shapes, first, strict=True):
        if ours != theirs:
            raise messages.other_item_shape(ours, theirs)


def _raise_first_failure(tasks: list[_Task]) -> None:
    first = tasks[0].item_shapes
    for task in tasks:
        if first and task.item_shapes:
            try:
                _require_item_shapes(task.item_shapes, first)
            except ValueError as error:
                raise messages.in_row(error, task.first) from None
        if task.failure:
            raise messages.in_row(*task.failure) from None


def _joined(tasks: list[_Task], result: int, offsets: np.ndarray, room: np.ndarray) -> Column:
    """Join the pieces of an array result, and make `offsets` count from the start of the whole."""
    pieces, total = [], 0
    for task in tasks:
        for first, last, items in task.pieces[result]:
            pieces.append((first, last, items, total))
            total += len(items)
    shape, offsets[0] = (total, *items.shape[1:]), 0
    is_in_place = shape == room.shape and not any(task.outgrew_room for task in tasks)
    data = room if is_in_place else empty(shape, items.dtype)

    def copy(piece: tuple[int, int, np.ndarray, int]) -> None:
        first, last, items, start = piece
        if not is_in_place:
            data[start : start + len(items)] = items
        if start:
            offsets[first + 1 : last + 1] += start

    if data.nbytes + offsets.nbytes < threads.SHARED_FROM:
        for piece in pieces:
            copy(piece)
    else:
        threads.run(copy, pieces)
    return Column(data, offsets)


def _without_rows(loop: Loop, function: Any, arguments: Sequence[Column]) -> Any:
    """Numba's types give everything but the shape of wide items, which takes a call to learn."""
    sample = None
    if any(x.ndim > 1 for x in loop.results):
        sample = python_loop.without_rows(getattr(function, "py_func", function), arguments)
    columns = []
    for i, (dtype, ndim) in enumerate(loop.results):
        shape = (0,) * (ndim or 1)
        if ndim > 1 and sample is not None:
            shape = (sample[i] if loop.returns_tuple else sample).data.shape
        columns.append(Column(np.empty(shape, dtype), np.zeros(1, INT64) if ndim else None))
    return tuple(columns) if loop.returns_tuple else columns[0]
