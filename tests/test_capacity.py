"""`with_capacity`, and slots outside a CUDA graph. test_graphs.py captures them."""

import numpy as np
import pytest
from helpers import EXAMPLE

import ragged


@pytest.mark.parametrize(("rows", "items"), [(3, 5), (3, 7), (5, 5), (6, 9)])
def test_with_capacity(on, rows, items):
    a = on.array(EXAMPLE, "i4")
    for each in a, a.concat(a[:, :0]):  # on a GPU, the host lacks the second one's offsets
        made = each.with_capacity(rows, items, fill=-1)
        assert on.list(made) == [*EXAMPLE, *[[]] * (rows - 3), [-1] * (items - 5)]
        assert made.dtype == a.dtype


def test_with_capacity_of_no_rows_and_of_wide_items(on):
    assert on.list(on.array(EXAMPLE, "i4")[:0].with_capacity(0, 2)) == [[0, 0]]
    assert on.list(on.array(EXAMPLE, "i4")[:0].with_capacity(1, 0)) == [[], []]
    pairs = on.rows(np.array([[1, 2]], "i4"), [1])
    assert on.list(pairs.with_capacity(1, 3, [8, 9])) == [[[1, 2]], [[8, 9], [8, 9]]]


def test_what_with_capacity_refuses():
    a = ragged.array(EXAMPLE, "u1")
    for rows, items in (2, 5), (3, 4):
        with pytest.raises(ValueError, match="3 rows with 5 items do not fit"):
            a.with_capacity(rows, items)
    with pytest.raises(ValueError, match="does not fit in uint8"):
        a.with_capacity(3, 5, fill=-1)
    with pytest.raises(ValueError, match="one level, not 2"):
        ragged.array([EXAMPLE]).with_capacity(9, 9)
    with pytest.raises(TypeError, match="items must be an integer"):
        a.with_capacity(3, 5.5)


@pytest.fixture
def tensor(device):
    pytest.importorskip("torch")
    return lambda rows, **options: ragged.torch.tensor(rows, **options).to(device)


FIRST, SECOND = [[2.0, 7.0], [5.0], [1.0]], [[3.0], [4.0, 8.0, 6.0, 9.0]]


def on_each_row(function):
    return lambda t: t.with_data(function(t[..., None].transpose(1, 2)).data[:, 0])


def test_a_refilled_slot_remembers_nothing(tensor, device):
    import torch

    pooled = on_each_row(lambda x: torch.nn.functional.max_pool1d(x, 3, 1, 1))
    slot, keep = tensor(FIRST).with_capacity(3, 6, -1), np.array([True, False, True, True])
    array, address = slot.to_array(), slot.data.data_ptr()
    twin = tensor([*FIRST, [-1.0, -1.0]])

    def answers(t, a):
        results = [
            t,
            t.offsets,
            t.lengths,
            t.lod,
            t.lod[0],
            t.to_padded(),
            t.sort(axis=1),
            t[1],
            t[1:],
        ]
        results += [t.max(axis=1, fill=0), t.concat(1).to_mask(), t.varlen().cu_seqlens, pooled(t)]
        results += [a.offsets, a[keep], *a.combinations(2), *ragged.cartesian(twin.to_array(), a)]
        held.append(results)  # a cached plan lives as long as its result
        return [x.tolist() for x in results], t.max_length, t.lod == twin.lod

    held = []
    assert answers(slot, array) == answers(twin, twin.to_array())
    for batch in SECOND, [[], [], [1.0] * 6], []:
        rows = [*batch, *[[]] * (3 - len(batch)), [-1.0] * (6 - sum(map(len, batch)))]
        assert slot.refill_(ragged.torch.tensor(batch)) is slot
        fresh = tensor(rows)
        assert answers(slot, array) == answers(fresh, fresh.to_array())
        assert slot.tolist() == rows and slot.data.data_ptr() == address


def test_copies_of_a_slot_keep_their_rows(tensor, device):
    slot = tensor(FIRST).with_capacity(3, 5)
    copies = [slot.clone(), slot.copy(), slot.to_array().copy(), slot.concat(slot[:, :0])]
    if device != "cpu":
        copies += [slot.cpu(), slot.to_array().to_host()]
    offsets = slot.offsets
    slot.refill_(tensor(SECOND))
    assert [x.tolist() for x in copies] == [[*FIRST, [0.0]]] * len(copies)
    assert offsets.tolist() == [0, 2, 3, 4, 5]
    assert slot.refill_(slot[1:2]).tolist() == [SECOND[1], [], [], [0.0]]


def test_a_refill_between_forward_and_backward_is_an_error(tensor):
    slot, other = [tensor(FIRST).with_capacity(3, 5).requires_grad_() for _ in range(2)]
    stale, fresh = slot.last_valid().sum(), other.last_valid().sum()
    slot.refill_(tensor(SECOND))
    with pytest.raises(RuntimeError, match="changed by refill_"):
        stale.backward()
    fresh.backward()
    assert other.grad.tolist() == [[0, 1], [1], [1], [1]]


def test_what_refill_refuses(tensor):
    batch = tensor(FIRST)
    slot = batch.with_capacity(3, 4)
    for other in batch, slot + 1, slot.clone(), batch.with_data(slot.data)[:]:
        with pytest.raises(TypeError, match="that with_capacity returned"):
            other.refill_(batch)
    for wrong, error, message in (
        (tensor(SECOND), ValueError, "5 items do not fit"),
        (tensor([[1.0]] * 4), ValueError, "4 rows"),
        (tensor([[1]]), ValueError, "has torch.int64 items"),
        (batch[..., None], ValueError, r"items of shape \(1,\)"),
        (FIRST, TypeError, "not list"),
        (tensor(FIRST, requires_grad=True), RuntimeError, "passes no gradient"),
    ):
        with pytest.raises(error, match=message):
            slot.refill_(wrong)
    with pytest.raises(RuntimeError, match="passes no gradient"):
        tensor(FIRST, requires_grad=True).with_capacity(3, 4).refill_(batch)
    assert slot.tolist() == [*FIRST, []]
