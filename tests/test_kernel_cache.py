"""Trouble with the host's kernel cache costs time, never an error or a wrong answer."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from helpers import ROOT, run_python

from ragged.backends.numba import cache_key

PROGRAM = """
import sys, numpy, ragged
{}
a = ragged.array([[2.0, 7.0], [5.0]])
print(*[getattr(a, name)(1).tolist() for name in {!r}], end=" ")
print("numba" in sys.modules)  # only compiling imports it
"""
BOTH = "[9.0, 5.0] [7.0, 5.0]"


def run(cache, names=("sum", "max"), prelude="", cwd=None, **settings):
    settings = {"RAGGED_CACHE_DIR": str(cache), "RAGGED_HOST_BACKEND": "numba", **settings}
    return run_python(PROGRAM.format(prelude, names), cwd, **settings).strip()


def files(cache):
    return sorted(path for path in cache.rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """By two processes at once, each with a kernel of its own."""
    cache = tmp_path_factory.mktemp("cache")
    with ThreadPoolExecutor(2) as pool:
        said = list(pool.map(lambda name: run(cache, [name]), ["sum", "max"]))
    assert said == ["[9.0, 5.0] True", "[7.0, 5.0] True"]
    return cache


def test_kernels_that_were_compiled_apart_load_together(filled):
    assert len(files(filled)) == 2
    assert run(filled) == f"{BOTH} False"


@pytest.mark.parametrize("damage", ["empty", "cut", "one bit", "swapped", "a folder"])
def test_a_damaged_file_is_a_miss(filled, tmp_path, damage):
    first, second = files(shutil.copytree(filled, tmp_path / "cache"))
    content = first.read_bytes()
    middle = len(content) // 2
    flipped = content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]
    changes = {"empty": b"", "cut": content[:middle], "one bit": flipped}
    first.write_bytes(changes.get(damage, second.read_bytes()))
    if damage == "a folder":
        first.unlink()
        first.mkdir()
    assert run(tmp_path / "cache") == f"{BOTH} True"
    assert damage == "a folder" or run(tmp_path / "cache") == f"{BOTH} False"


def test_nowhere_to_write(tmp_path):
    (tmp_path / "file").touch()
    homeless = {"HOME": str(tmp_path / "file"), "XDG_CACHE_HOME": "", "NUMBA_CACHE_DIR": ""}
    assert run("", **homeless) == f"{BOTH} True"


def test_a_full_disk_leaves_nothing_behind(tmp_path):
    pytest.importorskip("resource")
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))"
    assert run(tmp_path, prelude=full, PYTHONDONTWRITEBYTECODE="1") == f"{BOTH} True"
    assert files(tmp_path) == []


def test_numbas_own_setting_still_says_where(tmp_path):
    run("", ["sum"], NUMBA_CACHE_DIR=str(tmp_path))
    assert len(files(tmp_path)) == 1


def test_only_a_change_to_what_a_kernel_imports_compiles_it_again(filled, tmp_path):
    cache = shutil.copytree(filled, tmp_path / "cache")
    folder = shutil.copytree(ROOT / "ragged", tmp_path / "ragged") / "backends/numba"
    for unrelated in (folder / "kernels/radix.py", folder / "folds.py"):
        unrelated.write_text(unrelated.read_text() + "# changed\n")
    assert run(cache, cwd=tmp_path) == f"{BOTH} False"
    source = folder / "kernels/simd/arithmetic.py"
    source.write_text(source.read_text().replace('_min_or_max(">")', '_min_or_max("<")'))
    assert run(cache, cwd=tmp_path) == "[9.0, 5.0] [-inf, -inf] True"


@pytest.mark.parametrize(
    "change",
    [
        "import llvmlite; llvmlite.__version__ += '.1'",
        "numpy.__version__ += '.1'",
        "sys.version += '.1'",
        "import os; os.environ['NUMBA_OPT'] = '0'",
        "from ragged.backends.numba import machine_code as m; cpu = m.this_cpu();"
        "m.this_cpu = lambda: (*cpu, '+another')",
    ],
)
def test_other_tools_settings_or_cpus_compile_again(filled, tmp_path, change):
    cache = shutil.copytree(filled, tmp_path / "cache")
    assert run(cache, ["sum"], prelude=change) == "[9.0, 5.0] True"
    assert len(files(cache)) == 3


def test_another_version_of_numba_changes_the_key(tmp_path, monkeypatch):
    monkeypatch.setattr(cache_key, "find_spec", lambda _: SimpleNamespace(origin=tmp_path / "a.py"))
    (tmp_path / "a.py").touch()
    keys = set()
    for version in ("0.1", "0.2"):
        (tmp_path / "_version.py").write_text(version)
        keys.add(cache_key.tools_and_cpu.__wrapped__())
    assert len(keys) == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("stage", ["numba", "numba.np.linalg"], ids=["importing", "compiling"])
def test_fork_while_another_thread_loads(tmp_path, stage):
    prelude = f"""
import os, signal, threading, time
threading.Thread(target=ragged.array([[1.0]]).sum, args=(1,)).start()
while {stage!r} not in sys.modules:
    time.sleep(0.001)
if child := os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
signal.alarm(120)
"""
    assert run(tmp_path, prelude=prelude) == f"{BOTH} True"
