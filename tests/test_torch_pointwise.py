"""Pointwise functions, transposes and refusals, by the rule in by_row.py."""

import pytest

torch = pytest.importorskip("torch")
from by_row import Batch, assert_follows_the_rule, assert_one_graph  # noqa: E402
from torch.nn import functional  # noqa: E402

import ragged  # noqa: E402

CASES = {
    "operators": lambda x: (2 - x.t * x.u) / (1 + x.t**2) + x.w[0] - x.row[:, None],
    "activation": lambda x: functional.gelu(x.t) + x.t,
    "special": lambda x: torch.special.ndtr(x.t) + torch.polygamma(1, x.t.abs() + 1),
    "two results": lambda x: tuple(torch.frexp(x.t.detach())),
    "complex": lambda x: (torch.complex(x.t, x.u).conj() * 2).imag,
    "promotion": lambda x: x.v.float() * x.ids,
    "type_as": lambda x: x.ids.type_as(x.t) + x.w[0, 0].type_as(x.v),
    "new_zeros": lambda x: x.t + x.t.new_ones(x.t.size(0), 1, x.t.size(-1)),
    "new_full with the rows": lambda x: x.t.new_full((*x.t.shape[:2], 3), 2.0),
    "transpose": lambda x: x.h.transpose(1, 2),
    "transpose items": lambda x: x.h.transpose(-1, -2),
    "mT": lambda x: (x.t.mT, x.h.mT, x.t.mT.mT),
    "permute": lambda x: (x.h.permute(0, 3, 1, 2), torch.permute(x.h, (0, 3, 2, 1))),
    "movedim": lambda x: (x.h.movedim(1, -1), torch.movedim(x.h, (3, 1), (1, 2))),
    "moved twice": lambda x: x.h.transpose(1, 3).transpose(1, 2).contiguous().permute(0, 3, 1, 2),
    "moved with moved": lambda x: torch.where(x.t.mT > 0, x.t.mT, x.u.mT.exp()).float(),
    "moved with a vector": lambda x: x.h.transpose(1, 2) * x.w[0, :4] + x.table[:2, None, :4],
    "moved with channels": lambda x: x.t.mT * x.w[0][:, None] + x.row[:, :, None],
    "time first and back": lambda x: (x.t.transpose(0, 1) * x.row + x.w[0]).transpose(1, 0),
}


@pytest.mark.parametrize("name", CASES)
def test_follows_the_rule(name, device):
    assert_follows_the_rule(CASES[name], Batch(device=device))


def test_one_graph(device):
    cases = [case for name, case in CASES.items() if name != "promotion"]
    assert_one_graph(cases, device)


def test_sizes():
    t = Batch().ragged().h
    assert (t.size(), t.size(1), t.size(-1), t.dim(), t.numel()) == (
        (5, None, 2, 4),
        None,
        4,
        4,
        88,
    )
    assert t.is_floating_point() and not t.is_cuda and not torch.is_complex(t)
    moved = t.transpose(1, 2)
    assert (moved.shape, moved.lengths.tolist(), len(moved)) == (
        (5, 2, None, 4),
        [3, 0, 5, 1, 2],
        5,
    )
    assert moved.data.data_ptr() == t.data.data_ptr()
    assert repr(moved).endswith(").movedim(1, 2)")


def test_the_inner_of_two_ragged_axes_moves():
    t = ragged.torch.tensor(ragged.array([[[[1, 2]], []], [[[3, 4], [5, 6]]]], levels=2))
    assert t.mT.shape == (2, None, 2, None)
    assert (t.mT * torch.tensor([[1], [-1]])).mT.tolist() == [[[[1, -2]], []], [[[3, -4], [5, -6]]]]
    for dims in ((0, 1), (1, 2), (1, 3)):
        with pytest.raises(TypeError, match="Only the innermost"):
            t.transpose(*dims)


@pytest.mark.parametrize(
    "call",
    [
        lambda t: t.reverse(),
        lambda t: t.sum(1),
        lambda t: t.to_padded(),
        lambda t: t.tolist(),
        lambda t: t.map(torch.exp),
        lambda t: torch.softmax(t, -1),
        lambda t: functional.layer_norm(t, (8,)),
        lambda t: functional.linear(t, torch.ones(8, 8)),
        lambda t: ragged.concatenate([t, t]),
    ],
)
def test_a_moved_tensor_must_be_moved_back(call):
    with pytest.raises(TypeError, match=r"Move it back first, with t\.movedim\(2, 1\)"):
        call(Batch().ragged().t.mT)


def test_operands_whose_ragged_axes_do_not_line_up_are_refused():
    x = Batch().ragged()
    for other in (x.t, x.h.transpose(1, 2)):
        with pytest.raises(ValueError, match="different places"):
            x.t.mT + other


def test_every_tensor_attribute_exists_or_has_advice():
    t = Batch().ragged().t
    for name in dir(torch.Tensor):
        if name[0] != "_" and not hasattr(type(t), name):
            with pytest.raises(TypeError, match=rf"does not support Tensor\.{name}\. \w"):
                getattr(t, name)
            assert not hasattr(t, name)
    with pytest.raises(TypeError, match=r"t = t\.mul\("):
        t.mul_(2)
    with pytest.raises(AttributeError, match="no attribute 'misspelt'"):
        _ = t.misspelt


def test_a_function_that_mixes_items_is_never_sent_to_map():
    with pytest.raises(TypeError, match="each row") as raised:
        torch.fft.fft(Batch().ragged().v)
    assert "t.map(" not in str(raised.value)
