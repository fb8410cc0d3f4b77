"""The host's thread pool. It runs work that releases the GIL, and is safe after ``fork``.

A pass over an array is divided into *shares*, one for each thread.
"""

from __future__ import annotations

import operator
import os
import sys
import threading
from collections.abc import Callable, Sequence
from itertools import pairwise
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from .cpus import usable_cpus

T = TypeVar("T")

# Waking a thread takes about as long as copying this much.
_BYTES_PER_THREAD = 1 << 20
SHARED_FROM = 2 * _BYTES_PER_THREAD  # bytes; less work than this stays on the calling thread

_requested: int | None = None
_jobs: SimpleQueue[_Job] = SimpleQueue()
_workers: list[threading.Thread] = []


def set_num_threads(n: int | None) -> None:
    """Set how many threads large host operations use. ``None`` restores the default.

    The default is the first of these that applies: ``RAGGED_NUM_THREADS``; 1 in a PyTorch
    ``DataLoader`` worker; ``OMP_NUM_THREADS``; the CPUs that the process may run on, within its
    container's quota. Results do not depend on it.

    >>> ragged.set_num_threads(1)
    >>> ragged.get_num_threads()
    1
    >>> ragged.set_num_threads(None)
    """
    global _requested
    if n is not None and operator.index(n) < 1:
        raise ValueError(f"The number of threads must be at least 1, not {n}.")
    _requested = None if n is None else operator.index(n)


def get_num_threads() -> int:
    """How many threads large host operations use.

    >>> ragged.get_num_threads() >= 1
    True
    """
    if _requested is not None:
        return _requested
    if setting := os.environ.get("RAGGED_NUM_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise ValueError(f"RAGGED_NUM_THREADS must be a positive integer, not {setting!r}.")
        return int(setting)
    if _in_loader_worker():
        return 1
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if outermost.isdecimal() and int(outermost):  # not our variable, so bad values are ignored
        return int(outermost)
    return usable_cpus()


def _in_loader_worker() -> bool:
    ask = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return ask is not None and ask() is not None


def shares(nbytes: int) -> int:
    """Return the number of threads that are worth using for a pass over `nbytes`."""
    most = nbytes // _BYTES_PER_THREAD
    return min(get_num_threads(), most) if most > 1 else 1


def edge(nbytes: int, share: int, count: int) -> int:
    """Return the byte at which share number `share` of `count` begins, for ``share >= 1``.

    The first share is larger, because the calling thread starts before the workers wake.
    """
    head_start = _BYTES_PER_THREAD // 2
    return head_start + (nbytes - head_start) * share // count


def slices(count: int, nbytes: int) -> list[slice]:
    """Split `count` items that total `nbytes` into one slice for each thread."""
    n = min(shares(nbytes), count)
    if n <= 1:
        return [slice(0, count)]
    edges = [0, *(count * edge(nbytes, i, n) // nbytes for i in range(1, n)), count]
    return [slice(low, high) for low, high in pairwise(edges) if low < high]


class _Job:
    """A list of tasks, which the caller and the workers take one at a time until none is left."""

    def __init__(self, function: Callable[[Any], object], tasks: Sequence[Any]) -> None:
        # Each task holds the function, so that a job left in the queue keeps no arrays alive.
        self.tasks = [(function, task) for task in reversed(tasks)]
        self.finished: SimpleQueue[None] = SimpleQueue()
        self.errors: list[BaseException] = []

    @np.errstate(all="ignore")  # the caller's error settings do not reach other threads
    def work(self) -> None:
        while True:
            try:
                function, task = self.tasks.pop()
            except IndexError:
                return
            try:
                if not self.errors:
                    function(task)
            except BaseException as error:
                self.errors.append(error)
            del function, task
            self.finished.put(None)


def _serve(jobs: SimpleQueue[_Job]) -> None:
    while True:
        jobs.get().work()


def run(function: Callable[[T], object], tasks: Sequence[T]) -> None:
    """Call `function` on every task. The caller works too, so a busy pool cannot stall it."""
    helpers = min(get_num_threads(), len(tasks)) - 1 if len(tasks) > 1 else 0
    while len(_workers) < helpers:
        worker = threading.Thread(target=_serve, args=(_jobs,), name="ragged", daemon=True)
        try:
            worker.start()
        except RuntimeError:  # the process may have no more threads, so use those that exist
            helpers = len(_workers)
        else:
            _workers.append(worker)
    job = _Job(function, tasks)
    try:
        for _ in range(helpers):
            _jobs.put(job)
        job.work()
        for _ in tasks:
            job.finished.get()
        if job.errors:
            raise job.errors[0]
    finally:
        # An error's traceback refers to the job, and that cycle would keep the arrays alive.
        job.errors.clear()
        job.tasks.clear()


def run_kernel(function: Callable[[T], object], tasks: Sequence[T]) -> None:
    """Like `run`, but call a single task directly, which is quicker.

    A direct call does not silence NumPy's warnings, so `function` must not cause any.
    """
    if len(tasks) == 1:
        function(tasks[0])
    else:
        run(function, tasks)


def _forget_workers() -> None:
    global _jobs
    _jobs = SimpleQueue()
    _workers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)
