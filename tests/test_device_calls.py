"""What a warm GPU call costs on the host, what it leaves behind, and loading kernels in advance."""

import ctypes
import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count, pairwise

import numpy as np
import pytest
from helpers import EXAMPLE, run_python

import ragged
from ragged.backends.cuda import loading_kernels, remap
from ragged.backends.cuda.runtime import driver_api, launch, pool
from ragged.backends.cuda.runtime.context import Gpu

ONE_LAUNCH = {
    "reverse": lambda a: a.reverse(),
    "shift_left": lambda a: a.shift_left(),
    "to_padded": lambda a: a.to_padded(),
    "sum": lambda a: a.sum(axis=1),
    "cumsum": lambda a: a.cumsum(axis=1),
    "softmax": lambda a: a.softmax(axis=1),
    "add": lambda a: a + a,
}


def frames_of_warm_call(call, a):
    """The Python functions that run inside `call`, including the finalizers of its result."""
    frames = []
    gc.collect()
    ragged.release_memory()  # a call would also check on memory that earlier tests borrowed
    call(a), call(a)
    gc.collect()
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code.co_name))
    try:
        call(a)
    finally:
        sys.setprofile(None)
    return frames[1:]  # the first is `call` itself


@pytest.mark.cuda
@pytest.mark.skipif(not pool.pooling, reason="the limit is for memory from the pool")
@pytest.mark.parametrize("name", ONE_LAUNCH)
def test_frames_of_a_call_on_an_array(gpu, name):
    frames = frames_of_warm_call(ONE_LAUNCH[name], gpu.array(EXAMPLE, "f4"))
    assert frames.count("launch") == 1 and len(frames) <= 25, frames


@pytest.mark.cuda
@pytest.mark.torch_cuda
@pytest.mark.parametrize("name", [name for name in ONE_LAUNCH if name != "add"])  # PyTorch adds
def test_frames_of_a_call_on_a_tensor(name):
    import torch

    from ragged.torch import RaggedTensor

    t = RaggedTensor(torch.tensor([2.0, 7, 5, 1, 8]).cuda(), [0, 2, 2, 5])
    frames = frames_of_warm_call(ONE_LAUNCH[name], t)
    assert frames.count("launch") == 1 and len(frames) <= 40, frames


def current_context():
    context = ctypes.c_void_p()
    assert not driver_api.function("cuCtxGetCurrent")(ctypes.byref(context))
    return context.value


@pytest.mark.cuda
def test_the_context_is_switched_only_when_another_is_current(gpu, second_gpu, monkeypatch):
    pytest.importorskip("pycuda.driver")
    a, other = gpu.array(EXAMPLE), ragged.to_device([0], second_gpu).runtime
    runtime, switches = a.data.runtime, []
    a.reverse(), a.reverse()  # leaves two blocks in the pool
    switch = runtime._set_current
    monkeypatch.setattr(runtime, "_set_current", lambda to: (switches.append(to), switch(to))[1])
    for current, wanted in (runtime, 0), (other, 2), (runtime, 0):
        with current:
            switches.clear()
            flipped = a.reverse()
            assert current_context() == current.context_handle
            # Without the pool, allocating and freeing switch too.
            assert len(switches) == wanted or (wanted and not pool.pooling)
        assert flipped.tolist() == [[7, 2], [], [8, 1, 5]]


@pytest.mark.cuda
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_never_leaves_the_context_current(gpu, monkeypatch):
    """Interrupts a call at each point in turn where a function starts or a driver call returns."""
    runtime = gpu([0]).runtime
    gpu.array(EXAMPLE).reverse()
    points = iter(())

    def profile(frame, event, _):
        in_package = frame.f_code.co_filename != __file__
        if in_package and event in ("call", "c_return") and next(points) == target:
            raise KeyboardInterrupt

    def interrupted_after(function):
        def call(*arguments):
            result = function(*arguments)
            if sys.getprofile() and next(points) == target:
                raise KeyboardInterrupt
            return result

        return call

    monkeypatch.setattr(runtime, "_set_current", interrupted_after(runtime._set_current))

    def interrupt_everywhere():  # on a new thread, which has no context to begin with
        nonlocal points, target
        for target in count():
            points = count()
            try:
                sys.setprofile(profile)
                rows = gpu.array(EXAMPLE).reverse().tolist()
            except KeyboardInterrupt:
                pass
            finally:
                sys.setprofile(None)
            assert current_context() is None
            if next(points) <= target:
                return rows

    target = 0
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(interrupt_everywhere).result() == [[7, 2], [], [8, 1, 5]]
    assert target > 50


def test_loading_kernels_does_not_start_cuda():
    said = run_python("""
        import ragged
        with ragged.backends.cuda.loading_kernels():
            ragged.array([[2, 7]]).reverse()
        print(ragged.backends.cuda.runtime.driver_api.function.cache_info().misses)
        """)
    assert said == "0\n"


