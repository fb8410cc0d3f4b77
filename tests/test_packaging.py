import shutil
import subprocess
import sys
import zipfile

import pytest
from helpers import ROOT, run_python


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder that a built wheel unpacks to."""
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(
        ROOT / "ragged", folder / "source/ragged", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder / "source")
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    subprocess.run(
        [sys.executable, "-c", build], cwd=folder / "source", check=True, capture_output=True
    )
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder / "site")
    return folder / "site"


def test_the_wheel_holds_every_file(installed):
    def files(root):
        found = (root / "ragged").rglob("*.*")
        return {path.relative_to(root) for path in found if "__pycache__" not in path.parts}

    assert files(installed) == files(ROOT)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_the_wheel_runs_outside_the_checkout(installed, device):
    code = f"""
        import ragged
        print(ragged.__file__, ragged.array([[2, 7]], device={device!r}).reverse().tolist())
        """
    assert run_python(code, cwd=installed) == f"{installed / 'ragged/__init__.py'} [[7, 2]]\n"


@pytest.mark.parametrize(
    "gpu_line", ["GPU back end:", pytest.param("same answer as the host", marks=pytest.mark.cuda)]
)
def test_the_demonstration(gpu_line):
    said = run_python(
        "import runpy; runpy.run_module('ragged', run_name='__main__')", RAGGED_HOST_BACKEND=""
    )
    assert "[[7, 2], [], [8, 1, 5]]" in said and "Host back end: numba" in said and gpu_line in said
    assert "The two batches are the same." in said
    assert ("GPU kernels are compiled by" in said) == ("same answer" in said)


def test_the_demonstration_needs_only_numpy():
    code = """
        import runpy, sys
        for name in ("numba", "llvmlite", "pyarrow", "torch", "ml_dtypes", "pycuda", "cuda"):
            sys.modules[name] = None
        runpy.run_module("ragged", run_name="__main__")
        """
    said = run_python(code, RAGGED_HOST_BACKEND="")
    assert "Host back end: numpy" in said and "The two batches are the same." in said
