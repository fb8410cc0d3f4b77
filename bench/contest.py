"""The host contest: every operation and workload, beside a plain copy and every peer."""

from __future__ import annotations

import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

import ragged
from ragged.primitives import host_choice

from .cases import OPERATIONS, Answer, Case, Idioms, disagreement, expected, our_answer, our_call
from .timing import duration, progress, seconds, side_by_side, uncached
from .workloads import LARGE, NAMES

Timer = Callable[[Callable[[], Any]], float]
_SLOW = 0.5  # seconds


@contextmanager
def _numpy_only() -> Iterator[None]:
    before, host_choice.forced = host_choice.forced, "numpy"
    try:
        yield
    finally:
        host_choice.forced = before


def checked(operation: str, call: Callable[[], Any], wanted: Answer) -> Callable[[], Any]:
    if problem := disagreement(operation, our_answer(call()), wanted):
        raise AssertionError(f"ragged's {operation} gave {problem}")
    return call


def _trial(
    operation: str, call: Any, peer: ModuleType, wanted: Answer, wait: Callable[[], Any]
) -> float | str:
    """The time of one call, or what is wrong with its answer."""

    def timed() -> tuple[Any, float]:
        wait()
        start = time.perf_counter()
        result = call()
        wait()
        return result, time.perf_counter() - start

    try:
        result, elapsed = timed()
        if problem := disagreement(operation, peer.answer(result), wanted):
            return problem
        del result
        return timed()[1] if elapsed > _SLOW else elapsed  # a slow first call may have compiled
    except Exception as error:  # a peer may refuse a dtype or shape in any way it likes
        return f"{type(error).__name__}: {str(error).strip()[:80]}"


def race(
    operation: str,
    peers: dict[str, ModuleType],
    idioms: dict[str, Idioms],
    wanted: Answer,
    timer: Timer,
    wait: Callable[[], Any] = lambda: None,
) -> tuple[dict[str, float | str], dict[str, Callable[[], Any]]]:
    """For each peer, the time of its quickest right idiom, or what went wrong; and the winner.

    `wait` returns when the work that a call has queued is done.
    """
    tried = [
        (name, call, _trial(operation, call, peer, wanted, wait))
        for name, peer in peers.items()
        for call in idioms[name].get(operation, [])
    ]
    right = [(name, call, first) for name, call, first in tried if not isinstance(first, str)]
    # An idiom that is slow, and far behind another, is not run again.
    hopeless = max(_SLOW, 3 * min((first for _, _, first in right), default=0))
    times = [
        (first if first > hopeless else timer(call), name, call) for name, call, first in right
    ]
    times.sort(key=lambda each: each[0], reverse=True)
    outcomes = {name: first for name, _, first in tried} | {name: t for t, name, _ in times}
    return outcomes, {name: call for _, name, call in times[-1:]}


def _peak_bytes(call: Callable[[], Any]) -> int:
    ragged.release_memory()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _entry(
    operation: str, case: Case, peers: dict[str, ModuleType], idioms: dict[str, Any]
) -> dict[str, Any]:
    wanted = expected(operation, case)
    call = checked(operation, our_call(operation, case), wanted)
    data, offsets = our_answer(call())
    new_offsets = offsets.nbytes if operation in ("concat", "take", "from_padded") else 0
    size = case.data.nbytes if operation == "sum" else data.nbytes + new_offsets
    floor = np.ones(size, "u1")
    outcomes, winner = race(operation, peers, idioms, wanted, seconds)
    rounds = 7 if case.name in LARGE else 60  # a slow spell can outlast seven short ones
    ours, copy, *theirs = side_by_side(call, floor.copy, *winner.values(), most_rounds=rounds)
    for name, final in zip(winner, theirs, strict=True):
        outcomes[name] = min(final, outcomes[name])
    with _numpy_only():
        (plain,) = side_by_side(checked(operation, call, wanted), most_rounds=rounds)
    return {
        "workload": case.name,
        "operation": operation,
        "ours": ours,
        "copy": copy,
        "output_bytes": data.nbytes + new_offsets,
        "peak_bytes": _peak_bytes(call),
        "numpy": plain,
        "peers": outcomes,
    }


def run(peers: dict[str, ModuleType], scale: float) -> list[dict[str, Any]]:
    ragged.warm_up()
    entries = []
    for name in NAMES:
        case = Case(name, scale)
        idioms = {peer: module.idioms(case) for peer, module in peers.items()}
        ours = []
        for operation in filter(case.has, OPERATIONS):
            ours.append(_entry(operation, case, peers, idioms))
            progress(f"{name} {operation}: {duration(ours[-1]['ours'])}")
        del idioms
        if name in LARGE:
            _add_tenfold(ours, case, Case(name, 10 * scale))
        entries += ours
    return entries


def _add_tenfold(entries: list[dict[str, Any]], case: Case, large: Case) -> None:
    progress(f"{case.name} at ten times the size")
    for entry in entries:
        call, larger = our_call(entry["operation"], case), our_call(entry["operation"], large)
        larger()
        entry["tenfold"] = {
            "growth": len(large.data) / len(case.data),
            "cached": side_by_side(call, larger),
            "uncached": uncached(call, larger),
            "peak_bytes": _peak_bytes(larger),
        }
