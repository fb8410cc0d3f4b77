"""Uploads through pinned memory. The simulator runs a copy as late as CUDA's rules allow."""

import weakref

import numpy as np
import pytest

import ragged
from ragged.backends.cuda.runtime import driver_api, staging
from ragged.backends.cuda.runtime.work_queue import Runtime

pytestmark = pytest.mark.cuda
LARGE = 4 * staging.LARGEST_STAGED


@pytest.fixture
def driver_calls(gpu, monkeypatch):
    """The name and arguments of each call of the driver from now on."""
    ragged.release_memory()
    calls, original = [], Runtime.call
    monkeypatch.setattr(Runtime, "call", lambda *x: (calls.append(x[1:]), original(*x))[1])
    return calls


def named(calls, word):
    return [call for call in calls if word in call[0]]


@pytest.mark.parametrize("as_rows", [False, True])
def test_non_blocking_holds_pinned_data_instead_of_waiting(gpu, driver_calls, as_rows):
    pinned = gpu([0]).runtime.pinned_bytes(LARGE)
    pinned[:] = 7
    alive, given = (
        weakref.ref(pinned),
        ragged.RaggedArray(pinned, [0, LARGE]) if as_rows else pinned,
    )
    uploaded = ragged.to_device(given, non_blocking=True)
    del pinned, given
    assert not named(driver_calls, "Synchronize") and alive() is not None
    assert ((uploaded.data if as_rows else uploaded).to_host() == 7).all()
    assert alive() is None


def test_large_pinned_data_may_be_reused_by_default(gpu):
    pinned = gpu([0]).runtime.pinned_bytes(LARGE)
    pinned[:] = 7
    uploaded = ragged.to_device(pinned)
    pinned[:] = 9
    assert (uploaded.to_host() == 7).all()


def test_small_uploads_share_pinned_memory_and_never_wait(gpu, driver_calls):
    values, uploaded = np.empty(staging.LARGEST_STAGED - 3, np.uint8), []
    for i in range(100):  # enough to fill the staging memory several times
        values[:] = i
        uploaded.append(gpu(values))
    sources = [call[2] for call in named(driver_calls, "HtoD")]
    assert len(sources) == 100 and not named(driver_calls, "Synchronize")
    assert all(uploaded[0].runtime.run_in_context(driver_api.is_pinned, x) for x in sources)
    assert len(named(driver_calls, "cuEventRecord")) < 10
    assert all((x.to_host() == i).all() for i, x in enumerate(uploaded))
    driver_calls.clear()
    for _ in range(100):
        gpu(values).to_host()
    assert len(named(driver_calls, "cuMemHostAlloc")) <= 1
