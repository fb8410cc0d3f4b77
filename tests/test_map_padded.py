"""map_padded, and the classes of similar length behind it and behind the other layers."""

import gc

import numpy as np
import pytest

torch = pytest.importorskip("torch")
from by_row import LAYER_LENGTHS, Batch, assert_follows_the_rule  # noqa: E402

import ragged  # noqa: E402
from ragged.torch import RaggedTensor, length_classes, map_padded  # noqa: E402


def on_either(function, *tensors, **options):
    """map_padded on ragged tensors, and the function itself on a dense batch of one."""
    if isinstance(tensors[0], RaggedTensor):
        return map_padded(function, *tensors, **options)
    return function(*tensors, torch.ones(1, tensors[0].shape[1]).bool())


def mixed(x, row, mask):
    scores = (x @ x.mT).masked_fill(~mask[:, None], -torch.inf)
    return scores.softmax(-1) @ x + row[:, None]


CASES = {
    "attention": lambda x: on_either(mixed, x.t, x.row),
    "two results": lambda x: on_either(lambda a, b, _: (a.cumsum(1), a.sum(-1) * b), x.t, x.v),
    "per row": lambda x: on_either(lambda a, m: a.sum(1) * m.sum(1)[:, None], x.t, per_row=True),
    "other lengths": lambda x: on_either(
        lambda a, b, _: a + b.sum(1, keepdim=True), x.t, x.u[:, 1:3]
    ),
    "moved": lambda x: on_either(lambda a, _: a.cumsum(-1)[:, :3], x.t.mT),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("lengths", LAYER_LENGTHS)
def test_follows_the_rule(name, lengths):
    assert_follows_the_rule(CASES[name], Batch(LAYER_LENGTHS[lengths]))


def test_a_batch_with_no_rows():
    x = Batch([]).ragged()
    assert CASES["attention"](x).shape == (0, None, 8)
    assert CASES["per row"](x).shape == (0, 8)


def test_outer_levels_are_kept():
    t = ragged.torch.tensor([[[1, 2], []], [[3]]])
    assert map_padded(lambda x, _: x.cumsum(1), t).tolist() == [[[1, 3], []], [[3]]]
    assert map_padded(lambda x, _: x.sum(1), t, per_row=True).tolist() == [[3, 0], [3]]


@pytest.mark.parametrize("seed", range(3))
def test_padding_is_a_small_share_and_calls_are_few(seed):
    lengths = np.random.default_rng(seed).lognormal(2, 1.2, 3000).astype(int)
    shapes = []
    t = RaggedTensor.from_lengths(torch.ones(lengths.sum()), lengths)
    map_padded(lambda x, _: shapes.append(x.shape) or x, t)
    assert sum(rows * width**2 for rows, width in shapes) < 1.4 * (lengths**2).sum()
    assert len(shapes) <= 25 + (lengths >= 128).sum()


def test_long_rows_are_not_copied():
    t, addresses = RaggedTensor.from_lengths(torch.ones(700), [300, 150, 250]), []
    map_padded(lambda x, _: addresses.append(x.data_ptr()) or x, t)
    assert addresses == [row.data_ptr() for row in t.data.split([300, 150, 250])]


def test_a_plan_is_reused_and_is_freed_with_its_rows():
    gc.collect()
    before, t = len(length_classes._plans), Batch().ragged().t
    with torch.inference_mode():
        map_padded(lambda x, _: x, t)
    assert length_classes.length_classes([t * 2]) is length_classes.length_classes([t])
    map_padded(lambda x, mask: x * mask[..., None], t).sum().backward()
    del t
    gc.collect()
    assert len(length_classes._plans) == before


def test_mistakes_are_named():
    x = Batch().ragged()
    with pytest.raises(ValueError, match="one entry for each of the 5 rows"):
        map_padded(lambda a, w, _: a, x.t, x.w)
    with pytest.raises(ValueError, match="per_row=True"):
        map_padded(lambda a, _: a.sum(1), x.t)
    with pytest.raises(ValueError, match="fixed shape"):
        map_padded(lambda a, _: a, x.t, per_row=True)
    with pytest.raises(ValueError, match="equally many rows"):
        map_padded(lambda a, b, _: a, x.t, x.t[1:])
    with pytest.raises(TypeError, match="must be a RaggedTensor"):
        map_padded(lambda a, _: a, x.row)
