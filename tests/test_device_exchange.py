"""Sharing device memory: without a copy, in stream order, and alive for as long as it is used."""

import ctypes
import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import BFLOAT16, EXAMPLE

import ragged
from ragged.backends import dlpack
from ragged.backends.cuda.runtime.streams import Event

pytestmark = pytest.mark.cuda
NON_BLOCKING = 1  # such a stream is not ordered with the legacy one


class OnlyDLPack:
    def __init__(self, x):
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


class Described:
    def __init__(self, x, **changes):
        self.x, self.__cuda_array_interface__ = x, {**x.__cuda_array_interface__, **changes}


def test_gpuarray_in_and_out(driver):
    from pycuda import gpuarray

    theirs = gpuarray.to_gpu(np.int32([2, 7, 5, 1, 8]))
    a = ragged.RaggedArray(theirs, gpuarray.to_gpu(np.int32([0, 2, 2, 5])))
    assert a.data.pointer == theirs.ptr and a.tolist() == EXAMPLE
    flipped = a.reverse().data
    interface = flipped.__cuda_array_interface__
    view = gpuarray.GPUArray(interface["shape"], interface["typestr"], gpudata=interface["data"][0])
    assert view.get().tolist() == [7, 2, 8, 1, 5]
    assert ragged.RaggedArray(theirs[::-2], [0, 3]).tolist() == [[8, 5, 2]]
    assert ragged.RaggedArray(gpuarray.empty(0, "f4"), [0, 0]).tolist() == [[]]


def test_misaligned_and_bad_interfaces(gpu):
    raw = gpu(np.frombuffer(b"\0" + np.int32([2, 7]).tobytes(), "u1"))
    odd = Described(raw[1:], shape=(2,), typestr="<i4")
    assert (ragged.to_device(odd) + 1).tolist() == [3, 8]
    with pytest.raises(TypeError, match="byte order"):
        ragged.to_device(Described(raw, typestr=">i2"))
    with pytest.raises(ValueError, match="does not know"):
        ragged.to_device(Described(raw, data=(8, False)))


def test_the_producers_stream_is_honoured(gpu, driver):
    data, stream = gpu(np.zeros(5, "i4")), driver.Stream(NON_BLOCKING)
    data.to_host()
    driver.memset_d32_async(data.pointer, 7, 5, stream)
    padded = ragged.RaggedArray(Described(data, stream=stream.handle), [0, 2, 5]).to_padded()
    driver.memset_d32_async(data.pointer, 9, 5, stream)  # must not overtake to_padded
    stream.synchronize()
    assert padded.tolist() == [[7, 7, 0], [7, 7, 7]]


def test_the_consumers_stream_is_honoured(gpu, driver):
    result, stream = gpu.array(EXAMPLE, "i4").reverse().data, driver.Stream(NON_BLOCKING)
    seen = driver.pagelocked_zeros(5, "i4")
    result.__dlpack__(stream=stream.handle)
    driver.memcpy_dtoh_async(seen, result.pointer, stream)
    stream.synchronize()
    assert seen.tolist() == [7, 2, 8, 1, 5]


@pytest.mark.parametrize("lend", ["dlpack", "interface"])
def test_a_lent_block_is_not_reused_under_its_reader(gpu, driver, lend):
    a, stream = gpu.array(EXAMPLE, "i4"), driver.Stream(NON_BLOCKING)
    result, seen = a.reverse().data, driver.pagelocked_zeros(5, "i4")
    result.to_host()
    if lend == "dlpack":
        result.__dlpack__(stream=stream.handle)
    else:
        assert result.__cuda_array_interface__["data"][0] == result.pointer
    driver.memcpy_dtoh_async(seen, result.pointer, stream)
    del result
    others = [a.shift_left() for _ in range(50)]  # enough to take every idle block of that size
    others[-1].tolist()
    stream.synchronize()
    assert seen.tolist() == [7, 2, 8, 1, 5]


def test_pinned_memory_may_be_reused_after_an_upload(gpu, driver):
    pinned = driver.pagelocked_zeros(3, "i4")
    uploaded = ragged.to_device(pinned)
    pinned[:] = 5
    assert uploaded.tolist() == [0, 0, 0]


def test_memory_that_was_pinned_in_place(gpu, driver):
    x = np.arange(5000, dtype="i4")
    cuda, at = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(x.ctypes.data)
    assert not cuda.cuMemHostRegister_v2(at, ctypes.c_size_t(x.nbytes), 0)
    uploaded = ragged.to_device(x)
    x[:] = -1
    assert uploaded.tolist() == list(range(5000))
    assert not cuda.cuMemHostUnregister(at)


def test_large_foreign_memory_goes_back_once_its_work_is_done(gpu):
    owner = Described(gpu(np.zeros(20 << 20, "u1")))
    alive, first = weakref.ref(owner), ragged.RaggedArray(owner, [0, 20 << 20]).first_valid()
    ragged.synchronize()
    del owner
    assert (first + 1).shape == (1,) and alive() is None


