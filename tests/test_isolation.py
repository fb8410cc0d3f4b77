"""Nothing that a caller does to what they gave us, or got from us, changes an array's rows."""

import os
import pickle

import numpy as np
import pytest
from helpers import EXAMPLE, run_python

import ragged


def out_of_band(a):
    buffers = []
    pickle.dumps(a, 5, buffer_callback=buffers.append)
    return np.frombuffer(buffers[-1], np.int64)


@pytest.mark.parametrize("repeats", [1, 5000])
@pytest.mark.parametrize(
    "offsets_of",
    [
        lambda a: a.offsets,
        lambda a: a.lod[0],
        lambda a: a.lengths,
        lambda a: a.to_arrow().offsets.to_numpy(),
        lambda a: a.to_awkward().layout.offsets.data,
        lambda a: a.varlen().cu_seqlens,
        lambda a: out_of_band(a.lod),
        out_of_band,
    ],
)
def test_writing_to_offsets(on_host, offsets_of, repeats):
    a = ragged.array(EXAMPLE * repeats)
    np.add.at(offsets_of(a), 1, 10**9)  # which ignores the read-only flag
    assert (
        a.reverse().reverse().tolist()
        == pickle.loads(pickle.dumps(a)).tolist()
        == EXAMPLE * repeats
    )
    assert a.lod.tolist()[0][:3] == a.to_arrow().offsets.to_pylist()[:3] == [0, 2, 2]


def test_offsets_are_not_copied_each_time(on):
    a = on.array(EXAMPLE * 5000)
    if on.name == "cuda":
        assert a.offsets.pointer == a.offsets.pointer
    else:
        assert np.shares_memory(a.offsets, a.lod[0])


@pytest.mark.parametrize(
    "data_of",
    [
        lambda given, a: given,
        lambda given, a: a.data,
        lambda given, a: a.flatten(),
        lambda given, a: a.varlen().data,
        lambda given, a: a[...].data,
        lambda given, a: a[0],
        lambda given, a: ragged.to_device(a, a.device).data,
    ],
)
def test_reshaping_the_data(on, data_of):
    given = on(np.arange(6))
    a = ragged.RaggedArray(given, [0, 6])
    data_of(given, a).shape = (2, 3)
    assert (a.data.shape, a.reverse().tolist()) == ((6,), [[5, 4, 3, 2, 1, 0]])


def test_retyping_the_data_or_its_owner():
    a = ragged.array(EXAMPLE).reverse()
    a.data.base.shape = (1, 5)
    a.data.dtype = np.int8
    assert a.data.tolist() == [7, 2, 8, 1, 5] and a.reverse().tolist() == EXAMPLE


def test_row_ids_too_large_for_their_offsets(on):
    with pytest.raises(ValueError, match="return_inverse"):
        ragged.RaggedArray.from_row_ids(on([1, 2]), on([0, 2**63 - 1]))
    with pytest.raises(MemoryError, match="return_inverse"):
        ragged.RaggedArray.from_row_ids(on([1, 2]), on([0, 2**48]))


@pytest.mark.cuda
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_comparing_changes_neither_array():
    said = run_python("""
        import os, ragged
        host = ragged.array([[2, 7, 9], [9]])
        gpu = ragged.array([[2, 7], []], device="cuda").concat(9)
        print(gpu.lod == host.lod, host.lod == gpu.lod)
        if not os.fork():
            print(host.reverse().tolist(), flush=True)
            os._exit(0)
        os.wait()
        """)
    assert said == "True True\n[[9, 7, 2], [9]]\n"
