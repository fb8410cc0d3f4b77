"""Tensors at the edges: quantiles of no items, and searches among large integers."""

import pytest

torch = pytest.importorskip("torch")

from ragged.torch import RaggedTensor, tensor  # noqa: E402


@pytest.mark.parametrize("item", [(), (2,)])
@pytest.mark.parametrize("lengths", [[], [0, 0], [2, 1]])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_quantile_of_no_items_has_a_zero_gradient(item, lengths, axis):
    data = torch.ones((sum(lengths), *item), requires_grad=True)
    t = RaggedTensor.from_lengths(data, lengths)
    options = {"where": t > 1} if sum(lengths) else {}
    for result in (t.median(axis=axis, **options), t.quantile(0.3, axis, fill=0, **options)):
        (gradient,) = torch.autograd.grad(result.sum(), data)
        assert torch.equal(gradient, torch.zeros_like(data))


def test_large_integers_are_searched_exactly():
    ids = tensor([[2**60 - 1, 2**60, 2**60 + 1]])
    floats = tensor([[2.0**60]]).requires_grad_()
    assert ids.searchsorted(floats, side="right").tolist() == [[2]]
    assert floats.searchsorted(ids).tolist() == [[0, 0, 1]]
    assert ids.isin(floats).tolist() == [[False, True, False]]
    assert ids.find(2.0**60).tolist() == [1]