class Producer:
    """Stands in for another library's array, which that library's own stream is still filling."""

    def __init__(self, x, driver, stream):
        self.x, self.driver, self.stream, self.asked = x, driver, stream, []
        x.to_host()
        driver.memset_d32_async(x.pointer, 7, x.size, stream)
        self.dtype, self.__dlpack_device__ = x.dtype, x.__dlpack_device__


class LikeCuPy(Producer):
    """As CuPy 14: both protocols speak of whichever stream is current when they are called."""

    @property
    def __cuda_array_interface__(self):
        return {**self.x.__cuda_array_interface__, "stream": getattr(self.stream, "handle", 1)}

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        self.asked.append(max_version)
        Event(self.x.runtime, self.stream.handle).hold_back(stream or 1)
        return self.x.__dlpack__(stream=-1, max_version=max_version)


class LikeJax(LikeCuPy):
    """As JAX 0.10: only DLPack waits, and its capsules have no version."""

    @property
    def __cuda_array_interface__(self):
        return {**self.x.__cuda_array_interface__, "stream": None, "version": 2}

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        return super().__dlpack__(stream=stream)


class LikeTensorFlow(Producer):
    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if stream is not None:
            raise RuntimeError("tf.Tensor does not support DLPack export with a non-None stream")
        self.stream.synchronize()
        return self.x.__dlpack__(stream=-1)


@pytest.mark.parametrize("kind", [LikeCuPy, LikeJax, LikeTensorFlow])
@pytest.mark.parametrize("on_a_side_stream", [False, True])
def test_an_array_that_is_still_being_computed(gpu, driver, kind, on_a_side_stream):
    theirs = kind(gpu(np.zeros(3, "i4")), driver, driver.Stream(NON_BLOCKING))
    with ragged.stream(driver.Stream(NON_BLOCKING) if on_a_side_stream else 0):
        a = ragged.RaggedArray(theirs, [0, 1, 3])
        assert a.data.pointer == theirs.x.pointer and a.reverse().tolist() == [[7], [7, 7]]
    assert kind is not LikeCuPy or theirs.asked == [(1, 0)]


@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
def test_the_producers_stream_may_be_destroyed_first(gpu, driver, protocol):
    theirs = LikeCuPy(gpu(np.zeros(3, "i4")), driver, driver.Stream(NON_BLOCKING))
    if protocol == "interface":
        del theirs.__dlpack_device__
    a = ragged.RaggedArray(theirs, [0, 1, 3])
    result, theirs.stream = a.reverse(), None
    del a
    gc.collect()
    assert result.tolist() == [[7], [7, 7]]


def test_versioned_capsules(gpu, monkeypatch):
    x = gpu([2, 7])
    for copy in (None, True):
        header, _ = dlpack._contents(capsule := x.__dlpack__(max_version=(1, 0), copy=copy))
        assert (header.major, header.flags) == (1, 2 if copy else 0), capsule
    monkeypatch.setattr(dlpack, "_NUMPY_HAS_VERSIONS", False)  # as on NumPy 2.0
    assert dlpack._contents(x.__dlpack__(max_version=(1, 0), copy=True))[0] is None


def test_foreign_memory_lives_until_queued_work_is_done(gpu):
    owner = Described(gpu([2, 7]))
    alive, result = weakref.ref(owner), ragged.RaggedArray(owner, [0, 2]).reverse()
    del owner
    assert alive() is not None
    assert result.tolist() == [[7, 2]] and alive() is None


def test_a_capsule_keeps_our_memory_alive(gpu):
    x = gpu([2, 7])
    alive, capsule = weakref.ref(x), x.__dlpack__()
    del x
    assert alive() is not None
    del capsule
    assert alive() is None


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f2", BFLOAT16, "f4", "c8"], ids=str)
def test_dlpack_with_cuda_core(gpu, driver, dtype):
    utils = pytest.importorskip("cuda.core.utils")
    x = gpu(np.ones((3, 2)), dtype)[1:]
    view = utils.StridedMemoryView.from_dlpack(x, stream_ptr=1)
    assert (view.ptr, view.shape, view.dtype, view.device_id) == (x.pointer, (2, 2), x.dtype, 0)
    back = ragged.to_device(OnlyDLPack(view))
    assert (back.pointer, back.dtype, back.tolist()) == (x.pointer, x.dtype, x.tolist())


def test_dlpack_options(gpu):
    x = gpu([2, 7])
    assert np.from_dlpack(x, device="cpu").tolist() == [2, 7]
    copying = SimpleNamespace(
        __dlpack_device__=x.__dlpack_device__, __dlpack__=lambda stream: x.__dlpack__(copy=True)
    )
    copied = ragged.to_device(copying)
    assert copied.pointer != x.pointer and copied.tolist() == [2, 7]
    with pytest.raises(BufferError):
        gpu(["a"]).__dlpack__()


def test_cupy(gpu):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        theirs = cupy.arange(5_000_000) + 1
        a = ragged.RaggedArray(theirs, [0, len(theirs)])
        assert a.data.pointer == theirs.data.ptr
        for convert in (cupy.asarray, cupy.from_dlpack):
            assert bool((convert(a.reverse().data) == theirs[::-1]).all())
