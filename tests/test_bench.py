"""The benchmark's checks and reports, on tiny inputs. No test looks at a real time."""

import json
import re
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import ROOT

import ragged
from bench import __main__ as command
from bench import contest, device, goals, growth, operations, pool, report, small, timing
from bench.cases import OPERATIONS, Case, disagreement, expected, our_answer, our_call
from bench.peers import BY_HAND, LOOPS, by_index, numba_, numpy_
from bench.workloads import NAMES
from ragged.ops import plan_cache


@pytest.mark.parametrize("name", NAMES)
def test_our_answers_pass_and_wrong_ones_do_not(name):
    case = Case(name, 0.01)
    for operation in filter(case.has, OPERATIONS):
        (data, offsets), wanted = our_answer(our_call(operation, case)()), expected(operation, case)
        assert disagreement(operation, (data, offsets), wanted) is None
        assert disagreement(operation, (data * 2, offsets), wanted) == "other values"


@pytest.mark.parametrize("name", ["tokens", "frames"])
def test_the_other_operations_are_checked_before_they_are_timed(name, on_numpy, monkeypatch):
    case = Case(name, 0.01)
    assert operations.measure(case, "cpu", lambda _: 7.0)["tail(n)"] == 7.0
    wrong = operations.Operation(lambda a: a.reverse(), lambda row: row)
    monkeypatch.setattr(operations, "OPERATIONS", {"reverse": wrong})
    with pytest.raises(AssertionError, match=f"{name} reverse"):
        operations.measure(case, "cpu", lambda _: 7.0)


@pytest.fixture
def on_numpy(monkeypatch, force_host_backend):
    """Nothing compiles, and nothing is timed twice."""
    force_host_backend("numpy")
    monkeypatch.setattr(contest, "in_turns", lambda *calls, **_: [7.0] * len(calls))
    monkeypatch.setattr(contest, "floor", lambda *_: 1.0)
    monkeypatch.setattr(numba_, "compiled", lambda loop: dict.fromkeys(LOOPS, loop))


@pytest.mark.parametrize("name", NAMES)
def test_every_idiom_of_numpy_by_hand_gives_our_answer(name, on_numpy):
    case = Case(name, 0.002)
    wanted = {each: expected(each, case) for each in filter(case.has, OPERATIONS)}
    with np.errstate(all="ignore"):
        wanted |= {each: answer for each, _, answer, *_ in operations.calls(case)}
        idioms = numpy_.idioms(case) | numpy_.others(case)
        for operation, answer in wanted.items():
            for call in idioms.get(operation, []):
                assert disagreement(operation, numpy_.answer(call()), answer) is None, operation
    alone = {each.split("(")[0].split(",")[0] for each in wanted if each not in idioms}
    assert alone <= {"chunk", "split", "shuffle"}


@pytest.mark.parametrize("section", ["host", "operations"])
def test_a_contest_is_saved_after_each_workload(section, on_numpy, tmp_path, monkeypatch):
    def measure(section, case, peers, measure=contest.measure):
        if case.name == "events":
            raise TimeoutError
        return measure(section, case, peers)

    found = {BY_HAND: numpy_}
    monkeypatch.setattr(contest, "measure", measure)
    monkeypatch.setattr(command.peers, "load", lambda: (found, {}))
    monkeypatch.setattr(command.peers, "limit_threads", lambda _: None)
    options = ["--only", section, "--scale", "0.002", "--out", str(tmp_path)]
    monkeypatch.setattr(sys, "argv", ["bench", *options])
    with pytest.raises(TimeoutError):
        command.main()
    text = (tmp_path / f"{section}.md").read_text(encoding="utf-8")
    assert "Not measured: events, frames, skewed." in text and "Left out" not in text
    assert text.index("### Tokens") < text.index("### Goals")
    assert (tmp_path / "headline.md").read_text(encoding="utf-8").count(BY_HAND) == 1


@pytest.mark.parametrize("name", ["tokens", "events"])
def test_no_timed_call_reuses_a_plan(name, on_numpy, monkeypatch):
    def cached_plan(*arguments, cached_plan=plan_cache._cached_plan):
        owner, plan = cached_plan(*arguments)
        assert owner is None, operation
        return owner, plan

    monkeypatch.setattr(plan_cache, "_cached_plan", cached_plan)
    operation = None
    for operation, call, *_ in operations.calls(Case(name, 0.002)):  # noqa: B007
        call()
        call()


@pytest.mark.parametrize("name", ["tokens", "events"])
def test_masks_and_searches_go_both_ways(name):
    case = Case(name, 0.01)
    found = np.bincount(case.given.row_ids, case.is_seven) > 0
    assert 0.4 < case.given.high.mean() < 0.6 and 0.4 < found.mean() < 0.6
    assert 0.3 < (case.lengths > case.given.cut).mean() < 0.7


