"""The GPU's plumbing: missing pieces, memory, threads, fork and exit."""

import os
import pickle
from importlib.util import find_spec

import numpy as np
import pytest
from helpers import EXAMPLE, assert_same, run_python

import ragged
from ragged.backends import kernel_cache
from ragged.backends.cuda.dense_primitives import RANGE
from ragged.backends.cuda.runtime import launch, pool

TRY = """
    import os, sys, ragged
    {}
    a = ragged.array([[2, 7], []])
    try:
        a.to_device().reverse()
    except ragged.DeviceError as error:
        print(ragged.cuda_available(), a.reverse().tolist(), error)
    """


def test_without_a_driver():
    said = run_python(TRY.format("import ctypes; ctypes.CDLL = lambda _: open('no libcuda')"))
    assert said.startswith("False [[7, 2], []]") and "Install the NVIDIA driver" in said


def test_device_names():
    a = ragged.array(EXAMPLE)
    assert a.to_device("cpu") is a and a.to_host() is a
    with pytest.raises(ValueError, match="'cuda:N'"):
        a.to_device("gpu")


@pytest.mark.cuda
class TestWithADevice:
    def test_without_a_visible_gpu(self):
        said = run_python(TRY.format(""), CUDA_VISIBLE_DEVICES="")
        assert said.startswith("False") and "CUDA_VISIBLE_DEVICES" in said

    @pytest.mark.skipif(not find_spec("pycuda"), reason="needs PyCUDA")
    def test_beside_pycudas_primary_context(self):
        said = run_python("""
            import numpy, pycuda.autoprimaryctx, ragged
            from pycuda import driver, gpuarray
            with ragged.stream(driver.Stream()):
                a = ragged.RaggedArray(gpuarray.to_gpu(numpy.int64([2, 7])), [0, 2]).reverse()
            with a.data.runtime as given:
                same = given is driver and a.data.runtime.context == pycuda.autoprimaryctx.context
            print(a.tolist(), same, driver.Context.get_current() == pycuda.autoprimaryctx.context)
            """)
        assert said == "[[7, 2]] True True\n"

    def test_a_gpu_that_does_not_exist(self):
        with pytest.raises(ragged.DeviceError, match="no cuda:99"):
            ragged.array(EXAMPLE, device="cuda:99")

    def test_transfers(self, gpu):
        a = gpu.array(EXAMPLE)
        assert a.to_device() is a and ragged.to_device(a.data) is a.data
        assert a.to_host().tolist() == a.copy().tolist() == EXAMPLE
        assert a.copy().data.pointer != a.data.pointer == a[0].pointer
        assert a.offsets.pointer != a._nested.levels[0].on(a.device).pointer

    def test_host_and_device_do_not_mix(self, gpu):
        here, there = ragged.array(EXAMPLE), gpu.array(EXAMPLE)
        for call in (
            lambda: here.concat(there),
            lambda: there.concat(np.ones((3, 1), int)),
            lambda: ragged.concatenate([there, here]),
            lambda: ragged.RaggedArray(here.data, there.offsets),
            lambda: here.shift_left(there.lengths),
            lambda: there.data + here.data,
        ):
            with pytest.raises(ValueError, match="to_device"):
                call()

    def test_device_array(self, gpu):
        host = np.arange(2400, dtype="i2").reshape(40, 6, 10)
        x = gpu(host)
        for key in np.s_[3, -1, 5:2, 1:4, ::-2, (1, 2, 3)] + (
            np.s_[:, None],
            np.s_[..., 1],
            np.s_[2:, ::2, ::-3],
        ):
            assert_same(x[key].to_host(), np.asarray(host[key]))
        assert (len(x), x.reshape(-1, 8).shape, x[1, 2, 3].item()) == (40, (300, 8), 83)
        assert pickle.loads(pickle.dumps(x)).tolist() == host.tolist()
        shown = np.array2string(host, separator=", ", prefix="DeviceArray(")
        assert repr(x) == f"DeviceArray({shown}, dtype=int16, device='cuda:0')"
        with pytest.raises(IndexError):
            x[40]
        with pytest.raises(ValueError, match="reshape"):
            x.reshape(7)
        with pytest.raises(TypeError, match="to_host"):
            np.asarray(x)

    def test_running_out_of_memory_leaves_arrays_usable(self, gpu):
        a = gpu.array(EXAMPLE)
        with pytest.raises(MemoryError, match="Delete other arrays"):
            a.to_padded(a.data.runtime.capacity // 24)
        assert a.reverse().tolist() == [[7, 2], [], [8, 1, 5]]

    def test_memory_is_reused_or_freed(self, gpu):
        a = gpu.array(EXAMPLE)
        a.concat(a).to_padded()
        ragged.release_memory()
        before = len(a.data.runtime.pool.blocks)
        for _ in range(20):
            a.concat(a).to_padded()
        assert len(a.data.runtime.pool.blocks) <= before + (8 if pool.pooling else 0)
        ragged.release_memory()
        assert len(a.data.runtime.pool.blocks) <= before

    @pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
    def test_after_fork(self):
        said = run_python("""
            import os, sys, ragged
            a, dropped = (ragged.array([[2, 7], []], device="cuda").reverse() for _ in "ab")
            if not os.fork():
                del dropped
                for call in (a.reverse, a.tolist, ragged.array([[1]]).to_device):
                    try:
                        call()
                    except ragged.DeviceError as error:
                        print("spawn" in str(error), ragged.cuda_available())
                sys.exit()
            print(os.wait()[1], a.tolist())
            """)
        assert said == "True False\n" * 3 + "0 [[7, 2], []]\n"

    def test_threads_and_exit(self):
        said = run_python("""
            import ctypes, threading, ragged
            def on_a_thread(work):
                thread = threading.Thread(target=work)
                thread.start(), thread.join()
            made = []
            for _ in range(3):  # the first also makes the context
                on_a_thread(lambda: made.append(ragged.array([[2, 7]], device="cuda").reverse()))
            state = made[0].data.runtime
            ragged.release_memory()
            before = len(state.pool.blocks)
            on_a_thread(made.pop), made.pop()
            ragged.release_memory()
            freed = before - len(state.pool.blocks)
            rows, current = made[0].tolist(), ctypes.c_void_p()
            state._get_current(ctypes.byref(current))
            print(freed, rows, current.value)
            made.append(made)
            """)
        assert said == "4 [[7, 2]] None\n"

    def test_a_warmed_up_cache_serves_anyone_without_a_compiler(self, tmp_path):
        cache = tmp_path / "cache"
        warm = "import os, ragged; os.umask(0o077); ragged.warm_up(['int32'], 'cuda')"
        run_python(warm, RAGGED_CACHE_DIR=str(cache))
        assert all(path.stat().st_mode & 0o004 for path in [cache, *cache.rglob("*")])
        code = """
            import sys, ragged
            sys.modules["pycuda"] = sys.modules["cuda"] = None
            a = ragged.array([[2, 7], [5]], "int32", device="cuda")
            b = a.reverse().concat(a).shift_left()[[1, 0]]
            print(ragged.cuda_available(), b.to_padded().tolist(), b.sort().sum(1).tolist())
            """
        said = run_python(code, RAGGED_CACHE_DIR=str(cache))
        assert said == "True [[5, 0, 0, 0], [2, 2, 7, 0]] [5, 11]\n"

    def test_cache_trouble_is_a_miss(self, tmp_path):
        code = "import ragged; print(ragged.array([[2, 7]], device='cuda').reverse().tolist())"
        assert run_python(code, RAGGED_CACHE_DIR=str(tmp_path)) == "[[7, 2]]\n"
        (path,) = [path for path in tmp_path.rglob("*") if path.is_file()]
        path.write_bytes(path.read_bytes()[:999])
        assert run_python(code, RAGGED_CACHE_DIR=str(tmp_path)) == "[[7, 2]]\n"
        assert kernel_cache.read(path) is not None
        assert run_python(code, RAGGED_CACHE_DIR=str(path / "not a folder")) == "[[7, 2]]\n"

    def test_a_cached_kernel_that_the_driver_refuses(self, gpu, tmp_path, monkeypatch):
        monkeypatch.setenv("RAGGED_CACHE_DIR", str(tmp_path))
        runtime, source = gpu([0]).runtime, launch.source_of(RANGE, ())
        kernel_cache.write(launch.cache_file(source, runtime.architecture), b"from elsewhere")
        monkeypatch.setattr(runtime, "kernels", {})
        monkeypatch.setattr(runtime, "modules", {})
        assert gpu.array([[2, 7]]).row_ids().tolist() == [[0, 0]]

    def test_items_past_two_to_the_32(self, gpu, monkeypatch):
        """The simulator runs only each launch's last blocks, over an unbacked first row."""
        monkeypatch.setenv("GPUSIM_LAST_BLOCKS", "3")
        if gpu([0]).runtime.capacity < 15 << 30:
            pytest.skip("needs 15 GiB on the GPU")
        huge, tail = 2**32 + 5, np.uint8([2, 7, 5, 1, 8])
        data = ragged.DeviceArray.empty((huge + 5,), tail.dtype, gpu.device)
        data.runtime.upload(data.pointer + huge, tail, data.owner)
        a = ragged.RaggedArray(data, [0, huge, huge + 2, huge + 2, huge + 5])
        assert a.reverse()[1:].tolist() == [[7, 2], [], [8, 1, 5]]
        assert a.shift_left()[1:].tolist() == [[7, 0], [], [1, 8, 0]]
        assert a.concat(gpu.array([[], [3], [], []], "u1")).data[-6:].tolist() == [2, 7, 3, 5, 1, 8]
        assert a.last_valid()[1:].tolist() == [7, 0, 8] and a[[3, 1]].tolist() == [
            [5, 1, 8],
            [2, 7],
        ]
        assert (a + 1)[3].tolist() == [6, 2, 9]
        # The notes of the tiles that are skipped read as zero, so each seems to end row 0.
        monkeypatch.setenv("GPUSIM_RACES", "0")
        assert a.sum(axis=1)[2:].tolist() == [0, 14]
        del a, data
        ragged.release_memory()
