"""Which compiler builds the GPU's kernels, and the messages when none can."""

import shutil
import sys
from importlib.util import find_spec

import pytest
from helpers import run_python
from test_kernels import VARIANTS

import ragged
from ragged.backends.cuda.runtime import compilers, driver_api, launch

pytestmark = pytest.mark.cuda


@pytest.fixture
def nvcc():
    if not (shutil.which("nvcc") and find_spec("pycuda")):
        pytest.skip("needs nvcc and PyCUDA")
    return compilers._Nvcc()


@pytest.fixture
def nvrtc():
    try:
        return compilers._Nvrtc()
    except compilers._Missing as problem:
        pytest.skip(str(problem))


@pytest.fixture(params=["nvcc", "nvrtc"])
def only(request, monkeypatch):
    """Each compiler in turn, with the other one hidden."""
    compiler = request.getfixturevalue(request.param)
    monkeypatch.setitem(sys.modules, "cuda" if request.param == "nvcc" else "pycuda", None)
    return compiler


@pytest.fixture
def first_call(gpu, tmp_path, monkeypatch):
    """A call whose kernel is neither loaded nor cached."""
    a = gpu.array([[2, 7], []])
    monkeypatch.setenv("RAGGED_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(a.data.runtime, "kernels", {})
    monkeypatch.setattr(a.data.runtime, "modules", {})
    return a.reverse


def explanation(capsys):
    return ragged.cuda_available(verbose=True), capsys.readouterr().out


def test_nvcc_comes_first(nvcc, capsys):
    assert explanation(capsys) == (True, f"GPU kernels are compiled by {nvcc}.\n")
    assert ragged.cuda_available() is True and not capsys.readouterr().out


def test_a_process_that_has_neither_pycuda_nor_a_cache(nvrtc, tmp_path):
    code = """
        import sys; sys.modules["pycuda"] = None
        import ragged
        ragged.cuda_available(verbose=True)
        with ragged.stream(2):
            print(ragged.array([[2, 7], []], device="cuda").reverse().tolist())
        """
    said = run_python(code, RAGGED_CACHE_DIR=str(tmp_path))
    assert said == f"GPU kernels are compiled by {nvrtc}.\n[[7, 2], []]\n"


def test_pycuda_without_nvcc(nvrtc, first_call, monkeypatch, capsys):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    assert explanation(capsys) == (True, f"GPU kernels are compiled by {nvrtc}.\n")
    assert first_call().tolist() == [[7, 2], []]


def test_an_nvcc_that_is_too_new_is_passed_over(nvcc, nvrtc, monkeypatch, capsys):
    monkeypatch.setattr(compilers, "_nvcc_version", lambda path: (99, 0))
    assert explanation(capsys) == (True, f"GPU kernels are compiled by {nvrtc}.\n")


@pytest.mark.parametrize(("driver", "extra"), [((12, 4), "'cuda12'"), ((13, 1), "'cuda13'")])
def test_everything_that_is_missing_is_named(first_call, monkeypatch, capsys, driver, extra):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    monkeypatch.setattr(driver_api, "cuda_version", lambda: driver)
    monkeypatch.setitem(sys.modules, "pycuda", None)
    monkeypatch.setitem(sys.modules, "cuda", None)
    with pytest.raises(ragged.DeviceError) as raised:
        first_call()
    assert explanation(capsys) == (False, f"{raised.value}\n")
    for part in "nvcc is not on PATH", "needs PyCUDA", "needs cuda-bindings", extra:
        assert part in str(raised.value)


def test_bindings_without_the_library(first_call, monkeypatch):
    def not_found():
        raise RuntimeError("Failure finding libnvrtc.so\n  listdir(...)")

    monkeypatch.setattr(pytest.importorskip("cuda.bindings.nvrtc"), "nvrtcVersion", not_found)
    monkeypatch.setitem(sys.modules, "pycuda", None)
    with pytest.raises(ragged.DeviceError, match=r"library \(Failure finding libnvrtc.so\)"):
        first_call()


def test_a_driver_of_an_earlier_major_version(only, first_call, monkeypatch):
    monkeypatch.setattr(driver_api, "cuda_version", lambda: (11, 8))
    with pytest.raises(ragged.DeviceError, match=f"{only} is newer .* supports CUDA 11.8"):
        first_call()
    assert not ragged.cuda_available()


def test_a_driver_of_an_earlier_minor_version(only, first_call, monkeypatch):
    kind, (major, _) = type(only), only.version
    start = kind.__init__
    monkeypatch.setattr(kind, "__init__", lambda x: start(x) or setattr(x, "version", (major, 99)))
    monkeypatch.setattr(driver_api, "cuda_version", lambda: (major, 0))
    with monkeypatch.context() as patch:
        patch.setattr(kind, "compile", lambda *job: b"a cubin that the driver cannot read")
        with pytest.raises(ragged.DeviceError) as raised:
            first_call()
    assert f"{major}.99 is newer than the driver, which supports CUDA {major}.0" in str(
        raised.value
    )
    assert "compute-sanitizer" not in str(raised.value)
    assert first_call().tolist() == [[7, 2], []]  # a cubin that it can read is not refused


def test_the_compilers_complaint_is_shown(only):
    with pytest.raises(ragged.DeviceError, match=r"(?s)could not compile k.cu for sm_90.*mistake"):
        only.compile("__global__ void k() { mistake(); }", "k.cu", "sm_90")


def test_nvrtc_compiles_every_file(nvrtc):
    for kernel, values in {kernel.file: (kernel, x) for kernel, x in reversed(VARIANTS)}.values():
        cubin = nvrtc.compile(launch.source_of(kernel, values), kernel.file, "sm_80")
        assert cubin.startswith(b"\x7fELF") and f".text.{kernel.name}\0".encode() in cubin