@pytest.mark.parametrize("name", ["events", "frames", "skewed"])
def test_the_loops_for_numba_are_right_in_python(name, on_numpy):
    case = Case(name, 0.0002)
    for operation, call in numba_.calls(case, LOOPS[0]).items():
        if case.has(operation):
            with np.errstate(all="ignore"):
                answer = numpy_.answer(call())
            assert disagreement(operation, answer, expected(operation, case)) is None, operation


def test_the_pools_effect_is_reported(on_numpy, monkeypatch):
    monkeypatch.setattr(contest, "best_idioms", lambda *_: ({BY_HAND: 21.0}, []))
    assert pool.measure("tokens", 0.002) == [(7.0, 21.0)] * 6
    monkeypatch.setattr(pool, "_in_a_new_process", lambda _, __, kept: [(2, 3 if kept else 6)] * 6)
    assert report.pool(pool.run(1))[0].split()[-4:] == ["3.0", "|", "1.5", "|"]


def test_a_hopeless_idiom_is_not_run_at_full_size(machine, monkeypatch):
    monkeypatch.setattr(timing, "time", machine)

    def idiom(seconds, answer):
        return {"sum": [lambda: (machine.launch(seconds, 0), np.int64([answer]))[1]]}

    # The quickest is wrong, and so is no reason to drop the next.
    trial = {"wrong": idiom(1e-6, 2), "good": idiom(1e-3, 1), "hopeless": idiom(1e-2, 1)}
    peers = dict.fromkeys(trial, numpy_)
    field = contest.Field(peers, trial | {"hopeless": {"sum": [lambda: 1 / 0]}}, trial)
    outcomes, finalists = contest.best_idioms("sum", field, (np.int64([1]), None))
    assert outcomes == {"wrong": "other values", "good": pytest.approx(1e-3)}
    assert [name for name, _ in finalists] == ["good"]


def test_necessary_bytes_count_each_input_and_new_output_once(on_numpy):
    case = Case("tokens", 0.002)
    with np.errstate(all="ignore"):
        sizes = {name: each[2:] for name, *each in operations.calls(case)}
    data, offsets, items = case.data.nbytes, case.offsets.nbytes, len(case.data)
    assert sizes["a + a"] == [2 * data + offsets, data]
    assert sizes["where"] == [2 * data + items + offsets, data]
    assert sizes["positions"] == [8 * items + offsets, 8 * items]


def test_the_floor_copies_half_the_necessary_bytes(monkeypatch):
    source, target = pages = np.stack([np.ones(101, "u1"), np.zeros(101, "u1")])
    monkeypatch.setattr(timing, "_pages", pages)
    monkeypatch.setattr(timing, "in_turns", lambda threaded, _, budget: [threaded() or 7.0])
    assert timing.floor(2 * 99, 0) == 7.0
    assert source.sum() == 101 and target.sum() == 99


def test_growth_is_reported(on_numpy, monkeypatch):
    for timer in ("side_by_side", "uncached"):
        monkeypatch.setattr(growth, timer, lambda *_: [1.0, 70.0])
    assert "missed" in report.growth(next(growth.run(0.001)))[-1]


def test_every_job_on_tables_agrees_with_its_peers_and_is_reported(on_numpy, monkeypatch):
    pytest.importorskip("polars")
    pytest.importorskip("awkward")
    pytest.importorskip("pyarrow")
    from bench import tables

    def in_turns(*calls, **_):
        return [4.0, 1.0] + [2.0] * (len(calls) - 2)

    monkeypatch.setattr(tables, "in_turns", in_turns)
    results = tables.run(0.002)
    assert [goal.worst for goal in goals.tables(results["entries"])] == [0.5, 2, 2]
    assert all(job in report.tables(results)[0] for job in tables.JOBS)


def test_small_batches_are_checked_and_reported(on_numpy, monkeypatch):
    monkeypatch.setattr(small, "settle", lambda _: None)
    monkeypatch.setattr(small, "in_turns", lambda *calls, **_: [2.0] + [3.0] * (len(calls) - 1))
    entries = small.measure(0)
    assert len(entries) == 75 and all(entry["first"] > 0 for entry in entries)
    assert [goal.worst for goal in goals.small(entries)] == pytest.approx([1.5, 1.5])
    assert small.FROM_LISTS in report.small({"entries": entries})[0]
    monkeypatch.setattr(ragged.RaggedArray, "reverse", ragged.RaggedArray.copy)
    with pytest.raises(AssertionError, match="reverse and NumPy's differ"):
        small.measure(0)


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


