"""One fixture, `on`, runs a test on each back end."""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import ragged
from ragged import backends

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
    if item.get_closest_marker("cuda") and not ragged.cuda_available():
        if item.config.getoption("--require-cuda"):
            ragged.array([[1]], device="cuda").reverse()  # raises, naming what is missing
            pytest.fail("CUDA is not available")
        pytest.skip("no CUDA device")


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


@pytest.fixture(
    params=["numpy", "numba", "numba-small", pytest.param("cuda", marks=pytest.mark.cuda)]
)
def on(request, monkeypatch):
    host = "numba" if "numba" in request.param else "numpy"
    pytest.importorskip(host)
    monkeypatch.setattr(backends, "forced_host_backend", host)
    if request.param == "numba":  # small inputs take the large ones' path, and its threads
        monkeypatch.setattr(backends, "NUMBA_FROM", 0)
        monkeypatch.setattr(backends.threads, "_BYTES_PER_THREAD", 64)
        monkeypatch.setattr(backends.threads, "_requested", 3)
    return Place(request.param)


@pytest.fixture
def gpu():
    """For tests that are marked cuda."""
    return Place("cuda")
