"""When a process takes up Numba, and that its answers never depend on it."""

import os

import pytest
from helpers import run_python

START = """
import os, sys, time, numpy, ragged
from ragged.primitives import numba_policy
def loaded():
    kernels = getattr(sys.modules.get("ragged.backends.numba.kernel"), "_kernels", {})
    return sum(kernel.function is not None for kernel in list(kernels.values()))
def loop_until(done, call):
    give_up = time.monotonic() + 240
    while not done() and time.monotonic() < give_up:
        call()
        time.sleep(0.01 * (numba_policy.seconds_on_numpy > 1))  # leave a core to the compiler
large = ragged.RaggedArray.from_lengths(numpy.arange(10**6), [100] * 10**4)
small = ragged.array([range(n) for n in range(1, 129, 4)])
"""


def run(*lines, prelude="", **settings):
    program = "\n".join(["import sys", prelude, START, *lines])
    return run_python(program, **{"RAGGED_HOST_BACKEND": "", **settings}).split()


def test_small_batches_import_only_numpy():
    loaded = run_python(
        """
        import sys, numpy
        before = set(sys.modules)
        import ragged
        a = ragged.array([range(n) for n in range(1, 129, 4)])
        for _ in range(3):
            a.reverse(), a.concat(a), a.shift_left(), a.last_valid(), a.softmax(), a.sort()
        ragged.RaggedArray.from_padded(a.to_padded(), a.lengths)
        print(*{name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
        """,
        RAGGED_HOST_BACKEND="",
    )
    assert set(loaded.split()) - {"numpy"} == {"ragged"}


@pytest.mark.parametrize("array", ["small", "large"])
def test_a_long_loop_moves_to_the_kernels_without_importing_numba(array, tmp_path):
    program = (
        f"first = {array}.reverse()",
        "print('llvmlite' in sys.modules)",
        f"loop_until(loaded, {array}.reverse)",
        "numba_policy.loader.wait()",
        "del ragged.backends.numpy.within_rows.pack",  # NumPy's reverse would now fail
        f"print(loaded(), ragged.array_equal(first, {array}.reverse()), 'numba' in sys.modules)",
    )
    assert run(*program, RAGGED_CACHE_DIR=str(tmp_path)) == ["False", "1", "True", "False"]
    no_compiler = "import subprocess; del subprocess.Popen; sys.executable = 'python'"
    again = run(no_compiler, *program, RAGGED_CACHE_DIR=str(tmp_path))
    assert again == ["False", "1", "True", "False"]


def test_kernels_compile_in_the_process_where_no_child_can_be_started(tmp_path):
    said = run(
        "sys.executable = '/no/such/python'",
        "loop_until(loaded, small.reverse)",
        "print(loaded(), 'numba' in sys.modules)",
        RAGGED_CACHE_DIR=str(tmp_path),
    )
    assert said == ["1", "True"]


STUCK_COMPILER = """
numba_policy._bind(ragged.backends.binding.Signature("", "cpu", small.dtype, (), ()), 0)
from ragged.backends.numba import compile_process
marker = os.path.join(os.environ["RAGGED_CACHE_DIR"], "started")
compile_process._PROGRAM = f"open({marker!r}, 'w'); import time; time.sleep(1000)"
loop_until(lambda: os.path.exists(marker), small.reverse)
"""


def test_calls_and_exit_do_not_wait_for_the_compiler(tmp_path):
    work = "print(os.path.exists(marker), small.reverse().data[1], small.sum(1)[1], loaded())"
    assert run(STUCK_COMPILER, work, RAGGED_CACHE_DIR=str(tmp_path)) == ["True", "4", "10", "0"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_does_not_wait_for_the_compiler_and_the_child_gets_its_own_kernels(tmp_path):
    said = run(
        "import ragged.backends.numba.compile_process as c; program = c._PROGRAM",
        STUCK_COMPILER,
        "if child := os.fork():",
        "    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))",
        "compile_process._PROGRAM = program",
        "loop_until(loaded, small.reverse)",
        "print(loaded(), small.reverse().data[1])",
        RAGGED_CACHE_DIR=str(tmp_path),
    )
    assert said == ["1", "4"]


def test_a_few_small_calls_load_no_kernel_even_once_numba_is_there():
    said = run(
        "ragged.host_backend()",
        "small.reverse(), small.concat(small), small.to_padded(), small.sum(1), small.softmax()",
        "print(loaded())",
    )
    assert said == ["0"]


# Any call that would run on NumPy while it waits for a kernel now fails.
NO_WAITING = "numba_policy._timed = None; before = loaded()"
SIZES = """
tiny = ragged.RaggedArray.from_lengths(large.data, [4] * 250_000)
giant = ragged.RaggedArray.from_lengths(large.data, [999_999, 1])
"""


def test_after_warming_up_the_common_calls_load_nothing():
    said = run(
        SIZES,
        "ragged.warm_up(['int64'])",
        NO_WAITING,
        "for a in (large, small, tiny, giant):",
        "    a.reverse(), a.concat(a), a.shift_left(), a.last_valid(), a.sum(1), a.cumsum(1)",
        "    ragged.RaggedArray.from_padded(a.to_padded(), a.lengths), a[::-1], a.sort()",
        "print(before > 10, loaded() - before)",
    )
    assert said == ["True", "0"]


def test_warming_up_on_one_small_batch_loads_what_every_size_needs():
    said = run(
        SIZES,
        "calls = []",
        "def request(a):",
        "    calls.append(1)",
        "    x = numpy.where(a > 3, a, 0).astype('f4')",
        "    ragged.RaggedArray.from_row_ids(a.data, a.row_ids().data).reverse()",
        "    return x.softmax().cumsum(1).max(axis=1), x.var(axis=1)",
        "unwarmed = request(small)",
        "ragged.warm_up(run=lambda: request(small))",
        NO_WAITING,
        "print(len(calls), all(map(numpy.array_equal, request(small), unwarmed)))",
        "request(large), request(tiny), request(giant)",
        "print(loaded() - before)",
    )
    assert said == ["2", "True", "0"]


def test_warming_up_covers_tensors_and_their_backward_pass():
    pytest.importorskip("torch")
    said = run(
        SIZES,
        "def step(a):",
        "    t = ragged.torch.tensor(a).float().requires_grad_()",
        "    t.softmax(dim=1).mean(dim=1).sum().backward()",
        "ragged.warm_up(run=lambda: step(ragged.array([[1, 2]])))",
        NO_WAITING,
        "step(small), step(large), step(tiny), step(giant)",
        "print(loaded() - before)",
    )
    assert said == ["0"]


@pytest.mark.parametrize(
    ("prelude", "settings"),
    [
        ("sys.modules['numba'] = None", {}),
        ("open('numba.py', 'w').write('raise ImportError'); sys.path.insert(0, '.')", {}),
        ("", {"NUMBA_DISABLE_JIT": "1"}),
        ("", {"RAGGED_HOST_BACKEND": "numpy"}),
    ],
)
def test_without_numba(prelude, settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    work = "print(large.softmax().data[99] > 0, large.reverse().data[0], ragged.host_backend())"
    said = run("ragged.warm_up()", work, "print(loaded())", prelude=prelude, **settings)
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
