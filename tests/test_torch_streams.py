"""Sharing a GPU with PyTorch: its streams, its current device and its memory."""

import pytest
from helpers import EXAMPLE

import ragged

torch = pytest.importorskip("torch")
pytestmark = [pytest.mark.cuda, pytest.mark.torch_cuda]


def queued(values, stream):
    """A tensor whose values are still on their way, on `stream`."""
    with torch.cuda.stream(stream):
        return torch.tensor(values).pin_memory().to("cuda", non_blocking=True)


def fetched(tensor):
    """Waits only for the current stream."""
    host = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)
    host.copy_(tensor, non_blocking=True)
    torch.cuda.current_stream().synchronize()
    return host.tolist()


@pytest.mark.parametrize("ours", ["legacy", "the producer's", "a third"])
def test_side_streams_in_both_directions(ours):
    producer, consumer = torch.cuda.Stream(), torch.cuda.Stream()
    chosen = {"legacy": 0, "the producer's": producer, "a third": torch.cuda.Stream()}[ours]
    with torch.cuda.stream(producer):
        a = ragged.RaggedArray(queued([2, 7, 5, 1, 8], producer), [0, 2, 2, 5])
    with ragged.stream(chosen):
        padded = a.reverse().to_padded()
    with torch.cuda.stream(consumer):
        assert fetched(ragged.to_torch(padded)) == [[7, 2, 0], [0, 0, 0], [8, 1, 5]]


@pytest.mark.parametrize("index", [0, 1])
def test_a_stream_from_torch_accelerator(second_gpu, index):
    device, side = f"cuda:{index}", torch.cuda.Stream(index)
    a = ragged.array(EXAMPLE, device=device)
    for stream in torch.cuda.default_stream(index), side:
        with torch.cuda.stream(stream):
            generic = torch.accelerator.current_stream()
        with ragged.stream(generic):
            flipped = a.reverse()
        assert flipped.data.owner.home.handle == (stream.cuda_stream or 1)  # 1 is the legacy one
        assert flipped.tolist() == [[7, 2], [], [8, 1, 5]]
    with pytest.raises(TypeError, match="stream takes"), ragged.stream(torch.Stream("cpu")):
        pass


def test_pytorchs_current_gpu(second_gpu):
    there = torch.arange(5, device=second_gpu)
    a = ragged.RaggedArray(there, [0, 2, 5]).reverse()
    assert (a.device, a.to_torch().values().tolist()) == (second_gpu, [1, 0, 4, 3, 2])
    assert ragged.to_device(there[:0]).device == second_gpu and torch.cuda.current_device() == 0
    assert str(ragged.to_torch(a.data[:0]).device) == second_gpu
    torch.cuda.set_device(1)
    try:
        assert ragged.array(EXAMPLE, device="cuda").reverse().device == second_gpu
    finally:
        torch.cuda.set_device(0)
    assert ragged.array(EXAMPLE, device="cuda").device == "cuda:0"


@pytest.mark.parametrize("side", [False, True])
def test_a_tensor_goes_back_to_pytorch_when_it_is_dropped(side):
    before, tensor = (
        torch.cuda.memory_allocated(),
        torch.empty(100 << 20, dtype=torch.uint8, device="cuda"),
    )
    with ragged.stream(torch.cuda.Stream() if side else 0):
        first = ragged.RaggedArray(tensor, [0, len(tensor)]).first_valid()
    del tensor
    assert first.shape == (1,) and torch.cuda.memory_allocated() == before


@pytest.mark.parametrize("as_handle", [False, True])
def test_pytorch_does_not_reuse_memory_that_we_are_reading(as_handle):
    side, default = torch.cuda.Stream(), torch.cuda.current_stream()
    a = ragged.RaggedArray(queued([2, 7, 5], default), [0, 3])
    with ragged.stream(side.cuda_stream if as_handle else side):
        result = a.reverse()
    del a
    assert [fetched(queued([0, 0, 0], default)) for _ in range(9)] == [[0, 0, 0]] * 9
    assert result.tolist() == [[5, 7, 2]]


def test_a_mask_that_pytorch_changes_is_read_again():
    a = ragged.array(EXAMPLE, device="cuda")
    mask = a > 2
    assert a[mask].tolist() == [[7], [], [5, 8]]
    for value, wanted in ((True, EXAMPLE), (False, [[], [], []])):
        ragged.to_torch(mask.data).fill_(value)
        assert a[mask].tolist() == wanted


def test_empty_tensors_and_bfloat16():
    for tensor in (torch.zeros(0, 3, device="cuda"), torch.ones(2, device="cuda").bfloat16()):
        back = torch.from_dlpack(ragged.RaggedArray(tensor, [0, len(tensor)]).reverse().data)
        assert (back.dtype, back.device, back.tolist()) == (
            tensor.dtype,
            tensor.device,
            tensor.tolist(),
        )
