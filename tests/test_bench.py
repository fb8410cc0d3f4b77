"""The benchmark's checks and reports, on tiny inputs. No test looks at a time."""

import json

import numpy as np
import pytest
from helpers import ROOT

import ragged
from bench import contest, device, goals, operations, report
from bench.cases import OPERATIONS, Case, disagreement, expected, our_answer, our_call
from bench.peers import by_index
from bench.workloads import NAMES


@pytest.mark.parametrize("name", NAMES)
def test_our_answers_pass_and_wrong_ones_do_not(name):
    case = Case(name, 0.01)
    for operation in filter(case.has, OPERATIONS):
        (data, offsets), wanted = our_answer(our_call(operation, case)()), expected(operation, case)
        assert disagreement(operation, (data, offsets), wanted) is None
        assert disagreement(operation, (data * 2, offsets), wanted) == "other values"


@pytest.mark.parametrize("name", ["tokens", "frames"])
def test_the_other_operations_are_checked_before_they_are_timed(name, monkeypatch):
    case = Case(name, 0.01)
    assert operations.measure(case, "cpu", lambda _: 7.0)["tail(64)"] == 7.0
    wrong = operations.Operation(lambda a: a.reverse(), lambda row: row)
    monkeypatch.setattr(operations, "OPERATIONS", {"reverse": wrong})
    with pytest.raises(AssertionError, match=f"{name} reverse"):
        operations.measure(case, "cpu", lambda _: 7.0)


def test_the_idioms_for_cupy_are_right_in_numpy():
    case = Case("events", 0.001)
    idioms = by_index.idioms(
        case, np, np.asarray, lambda x, n, _: x.repeat(n, 0), lambda x: x.argsort(kind="stable")
    )
    for operation, (call,) in idioms.items():
        got = call()
        assert (
            disagreement(
                operation, got if isinstance(got, tuple) else (got, None), expected(operation, case)
            )
            is None
        )


def test_a_peers_wrong_answer_is_not_timed():
    class Peer:
        answer = staticmethod(lambda result: (result, None))

    idioms = {
        "wrong": {"sum": [lambda: np.int64([2])]},
        "right": {"sum": [lambda: 1 / 0, lambda: np.int64([1])]},
    }
    outcome, winner = contest.race(
        "sum", dict.fromkeys(idioms, Peer), idioms, (np.int64([1]), None), lambda _: 7.0
    )
    assert outcome == {"wrong": "other values", "right": 7.0}
    assert winner == {"right": idioms["right"]["sum"][1]}


def test_goals_name_their_misses():
    assert goals.Goal("", 2, False, {"a": 1, "b": 3}).misses == {"b": 3}
    assert goals.Goal("", 2, True, {"a": 1, "b": 3}).misses == {"a": 1}


@pytest.mark.parametrize(
    "path", sorted((ROOT / "bench/results").glob("*.json")), ids=lambda path: path.stem
)
def test_the_published_tables_are_those_of_the_published_run(path):
    results = json.loads(path.read_text())
    assert report.markdown(path.stem, results) == path.with_suffix(".md").read_text(
        encoding="utf-8"
    )


@pytest.mark.cuda
def test_the_device_contest_runs_but_refuses_a_simulator(monkeypatch):
    entries = device.contest(Case("batch"), {}, device.Clock(1))
    assert [entry["operation"] for entry in entries] == list(OPERATIONS)
    results = {
        "gpu": "X",
        "missing": {"CuPy": "absent"},
        "entries": entries,
        "startup": {"cold": {}, "warm": {}},
    }
    assert "CuPy was missing (absent)." in report.device(results)
    monkeypatch.setattr(ragged.to_device([0]).runtime, "name", "a CPU simulation")
    assert "simulated" in device.refusal()
