"""Times the steps from an event log or a corpus to a batch, each beside the usual tool for it.

Each other file here has a dict `CASES`. A case is a context manager that takes a scale, makes its
input, and yields a `Job`.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from ragged.primitives.numba_policy import loading_kernels

from ..timing import best_of_each_peer, in_turns, measure_each, once

FAMILIES = ("own_loops", "events", "lookups", "corpus")


class Job(NamedTuple):
    ours: Callable[[], Any]
    peers: list[tuple[str, Callable[[], Any]]]
    """Each peer's name and call. A peer with several idioms is listed once for each."""
    check: Callable[[Any, Any], None]
    """Takes our result and a peer's, and raises if they differ."""
    goal: float | None
    """The speed-up over the best peer that we aim for."""


def cases() -> dict[str, Callable[[float], AbstractContextManager[Job]]]:
    modules = [importlib.import_module(f"{__name__}.{name}") for name in FAMILIES]
    return {title: case for module in modules for title, case in module.CASES.items()}


def measure(title: str, scale: float) -> dict[str, Any]:
    with cases()[title](scale) as job:
        with loading_kernels():  # a long run would have loaded them by now
            wanted = job.ours()
        first_times = []
        for _, call in job.peers:
            time, got = once(call)
            job.check(wanted, got)
            first_times.append(time)
        budget = scale * min(max(1.5, 3 * sum(first_times)), 8)
        ours, *theirs = in_turns(job.ours, *(call for _, call in job.peers), budget=budget)
    return {
        "workload": "pipelines",
        "operation": title,
        "goal": job.goal,
        "ours": ours,
        "peers": best_of_each_peer(job.peers, theirs),
    }


def run(scale: float) -> dict[str, Any]:
    return measure_each(cases(), measure, scale)
