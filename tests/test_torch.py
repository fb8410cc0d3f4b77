import numpy as np
import pytest
from helpers import BFLOAT16, EXAMPLE, NESTED, run_python

import ragged

torch = pytest.importorskip("torch")
from torch_versions import IS_OLDEST, needs_newer_torch  # noqa: E402

rnn = torch.nn.utils.rnn


@pytest.mark.parametrize("dtype", ["?", "i2", "f2", BFLOAT16, "f4", "c8"], ids=str)
def test_jagged_round_trip_shares_memory(device, dtype):
    a = ragged.array([np.ones((2, 3)), np.ones((0, 3)), np.zeros((1, 3))], dtype, device=device)
    nested = a.to_torch()
    assert [row.tolist() for row in nested.unbind()] == a.tolist()
    back = ragged.from_torch(nested)
    assert back.dtype == a.dtype and back.device == device and back.tolist() == a.tolist()
    nested.values()[0] = 0
    nested.offsets()[1] = 0
    assert a.tolist()[0] == back.tolist()[0] == [[0] * 3, [1] * 3]


@needs_newer_torch("to_padded_tensor for jagged tensors")
def test_pytorch_pads_to_the_longest_row(device):
    nested = ragged.array(EXAMPLE, "f4", device=device).to_torch()
    assert nested.to_padded_tensor(0).shape == (3, 3)


def test_holes_and_offsets_that_start_late(device):
    values, make = torch.arange(8, device=device), torch.nested.nested_tensor_from_jagged
    offsets, lengths = (
        torch.tensor([1, 3, 3, 7], device=device),
        torch.tensor([1, 0, 2], device=device),
    )
    assert ragged.from_torch(make(values, offsets, lengths)).tolist() == [[1], [], [3, 4]]
    assert ragged.from_torch(make(values, offsets.int())).tolist() == [[1, 2], [], [3, 4, 5, 6]]


@pytest.mark.parametrize("lengths", [[2, 5, 1, 5], [3, 2, 2], [1]])
def test_packed_sequences(device, lengths):
    rows = [torch.randn(n, 2, device=device) for n in lengths]
    a, theirs = ragged.from_torch(rows), rnn.pack_sequence(rows, lengths == sorted(lengths)[::-1])
    assert ragged.from_torch(theirs).tolist() == [row.tolist() for row in rows]
    ours = a.to_packed_sequence()
    assert ours.batch_sizes.tolist() == theirs.batch_sizes.tolist()
    assert [row.tolist() for row in rnn.unpack_sequence(ours)] == a.tolist()


def test_tensors_as_data(device):
    strided = torch.arange(12, dtype=torch.bfloat16, device=device).reshape(3, 4).T
    a = ragged.RaggedArray.from_lengths(strided, torch.tensor([1, 3], device=device))
    assert a.dtype == BFLOAT16 and a.tolist() == [strided[:1].tolist(), strided[1:].tolist()]


def test_read_only_data_is_not_handed_over():
    data = np.frombuffer(bytes(16), "i8")
    ragged.RaggedArray(data, [0, 2]).to_torch().values()[0] = 5
    assert data.tolist() == [0, 0]


