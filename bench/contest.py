"""The host contest: an operation on a workload, beside its floor and every peer."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

import ragged
from ragged.primitives.numba_policy import loading_kernels

from . import operations, row_functions
from . import peers as all_peers
from .cases import (
    OPERATIONS,
    Answer,
    Case,
    Idioms,
    disagreement,
    expected,
    necessary_bytes,
    our_answer,
    our_call,
)
from .peers import LOOPS, numpy_
from .timing import duration, floor, in_turns, once, peak_bytes, progress
from .workloads import LARGE

Timer = Callable[[Callable[[], Any]], float]
Entry = dict[str, Any]
_SLOW = 0.5  # seconds
_TRIAL = 0.02  # of a large workload
_CHEAP = 0.1  # seconds. A trial's fixed costs could hide the winner, so these always run in full
# Seconds for the best peers and us to take turns.
_BUDGETS = {"host": 1.0, "operations": 0.25, "pool": 0.4}
MAP_ROWS = "map_rows"
_COMPARED = 100_000  # values of a full-size answer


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
        return _failure(error)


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


class Field(NamedTuple):
    """The peers, with their idioms for a workload and for a small trial of it."""

    peers: dict[str, ModuleType]
    idioms: dict[str, Idioms]
    trial: dict[str, Idioms]


def _failure(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip()[:80]}"


def _by_promise(operation: str, field: Field) -> list[tuple[float, str, Any]]:
    """Each idiom with its time in the trial, the quickest first."""
    tried = []
    for name, idioms in field.idioms.items():
        calls = idioms.get(operation, [])
        trials = field.trial.get(name, {}).get(operation, [])
        for index, call in enumerate(calls):
            try:
                # One that the trial lacks, or in which it fails, gets its chance at full size.
                comparable = len(trials) == len(calls)
                small = min(once(trials[index])[0] for _ in range(2)) if comparable else 0
            except Exception:
                small = 0
            tried.append((small, name, call))
    return sorted(tried, key=lambda each: each[0])


def best_idioms(
    operation: str, field: Field, wanted: Answer
) -> tuple[dict[str, float | str], list[tuple[str, Any]]]:
    """Each peer's time for one call, or what went wrong; and the idioms that may yet win."""
    outcomes: dict[str, float | str] = {}
    right: list[tuple[float, str, Any]] = []
    hopeless = np.inf
    for small, name, call in _by_promise(operation, field):
        if small > max(hopeless, _CHEAP * _TRIAL):
            break
        try:
            elapsed, result = once(call)
            problem = disagreement(operation, field.peers[name].answer(result), wanted, _COMPARED)
            del result
        except Exception as error:  # a peer may refuse a dtype or shape in any way it likes
            problem = _failure(error)
        if problem:
            outcomes[name] = problem
            continue
        right.append((elapsed, name, call))
        if small:
            hopeless = min(hopeless, small * (1.5 if elapsed > _SLOW / 2 else 4))
    right.sort(key=lambda each: each[0])
    outcomes |= {name: elapsed for elapsed, name, _ in reversed(right)}
    close = [each for each in right[:2] if each[0] < min(_SLOW, 2 * right[0][0])]
    return outcomes, [(name, call) for _, name, call in close]


def _loops(case: Case) -> dict[str, dict[str, Callable[[], Any]]]:
    """The loops that a user could write instead: for each kind, its call for each operation."""
    from .peers import numba_  # imports Numba, whose threads are limited by now

    plain = {threads: numba_.calls(case, threads) for threads in LOOPS}
    return plain | {MAP_ROWS: row_functions.calls(case)}


def _entry(
    operation: str,
    case: Case,
    call: Any,
    wanted: Answer,
    field: Field,
    loops: dict[str, Any],
    budget: float,
) -> Entry:
    outcomes, finalists = best_idioms(operation, field, wanted)
    for name, loop in loops.items():
        answer = our_answer if name == MAP_ROWS else numpy_.answer
        if problem := disagreement(operation, answer(loop()), wanted, _COMPARED):
            raise AssertionError(f"The {name} for {operation} gave {problem}")
    finalists += loops.items()
    ours, *theirs = in_turns(call, *(idiom for _, idiom in finalists), budget=budget)
    for (name, _), final in zip(finalists, theirs, strict=True):
        outcomes[name] = min(final, outcomes.get(name, final))
    if ours < _SLOW / 2:  # as many turns as a peer, whose first was in `best_idioms`
        ours = min(ours, *in_turns(call, budget=0))
    return {
        "workload": case.name,
        "operation": operation,
        **({MAP_ROWS: outcomes.pop(MAP_ROWS)} if MAP_ROWS in outcomes else {}),
        "rows": case.rows,
        "ours": ours,
        "peers": outcomes,
        "peak_bytes": peak_bytes(call),
    }


def _main_calls(
    case: Case, trial: Case, names: Sequence[str]
) -> Iterator[tuple[str, Any, Answer, int, int]]:
    """Each operation's call and answer, and the bytes that it must move and must write."""
    for name in filter(case.has, names):
        with loading_kernels():
            checked(name, our_call(name, trial), expected(name, trial))
            call = our_call(name, case)
            data, offsets = our_answer(call())
        new_offsets = offsets.nbytes if name in ("concat", "take", "from_padded") else 0
        necessary = necessary_bytes(name, case, data, offsets)
        yield name, call, (data, offsets), necessary, data.nbytes + new_offsets


def measure(
    section: str, case: Case, peers: dict[str, ModuleType], names: Sequence[str] = OPERATIONS
) -> list[Entry]:
    trial = Case(case.name, _TRIAL * case.scale)
    maker = "others" if section == "operations" else "idioms"

    def idioms(of: Case) -> dict[str, Idioms]:
        return {name: getattr(p, maker)(of) for name, p in peers.items() if hasattr(p, maker)}

    field = Field(peers, idioms(case), idioms(trial))
    budget = _BUDGETS[section] * min(1, case.scale)
    calls = operations.calls(case) if section == "operations" else _main_calls(case, trial, names)
    loops = _loops(case) if section == "host" else {}
    entries = []
    with np.errstate(all="ignore"):
        for name, call, wanted, necessary, output in calls:
            its_loops = {kind: each[name] for kind, each in loops.items() if name in each}
            entry = _entry(name, case, call, wanted, field, its_loops, budget)
            least = floor(necessary, budget / 6)
            entries.append(entry | {"floor": least, "output_bytes": output})
            progress(f"{case.name} {name}: {duration(entry['ours'])}")
    return entries


def _sort_time(case: Case) -> float:
    with loading_kernels():
        return in_turns(our_call("sort", case), budget=0.5 * min(1, case.scale))[0]


def run(section: str, scale: float) -> Iterator[dict[str, Any]]:
    """The results so far, after each workload, so that a run cut short keeps them."""
    peers, missing = all_peers.load()
    entries, yardstick, names = [], {}, list(LARGE)
    for done, name in enumerate(names, 1):
        case = Case(name, scale)
        entries = entries + measure(section, case, peers)
        if (section, name) == ("operations", "tokens"):  # the yardstick of topk and quantile
            yardstick = {"sort": _sort_time(case)}
        yield yardstick | {
            "backend": ragged.host_backend(),
            "missing": missing,
            "entries": entries,
            "unfinished": names[done:],
        }