def padded(rows, width):
    return [row + [0] * (width - len(row)) for row in rows]


def time_major(rows):
    return [list(step) for step in zip(*padded(rows, max(map(len, rows))), strict=True)]


# Each call, and the same on Python's lists.
AT_ANY_SIZE = {
    "reverse": (lambda a: a.reverse(), lambda rows: [row[::-1] for row in rows]),
    "to_padded": (lambda a: a.to_padded(), lambda rows: padded(rows, max(map(len, rows)))),
    "time-major": (lambda a: a.to_padded(time_major=True), time_major),
    "head": (lambda a: a.head(2), lambda rows: [row[:2] for row in rows]),
    "rows backwards": (lambda a: a[::-1], lambda rows: rows[::-1]),
    "chunk": (
        lambda a: a.chunk(3),
        lambda rows: [[row[i : i + 3] for i in range(0, len(row), 3)] for row in rows],
    ),
    "sum": (lambda a: a.sum(axis=1), lambda rows: list(map(sum, rows))),
    "cumsum": (lambda a: a.cumsum(axis=1), lambda rows: [np.cumsum(r).tolist() for r in rows]),
    "mask": (lambda a: a[a > 4], lambda rows: [[x for x in row if x > 4] for row in rows]),
    "topk": (lambda a: a.topk(3)[0], lambda rows: [sorted(row)[::-1][:3] for row in rows]),
}
BATCHES = [[1, 0, 1], [3, 40], [2, 9000, 0], [0, 1, 2] * 1400]  # the last has over 4,096 rows


@pytest.fixture
def forbid_loading(gpu, monkeypatch):
    """Starts with no kernel loaded, and returns a function after which none may be."""
    monkeypatch.setattr(gpu([0]).runtime, "kernels", {})
    new_handle = Gpu.new_handle

    def refuse(runtime, name, *arguments):
        assert not name.startswith("cuModule"), "a kernel was loaded"
        return new_handle(runtime, name, *arguments)

    def forbid():
        monkeypatch.setattr(Gpu, "new_handle", refuse)
        monkeypatch.setattr(launch, "_compile", lambda *job: pytest.fail("a kernel was compiled"))

    return forbid


@pytest.mark.cuda
@pytest.mark.parametrize("name", AT_ANY_SIZE)
def test_a_tiny_batch_loads_the_kernels_of_every_size(gpu, forbid_loading, monkeypatch, name):
    call, on_lists = AT_ANY_SIZE[name]
    tiny = gpu.array([[1], [2]], "i8")
    with loading_kernels(), ThreadPoolExecutor(1) as other_thread:
        other_thread.submit(call, tiny).result()
    forbid_loading()
    for narrow_below in (remap.NARROW_BELOW, 0):  # 0 gives every batch 64-bit positions
        monkeypatch.setattr(remap, "NARROW_BELOW", narrow_below)
        for lengths in BATCHES:
            data = np.random.default_rng(0).integers(0, 9, sum(lengths))
            rows = [data[i:j].tolist() for i, j in pairwise(np.cumsum([0, *lengths]))]
            assert call(gpu.rows(data, lengths)).tolist() == on_lists(rows)


@pytest.mark.cuda
def test_padding_two_levels_loads_the_kernels_of_every_inner_width(gpu, forbid_loading):
    with loading_kernels():
        gpu.array([[[1]]], "i8").to_padded()
    forbid_loading()
    for width in (1, 2, 3, 4):
        row = list(range(1, width + 1))
        got = gpu.array([[row, []], [[9]]], "i8").to_padded().tolist()
        assert got == [padded([row, []], width), padded([[9], []], width)]


@pytest.mark.cuda
def test_outside_the_block_only_the_variant_in_use_is_loaded(gpu, forbid_loading):
    gpu.array([[1], [2]], "i8").to_padded()
    forbid_loading()
    with pytest.raises((AssertionError, pytest.fail.Exception), match="a kernel was"):
        gpu.array(EXAMPLE, "i8").to_padded()


@pytest.mark.cuda
@pytest.mark.torch_cuda
def test_a_backward_pass_loads_the_kernels_of_every_size(forbid_loading):
    import torch

    from ragged.torch import RaggedTensor

    def gradients(lengths):
        """Of the rows' softmax, computed here and by PyTorch on each row."""
        x, weights = torch.randn(2, sum(lengths), generator=torch.Generator().manual_seed(0))
        ours, theirs = x.cuda().requires_grad_(), x.clone().requires_grad_()
        t = RaggedTensor(ours, np.cumsum([0, *lengths]))
        t.softmax(axis=1).data.backward(weights.cuda())
        torch.cat([row.softmax(0) for row in theirs.split(lengths)]).backward(weights)
        return ours.grad.cpu(), theirs.grad

    with loading_kernels():
        gradients([1, 1])
    forbid_loading()
    for lengths in BATCHES:
        torch.testing.assert_close(*gradients(lengths))
