"""Trouble with the host's kernel cache costs time, never an error or a wrong answer."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import ROOT, run_python

PROGRAM = """
import sys, numpy, ragged
{}
a = ragged.array([[2.0, 7.0], [5.0]])
print(*[getattr(a, name)(1).tolist() for name in {!r}], end=" ")
print(sys.modules["ragged.backends.numba"].compiler_is_started())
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


def test_an_upgrade_of_any_kernel_source_compiles_again(filled, tmp_path):
    cache = shutil.copytree(filled, tmp_path / "cache")
    source = (
        shutil.copytree(ROOT / "ragged", tmp_path / "ragged") / "backends/numba/simd/arithmetic.py"
    )
    assert run(cache, cwd=tmp_path) == f"{BOTH} False"
    source.write_text(source.read_text().replace('_better(">")', '_better("<")'))
    assert run(cache, cwd=tmp_path) == "[9.0, 5.0] [-inf, -inf] True"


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