def test_what_pytorch_cannot_hold():
    learning = torch.ones(2, 3, requires_grad=True)
    jagged = torch.nested.nested_tensor_from_jagged(learning, torch.tensor([0, 2]))
    for call, message in [
        (ragged.array(NESTED).to_torch, "one ragged axis"),
        (ragged.array(EXAMPLE).to_packed_sequence, "row 1 is empty"),
        (ragged.array([["a"]]).to_torch, "cannot hold"),
        (lambda: ragged.from_torch([learning]), "detach"),
        (lambda: ragged.from_torch(jagged), "detach"),
        (lambda: ragged.RaggedArray(learning, [0, 2]), "detach"),
        (lambda: ragged.from_torch(jagged.detach().transpose(1, 2)), "axis 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="from_padded"):
        ragged.from_torch(torch.ones(2, 2))


LOADER = """
import numpy as np, torch, ragged

def collate(rows):
    large = ragged.RaggedArray(np.arange(10**6), [0, 10**6]).reverse()
    return ragged.array(rows, "int16"), int(large.data[0]), ragged.get_num_threads()

if __name__ == "__main__":
    collate([])  # the parent's threads are running before the workers start
    rows = ragged.array([[1], [], [2, 3]], "int16")
    loader = torch.utils.data.DataLoader(
        rows, 3, num_workers=1, collate_fn=collate, multiprocessing_context={!r}, timeout=120
    )
    print(list(loader))
"""


@pytest.mark.parametrize(("method", "ours"), [("fork", "3"), ("fork", ""), ("spawn", "")])
def test_data_loader_workers(tmp_path, method, ours):
    (tmp_path / "main.py").write_text(LOADER.format(method))
    said = run_python(
        "import runpy; runpy.run_path('main.py', run_name='__main__')",
        tmp_path,
        RAGGED_NUM_THREADS=ours,
        OMP_NUM_THREADS="2",
        RAGGED_HOST_BACKEND="numba",
    )
    assert said == f"[(RaggedArray([[1], [], [2, 3]], dtype=int16), 999999, {ours or 1})]\n"


def test_tensors_of_one_lod_share_their_ragged_axis(device):
    a = ragged.array(EXAMPLE, "f4", device=device)
    assert (a.to_torch() + (a * 2).to_torch()).values().tolist() == [6, 21, 15, 3, 24]
    offsets = torch.tensor([0, 2, 2, 5], dtype=torch.int32, device=device)
    x = torch.nested.nested_tensor_from_jagged(ragged.to_torch(a.data), offsets)
    assert (x + ragged.from_torch(x).reverse().to_torch()).values().tolist() == [9, 9, 13, 2, 13]
    a.to_torch().offsets()[1] = 0
    assert a.to_torch().offsets().tolist() == [0, 2, 2, 5]


def test_an_empty_tensor_has_no_say(device):
    rows = [torch.tensor([11, 12], device=device), torch.tensor([], device=device)]
    a = ragged.from_torch(rows)
    assert (a.dtype, a.device, a.tolist()) == (np.int64, device, [[11, 12], []])
    with pytest.raises(ValueError, match="does not fit in float64"):
        ragged.from_torch([rows[0] + 2**53, torch.tensor([0.5], device=device)])


def test_parameters_are_taken_where_no_gradient_is_wanted(device):
    table, ids = torch.nn.Embedding(9, 2, device=device), ragged.array(EXAMPLE)
    with torch.no_grad():
        assert ragged.take(table.weight, ids)[0].tolist() == table.weight[[2, 7]].tolist()


def test_dense_bfloat16_goes_back_without_a_copy(device):
    padded = ragged.array(EXAMPLE, BFLOAT16, device=device).to_padded()
    tensor = ragged.to_torch(padded)
    tensor[1] = 4
    assert tensor.dtype == torch.bfloat16 and padded.tolist() == tensor.tolist()


def test_what_pytorch_does_to_a_tensor_afterwards():
    for dtype in (torch.float32, torch.bfloat16):
        tensor = torch.arange(5, dtype=dtype)
        a = ragged.RaggedArray(tensor, [0, 2, 5])
        with pytest.raises(RuntimeError, match="resiz"):
            tensor.resize_(10**6)
        tensor.set_(torch.ones(1, dtype=dtype))
        if not IS_OLDEST:  # which cannot take a read-only array
            torch.from_dlpack(a.offsets)[1] = 10**9
        assert a.reverse().tolist() == [[1, 0], [4, 3, 2]]
    assert ragged.RaggedArray(torch.tensor([2j]).conj().imag, [0, 1]).tolist() == [[-2]]


def test_nested_tensors_take_the_quick_way_through_array():
    nested = ragged.array(EXAMPLE).to_torch()
    assert ragged.array(nested, "i1").tolist() == EXAMPLE


@pytest.mark.cuda
def test_a_pytorch_with_no_gpu(gpu, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ragged.DeviceError, match="has no GPU"):
        gpu.array(EXAMPLE).to_torch()


@pytest.mark.parametrize("imports", ["ragged, torch", "torch._dynamo, ragged"])
def test_torch_compile_breaks_its_graph(imports):
    said = run_python(f"""
        import {imports}
        outside = ragged.array([[1.0], [2.0, 4.0]], "f4")
        @torch.compile(backend="eager")
        def f(x):
            inside = ragged.RaggedArray(x * 2, [0, 2, 3]).reverse().to_padded()
            return torch.from_numpy(inside) + ragged.to_torch(outside.cumsum(1).to_padded())
        print(f(torch.arange(3.0)).tolist())
        """)
    assert said == "[[3.0, 0.0], [6.0, 6.0]]\n"