class Machine:
    """A host and a GPU whose clocks move only as the test says."""

    def __init__(self):
        self.now = self.idle_at = 0.0

    def perf_counter(self):
        return self.now

    def launch(self, host, gpu):
        self.now += host
        self.idle_at = max(self.idle_at, self.now) + gpu

    def wait(self):
        self.now = max(self.now, self.idle_at)

    def filler(self, size):
        return lambda: self.launch(3e-6, 100e-6)

    def between_events(self, work):
        before = max(self.now, self.idle_at)
        work()
        starved = before <= self.now
        self.wait()
        return starved, self.now - before


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr(contest, "time", machine)
    monkeypatch.setattr(device, "time", machine)
    return machine


@pytest.fixture
def clock(machine, monkeypatch):
    monkeypatch.setattr(device, "Gpu", lambda: machine)
    return device.Clock(30)


def test_a_peers_compiling_is_not_its_speed(machine, clock):
    def idiom(compiling, gpu):
        delays = [compiling]

        def call():
            machine.launch(delays.pop() if delays else 0, gpu)
            return np.int64([1])

        return {"sum": [call]}

    idioms = {"ready": idiom(0, 0.002), "compiles": idiom(9, 0.001), "slow": idiom(9, 2)}
    peers = dict.fromkeys(idioms, SimpleNamespace(answer=lambda result: (result, None)))
    outcome, winner = contest.race("sum", peers, idioms, (np.int64([1]), None), clock, clock.wait)
    assert outcome == pytest.approx({"ready": 0.002, "compiles": 0.001, "slow": 2})
    assert list(winner) == ["compiles"]


@pytest.mark.parametrize("host, gpu", [(50e-6, 2e-6), (2e-3, 2e-6), (20e-6, 5e-3)])
def test_pythons_time_is_not_the_kernels(machine, clock, host, gpu):
    times = clock.measure(lambda: machine.launch(host, gpu))
    assert times.pop("calls") >= 4 and not times.pop("starved")
    assert times == pytest.approx({"events": gpu, "host": host, "wall": host + gpu})


def test_a_call_that_waits_is_marked(machine, clock):
    assert clock.measure(lambda: (machine.launch(50e-6, 2e-6), machine.wait()))["starved"]


@pytest.mark.parametrize("starved", [False, True])
def test_a_starved_copy_is_no_yardstick(starved):
    times = {"events": 1.0, "host": 1.0, "wall": 1.0, "starved": starved}
    entry = {"workload": "tokens", "operation": "reverse", "ours": times, "copy": times}
    results = {"gpu": "X", "missing": {}, "unfinished": [], "entries": [entry | {"peers": {}}]}
    text = "\n".join(report.device(results))
    assert ("1.0 s †" in text, "bandwidth" in text) == (starved, not starved)


@pytest.fixture
def bench_the_device(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["bench", "--only", "device", "--out", str(tmp_path)])
    monkeypatch.setattr(command.peers, "limit_threads", lambda _: None)
    return command.main


def test_the_benchmark_says_why_it_found_no_gpu(bench_the_device, tmp_path, monkeypatch):
    def array(*_, **__):
        raise ragged.DeviceError("The driver is too old.")

    monkeypatch.setattr(ragged, "array", array)
    with pytest.raises(SystemExit, match=r"not timed: The driver is too old\.$"):
        bench_the_device()
    assert not list(tmp_path.iterdir())


@pytest.fixture
def training(monkeypatch):
    pytest.importorskip("torch")
    from bench import training

    monkeypatch.setattr(training, "side_by_side", lambda *calls, **_: [7.0] * len(calls))
    monkeypatch.setattr(training, "seconds", lambda _: 7.0)
    monkeypatch.setattr(training, "loading_kernels", nullcontext)
    monkeypatch.setattr(training, "settle", lambda _: None)
    return training


def test_every_model_step_agrees_with_its_peers_and_is_reported(monkeypatch, on_numpy):
    torch = pytest.importorskip("torch")
    from bench import models

    monkeypatch.setattr(models, "in_turns", lambda *calls, **_: [2.0] + [4.0] * (len(calls) - 1))
    monkeypatch.setattr(models, "loading_kernels", nullcontext)
    assert 2**22 <= models.peak_bytes(lambda: (np.ones(2**21, "u1"), torch.ones(2**19))) < 2**23
    monkeypatch.setattr(models, "peak_bytes", lambda _: 2**20)
    entries = models.run(0.02)["entries"]
    assert all(0 < entry["share"] <= 1 for entry in entries)
    transformers, single, others = goals.models(entries)
    assert len(transformers.values) + len(single.values) + len(others.values) == len(entries)
    assert set(single.values.values()) == {0.5} and set(others.values.values()) == {2}
    text = "\n".join(report.models({"entries": entries}))
    assert all(title in text for title in models.cases())


