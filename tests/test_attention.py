"""Attention, and PyTorch's transformer modules, give what they give on each row alone."""

import pytest

torch = pytest.importorskip("torch")

from by_row import LAYER_LENGTHS, Batch, assert_follows_the_rule  # noqa: E402
from torch.nn.functional import scaled_dot_product_attention as sdpa  # noqa: E402

from ragged.torch.handlers.attention import attend  # noqa: E402

each_batch = pytest.mark.parametrize("lengths", LAYER_LENGTHS.values(), ids=LAYER_LENGTHS)


def heads(t, count=2):
    return t.unflatten(-1, (count, -1)).transpose(1, 2)


def dense(x):
    return heads(x.matrices.mT)


ATTENTION = {
    "self": lambda x, **how: sdpa(heads(x.t), heads(x.u), x.h.transpose(1, 2), **how),
    "scale": lambda x, **how: sdpa(heads(x.t), heads(x.u), heads(x.t)[..., :3], scale=0.3, **how),
    "no heads": lambda x, **how: sdpa(x.t, x.u, x.t, **how),
    "fewer keys": lambda x, **how: sdpa(x.t, x.u[:, 1::2], x.t[:, 1::2], **how),
    "fewer queries": lambda x, **how: sdpa(heads(x.t[:, 2:]), heads(x.u), heads(x.t), **how),
    "grouped": lambda x, **how: sdpa(
        heads(x.t, 4), heads(x.u[..., :4]), heads(x.t), enable_gqa=True, **how
    ),
    "dense queries": lambda x, **how: sdpa(dense(x), heads(x.t), heads(x.u), **how),
    "dense keys": lambda x, **how: sdpa(heads(x.t), dense(x), dense(x) * 2, **how),
    "shared queries": lambda x, **how: sdpa(x.w[None], x.t, x.u, **how),
    "shared keys": lambda x, **how: sdpa(x.t, x.w, x.table.mT, **how),
}


@each_batch
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("name", ATTENTION)
def test_attention_equals_each_row_alone(name, is_causal, lengths):
    assert_follows_the_rule(lambda x: ATTENTION[name](x, is_causal=is_causal), Batch(lengths))


def windowed(q, k, v, window, is_causal):
    behind = torch.arange(q.shape[-2])[:, None] - torch.arange(k.shape[-2])
    return sdpa(q, k, v, (behind < window) & (behind >= 0 if is_causal else behind > -window))


@each_batch
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("window", [1, 3])
@pytest.mark.parametrize("keys", [slice(None), slice(1, None, 2)])
def test_a_window_limits_how_far_a_query_sees(keys, window, is_causal, lengths):
    def case(x, function=windowed):
        u = x.u if keys == slice(None) else x.u[:, keys]
        return function(heads(x.t), heads(u), heads(u * 2), window=window, is_causal=is_causal)

    assert_follows_the_rule(case, Batch(lengths), lambda x: case(x, attend))
