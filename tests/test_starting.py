"""When a process takes up Numba, and that its answers never depend on it."""

import collections
from types import SimpleNamespace

import pytest
from helpers import run_python

from ragged.primitives import numba_policy

START = """
import os, sys, numpy, ragged
def loaded():
    kernels = getattr(sys.modules.get("ragged.backends.numba.compiling"), "_machine_code", ())
    return len(kernels)
large = ragged.RaggedArray.from_lengths(numpy.arange(10**6), [100] * 10**4)
small = ragged.array([range(n) for n in range(1, 129, 4)])
"""


def run(*lines, **settings):
    return run_python(START + "\n".join(lines), **{"RAGGED_HOST_BACKEND": "", **settings}).split()


def test_small_batches_import_only_numpy():
    loaded = run_python(
        """
        import sys, numpy
        before = set(sys.modules)
        import ragged
        a = ragged.array([range(n) for n in range(1, 129, 4)])
        for _ in range(5000):
            a.reverse(), a.concat(a), a.shift_left(), a.last_valid(), a.softmax(), a.sort()
        ragged.RaggedArray.from_padded(a.to_padded(), a.lengths)
        print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
        """,
        RAGGED_HOST_BACKEND="",
    )
    assert set(loaded.split()) - {"numpy"} == {"ragged"}


def test_a_short_script_stays_on_numpy_and_a_long_one_moves_to_the_kernels(tmp_path):
    said = run(
        "first = large.reverse()",
        "print('numba' in sys.modules)",
        "for _ in range(20_000):",
        "    if loaded(): break",
        "    large.reverse()",
        "print(loaded(), ragged.array_equal(first, large.reverse()))",
        RAGGED_CACHE_DIR=str(tmp_path),
    )
    assert said == ["False", "1", "True"]


def test_a_small_call_loads_no_kernel_even_once_numba_is_there():
    said = run(
        "ragged.host_backend()",
        "small.reverse(), small.concat(small), small.to_padded(), small.sum(1), small.softmax()",
        "print(loaded())",
    )
    assert said == ["0"]


def test_after_warming_up_the_common_calls_load_nothing_and_leave_numpy_alone():
    said = run(
        "ragged.warm_up(['int64'])",
        "before = loaded()",
        "for name in 'reverse interleave shift pad unpad copy_spans scan'.split():",
        "    delattr(ragged.backends.numpy, name)",
        "tiny = ragged.RaggedArray.from_lengths(large.data, [4] * 250_000)",
        "for a in (large, small, tiny):",
        "    a.reverse(), a.concat(a), a.shift_left(), a.last_valid(), a.sum(1), a.cumsum(1)",
        "    ragged.RaggedArray.from_padded(a.to_padded(200), a.lengths), a[::-1], a.sort()",
        "del ragged.backends.numpy.reduce",
        "large.sum(1), tiny.sum(1), large[:200].sum(1)",
        "print(before > 10, loaded() - before)",
    )
    assert said == ["True", "0"]


@pytest.mark.parametrize(
    ("prelude", "settings"),
    [
        ("sys.modules['numba'] = None", {}),
        ("", {"NUMBA_DISABLE_JIT": "1"}),
        ("", {"RAGGED_HOST_BACKEND": "numpy"}),
    ],
)
def test_without_numba(prelude, settings):
    work = "print(large.softmax().data[99] > 0, large.reverse().data[0], ragged.host_backend())"
    said = run(prelude, "ragged.warm_up()", work, "print(loaded())", **settings)
    assert said == ["True", "99", "numpy", "0"]


def test_floats_do_not_depend_on_the_cache_or_on_what_ran_before(tmp_path):
    digest = """
import zlib
for a in (numpy.sin(small).astype("f4"), numpy.sin(large).astype("f4")):
    results = [a.sum(1), a.var(1), a.cumsum(1).data, a.softmax().data, (a * 0).max(1)]
    print(*[zlib.crc32(x.tobytes()) for x in results])
"""
    empty = run(digest, RAGGED_CACHE_DIR=str(tmp_path))
    assert len(empty) == 10
    assert empty == run(digest, RAGGED_CACHE_DIR=str(tmp_path))
    assert empty == run("ragged.warm_up(['float32'])", digest, RAGGED_NUM_THREADS="3")


class Machine:
    """Stands in for both back ends and the clock. NumPy takes 10 ms a call, and Numba none."""

    def __init__(self, cached):
        self.now, self.cached, self.started, self.kernels = 0.0, cached, False, set()
        self.NotLoaded = type("NotLoaded", (Exception,), {})

    def spend(self, seconds):
        self.now += seconds

    def compiler_is_started(self):
        return self.started

    def start_compiler(self):
        self.spend(0 if self.started else 0.64)
        self.started = True

    def copy(self, kernel):
        if kernel not in self.kernels:
            missing = self.NotLoaded()
            missing.name = kernel
            missing.load = lambda: self.cached and not self.kernels.add(kernel)
            missing.compile = lambda: (self.spend(0.36), self.kernels.add(kernel))
            raise missing


@pytest.mark.parametrize("cached", [False, True])
@pytest.mark.parametrize("kernels", [1, 5])
def test_renting_costs_at_most_twice_the_better_choice(monkeypatch, cached, kernels):
    machine = Machine(cached)

    def import_numba():
        machine.spend(0.4)
        monkeypatch.setattr(numba_policy, "_numba", machine)
        return machine

    for name, value in {
        "forced": "",
        "_numba": None,
        "_import_seconds": 0.4,
        "_spent": collections.defaultdict(float),
        "_import_numba": import_numba,
        "time": SimpleNamespace(perf_counter=lambda: machine.now),
        "numpy_backend": SimpleNamespace(copy=lambda _: machine.spend(0.01)),
    }.items():
        monkeypatch.setattr(numba_policy, name, value)
    buying = 0.4 if cached else 0.4 + 0.64 + 0.36 * kernels
    for calls in range(1, 1000):
        numba_policy.run("copy", 10**6, (calls % kernels,))
        assert machine.now <= 2 * min(0.01 * calls, buying) + 0.05
    assert len(machine.kernels) == kernels