def test_every_pipeline_step_agrees_with_its_peers_and_is_reported(monkeypatch):
    pytest.importorskip("torch")
    from bench import pipelines

    monkeypatch.setattr(pipelines, "in_turns", lambda *calls, **_: [2.0] + [4.0] * (len(calls) - 1))
    entries = pipelines.run(0.002)["entries"]
    lines = "\n".join(report.pipelines({"entries": entries})).splitlines()[2:]
    for entry, line in zip(entries, lines, strict=True):
        assert entry["operation"] in line and " 2.00 " in line
        assert ("missed" in line) == ((entry["goal"] or 0) > 2)


def test_every_training_job_agrees_with_its_peers_and_is_reported(training):
    entries = [
        training.measure(job, size, 0.002) for size in training.SIZES for job in training.JOBS
    ]
    for entry in entries:
        # These two need only PyTorch's dense operations, so they have no excuse.
        assert entry["peers"]["Padding"] == 7.0, entry
        if entry["operation"] != "Last padded step":  # whose input is never flat
            assert entry["peers"]["index_add"] == 7.0, entry
    calls = [training.measure(name, "call", 1) for name in training.CALLS]
    mean, each, small, single = goals.training(entries + calls)
    assert list(single.values.values()) == [1, 1, 1]
    assert mean.misses == {"all": 1} and each.misses == each.values and not small.misses
    assert len(each.values) == len(small.values) == len(training.JOBS)
    text = "\n".join(report.training({"entries": entries, "missing": {}}))
    assert all(job in text for job in training.JOBS)


def test_a_peers_wrong_gradient_is_not_timed(training, monkeypatch):
    def job(batch):
        x = batch.leaf(batch.items)
        yield "ragged", [x], lambda: 2 * x
        yield "right", [x], lambda: x + x
        yield "value", [x], lambda: 2 * x + 1
        yield "gradient", [x], lambda: x + x.detach()

    monkeypatch.setitem(training.JOBS, "job", training.Job(job, 32, 2, 8))
    assert training.measure("job", "small", 1)["peers"] == {
        "right": 7.0,
        "value": "other values",
        "gradient": "other gradients",
    }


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


def test_the_headline_gives_the_mean_and_the_worst_case(tmp_path):
    entries = [
        {"workload": "tokens", "operation": name, "ours": 1.0, "peers": {"A": a, "B": 9.0, "C": ""}}
        for name, a in (("sum", 0.5), ("sort", 8.0))
    ]
    (tmp_path / "host.json").write_text(json.dumps({"entries": entries}))
    (row,) = report.headline(tmp_path).splitlines()[2:]
    cells = [cell.strip() for cell in row.split("|")[2:-1]]
    assert cells == ["2", "2.00", "0.50: `sum` on tokens, against A"]


def test_the_readme_and_the_headline_have_the_published_figures():
    """After a run, paste what `python -m bench.report` prints into the README."""
    results, readme = ROOT / "bench/results", (ROOT / "README.md").read_text(encoding="utf-8")
    assert (results / "headline.md").read_text(encoding="utf-8") == report.headline(results)
    table = report.highlights(results)
    assert table in readme
    for figure in re.findall(r"\d+\.\d× faster", readme):
        assert figure in table


@pytest.mark.cuda
def test_the_device_contest_runs_but_refuses_a_simulator(monkeypatch):
    entries = device.contest(Case("batch"), {}, device.Clock(2, ballast_bytes=1 << 20))
    assert [entry["operation"] for entry in entries] == list(OPERATIONS)
    results = {
        "gpu": "X",
        "missing": {"CuPy": "absent"},
        "entries": entries,
        "unfinished": [],
        "startup": {"cold": {}, "warm": {}},
    }
    assert {"CuPy was missing (absent).", "### First calls"} <= set(report.device(results))
    monkeypatch.setattr(ragged.to_device([0]).runtime, "name", "a CPU simulation")
    assert "simulated" in device.refusal()


@pytest.mark.cuda
def test_a_run_cut_short_keeps_its_workloads(bench_the_device, tmp_path, monkeypatch):
    def one_workload(case, peers, clock):
        if case.name != "batch":
            raise TimeoutError
        times = {"events": 1.0, "host": 1.0, "wall": 1.0, "starved": False}
        return [
            {"workload": "batch", "operation": "sum", "ours": times, "copy": times, "peers": {}}
        ]

    monkeypatch.setattr(device, "refusal", lambda: None)
    monkeypatch.setattr(device, "_peers", lambda: ({}, {}))
    monkeypatch.setattr(device, "_TIMES_L2", 0)
    monkeypatch.setattr(device, "contest", one_workload)
    with pytest.raises(TimeoutError):
        bench_the_device()
    saved = json.loads((tmp_path / "device.json").read_text())
    assert saved["gpu"] == ragged.to_device([0]).runtime.name and len(saved["entries"]) == 1
    assert "Not measured: tokens, events" in (tmp_path / "device.md").read_text(encoding="utf-8")
