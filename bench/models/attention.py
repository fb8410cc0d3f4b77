"""Attention alone, and a training step of ``nn.TransformerEncoderLayer``, on skewed lengths."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention as attention

from ragged.torch import RaggedTensor

Contestants = dict[str, Callable[[], object]]


def _lengths(rows: int, median: int, scale: float) -> Tensor:
    drawn = np.random.default_rng(0).lognormal(np.log(median), 0.7, max(round(rows * scale), 2))
    return torch.from_numpy(drawn.round().clip(1).astype(np.int64))


def _mask(lengths: Tensor) -> Tensor:
    return torch.arange(int(lengths.max())) < lengths[:, None]


def _padded(x: Tensor, mask: Tensor) -> Tensor:
    slots = x.new_zeros(mask.numel(), *x.shape[1:])
    return slots.index_copy_(0, mask.flatten().nonzero()[:, 0], x).unflatten(0, mask.shape)


def _unpadded(x: Tensor, mask: Tensor) -> Tensor:
    return x.flatten(0, 1).index_select(0, mask.flatten().nonzero()[:, 0])


def _contestants(
    forwards: list[Callable[[], Tensor]], leaves: list[Tensor], lengths: Tensor, item: Any
) -> Contestants:
    """A training step around each function, which gives flat items of the shape `item`."""
    target = torch.randn(int(lengths.sum()), *item)

    def step(forward: Callable[[], Tensor]) -> Tensor:
        loss = nn.functional.mse_loss(forward(), target)
        torch.autograd.grad(loss, leaves)
        return loss.detach()

    steps: Contestants = {forward.__name__: partial(step, forward) for forward in forwards}
    return steps | {"share": lambda: _mask(lengths).float().mean().item()}


def _by_heads(q: Any, k: Any, v: Any, mask: Tensor | None = None) -> Any:
    """Attention on ``(B, steps, H, d)``."""
    return attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), mask).transpose(1, 2)


def _by_jagged(flat: list[Tensor], lengths: Tensor) -> Tensor:
    offsets = nn.functional.pad(lengths.cumsum(0), (1, 0))
    extremes: Any = {"min_seqlen": int(lengths.min()), "max_seqlen": int(lengths.max())}
    q, k, v = (torch.nested.nested_tensor_from_jagged(x, offsets, **extremes) for x in flat)
    return _by_heads(q, k, v).values()


def _by_loop(flat: list[Tensor], lengths: Tensor) -> Tensor:
    split = [x[None].split(lengths.tolist(), dim=1) for x in flat]
    return torch.cat([_by_heads(*row) for row in zip(*split, strict=True)], dim=1).squeeze(0)


def _attention(rows: int, median: int, scale: float) -> Contestants:
    torch.manual_seed(0)
    lengths, item = _lengths(rows, median, scale), (4, 32)
    flat = [torch.randn(int(lengths.sum()), *item, requires_grad=True) for _ in range(3)]

    def ragged() -> Tensor:
        q = RaggedTensor.from_lengths(flat[0], lengths)
        return _by_heads(q, q.with_data(flat[1]), q.with_data(flat[2])).data

    def padded() -> Tensor:
        mask = _mask(lengths)
        q, k, v = (_padded(x, mask) for x in flat)
        return _unpadded(_by_heads(q, k, v, mask[:, None, None]), mask)

    def jagged() -> Tensor:
        return _by_jagged(flat, lengths)

    def loop() -> Tensor:
        return _by_loop(flat, lengths)

    return _contestants([ragged, padded, jagged, loop], flat, lengths, item)


def _transformer_layer(rows: int, median: int, scale: float) -> Contestants:
    """The stock layer refuses jagged tensors in training, so two contestants write it out."""
    torch.manual_seed(0)
    lengths, width, heads = _lengths(rows, median, scale), 128, 4
    layer = nn.TransformerEncoderLayer(width, heads, 4 * width, dropout=0.0, batch_first=True)
    x = torch.randn(int(lengths.sum()), width, requires_grad=True)

    def ragged() -> Tensor:
        return layer(RaggedTensor.from_lengths(x, lengths)).data

    def padded() -> Tensor:
        mask = _mask(lengths)
        return _unpadded(layer(_padded(x, mask), src_key_padding_mask=~mask), mask)

    def on_flat_items(mix: Callable[[list[Tensor], Tensor], Tensor]) -> Tensor:
        inner = layer.self_attn
        parts = zip(inner.in_proj_weight.chunk(3), inner.in_proj_bias.chunk(3), strict=True)
        flat = [nn.functional.linear(x, *part).unflatten(1, (heads, -1)) for part in parts]
        y = layer.norm1(x + inner.out_proj(mix(flat, lengths).flatten(1)))
        return layer.norm2(y + layer.linear2(layer.linear1(y).relu()))

    def jagged() -> Tensor:
        return on_flat_items(_by_jagged)

    def loop() -> Tensor:
        return on_flat_items(_by_loop)

    leaves = [x, *layer.parameters()]
    return _contestants([ragged, padded, jagged, loop], leaves, lengths, (width,))


CASES: dict[str, Callable[[float], Contestants]] = {
    "Attention, 16 rows, median 150": partial(_attention, 16, 150),
    "Attention, 256 rows, median 20": partial(_attention, 256, 20),
    "Attention, 2,048 rows, median 4": partial(_attention, 2048, 4),
    "Transformer layer, 16 rows, median 150": partial(_transformer_layer, 16, 150),
    "Transformer layer, 1,024 rows, median 6": partial(_transformer_layer, 1024, 6),
}
