"""One fixture, `on`, runs a test on each back end."""

import gc
import os
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import ragged
from ragged.backends import threads
from ragged.backends.cuda.runtime.context import start_driver
from ragged.primitives import numba_policy

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=int(os.environ.get("RAGGED_TEST_EXAMPLES", "20")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--require-cuda", action="store_true", help="fail, rather than skip, without a CUDA device"
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_gpu") and os.environ.get("RAGGED_REAL_GPU") != "1":
        pytest.skip("needs a real GPU: scripts/gpu-report runs it")
    if item.get_closest_marker("cuda") and not ragged.cuda_available():
        if item.config.getoption("--require-cuda"):
            ragged.array([[1]], device="cuda").reverse()  # raises, naming what is missing
            pytest.fail("CUDA is not available")
        pytest.skip("no CUDA device")
    if (
        item.get_closest_marker("torch_cuda")
        and not pytest.importorskip("torch").cuda.is_available()
    ):
        (pytest.fail if os.environ.get("RAGGED_REQUIRE_TORCH_CUDA") else pytest.skip)(
            "PyTorch has no GPU"
        )


EXTRAS = {"torch": "torch", "cuda": "pycuda"}


def pytest_terminal_summary(terminalreporter):
    skipped = [f"'{name}'" for name, module in EXTRAS.items() if not find_spec(module)]
    reasons = (report.longrepr[2] for report in terminalreporter.stats.get("skipped", []))
    if find_spec("pycuda") and any("no CUDA device" in reason for reason in reasons):
        skipped.append("'cuda' (no GPU was found)")
    terminalreporter.write_line(f"Extras whose tests were skipped: {', '.join(skipped) or 'none'}")


class Place:
    """Puts inputs on a back end, and brings results back after checking that they stayed there."""

    def __init__(self, name):
        self.name = name
        self.device = "cuda:0" if name == "cuda" else "cpu"

    def __call__(self, x, dtype=None):
        return ragged.to_device(np.asarray(x, dtype), self.device)

    def array(self, rows, dtype=None, **options):
        return ragged.array(rows, dtype, device=self.device, **options)

    def rows(self, data, lengths):
        return ragged.RaggedArray.from_lengths(self(data), np.asarray(lengths, np.int64))

    def host(self, result):
        assert result.device == self.device
        return result if isinstance(result, np.ndarray) else result.to_host()

    def list(self, result):
        return self.host(result).tolist()


HOSTS = ["numpy", "numba", "numba-one-thread"]


@pytest.fixture
def force_host_backend():
    """A function that sets the host's back end until the test ends. "" is the default choice."""
    yield numba_policy.force
    numba_policy.force(os.environ.get("RAGGED_HOST_BACKEND", ""))


@pytest.fixture(params=[*HOSTS, pytest.param("cuda", marks=pytest.mark.cuda)])
def on(request, monkeypatch, force_host_backend):
    return _place(request, monkeypatch, force_host_backend)


@pytest.fixture(params=HOSTS)
def on_host(request, monkeypatch, force_host_backend):
    return _place(request, monkeypatch, force_host_backend)


def _place(request, monkeypatch, force_host_backend):
    host = "numba" if "numba" in request.param else "numpy"
    pytest.importorskip(host)
    force_host_backend(host)
    if (
        request.param == "numba"
    ):  # even small inputs are treated as large, and shared between threads
        monkeypatch.setattr(numba_policy, "LARGE", 0)
        monkeypatch.setattr(threads, "_BYTES_PER_THREAD", 64)
        monkeypatch.setattr(threads, "SHARED_FROM", 128)
        monkeypatch.setattr(threads, "_requested", 3)
    return Place(request.param)


@pytest.fixture
def driver(gpu):
    """PyCUDA, with the first GPU current."""
    pytest.importorskip("pycuda.driver")
    with gpu([0]).runtime as module:
        yield module
        ragged.release_memory()
        gc.collect()


@pytest.fixture
def second_gpu():
    if start_driver() < 2:
        pytest.skip("needs two GPUs")
    return "cuda:1"


TORCH_CUDA = [pytest.mark.cuda, pytest.mark.torch_cuda]


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=TORCH_CUDA)])
def device(request):
    """Where PyTorch's tensors go."""
    return request.param


@pytest.fixture
def gpu():
    """For tests that are marked cuda."""
    return Place("cuda")
