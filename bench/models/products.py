"""Training steps of a matrix for each row, an HSTU layer and a mixture of experts."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

import ragged
from ragged.torch import RaggedTensor, map_padded

Contestants = dict[str, Callable[[], object]]


def _lengths(rows: int, median: int, scale: float) -> Tensor:
    drawn = np.random.default_rng(0).lognormal(np.log(median), 0.8, max(int(rows * scale), 2))
    return torch.from_numpy(np.maximum(drawn.astype(np.int64), 1))


def _leaves(*shapes: tuple[int, ...]) -> list[Tensor]:
    """An input, then weights that keep its size."""
    generator = torch.Generator().manual_seed(0)
    x, *weights = (torch.randn(shape, generator=generator) for shape in shapes)
    return [each.requires_grad_() for each in (x, *(w / w.shape[-2] ** 0.5 for w in weights))]


def _steps(
    forwards: dict[str, Callable[[], Tensor]], leaves: list[Tensor], lengths: Tensor
) -> Contestants:
    def step(forward: Callable[[], Tensor]) -> Tensor:
        loss = forward().square().mean()
        torch.autograd.grad(loss, leaves)
        return loss.detach()

    steps: Contestants = {name: partial(step, forward) for name, forward in forwards.items()}
    return steps | {"share": lambda: float(lengths.sum() / (len(lengths) * lengths.max()))}


def _through_padding(layer: Callable[[Tensor], Tensor], x: Tensor, lengths: Tensor) -> Tensor:
    mask = torch.arange(int(lengths.max())) < lengths[:, None]
    slots = mask.flatten().nonzero()[:, 0]
    padded = x.new_zeros(mask.numel(), x.shape[1]).index_copy_(0, slots, x)
    return layer(padded.unflatten(0, mask.shape)).flatten(0, 1).index_select(0, slots)


def _layers(
    x: Tensor, weights: list[Tensor], times: Callable[..., Tensor] = torch.matmul
) -> Tensor:
    for i, w in enumerate(weights):
        x = times(functional.gelu(x) if i else x, w)
    return x


def _padded(x: Tensor, lengths: Tensor, weights: list[Tensor]) -> Tensor:
    return _through_padding(partial(_layers, weights=weights), x, lengths)


def _jagged(x: Tensor, lengths: Tensor, weights: list[Tensor]) -> Tensor:
    offsets = functional.pad(lengths.cumsum(0), (1, 0))
    nested = torch.nested.nested_tensor_from_jagged(
        x, offsets, min_seqlen=int(lengths.min()), max_seqlen=int(lengths.max())
    )
    return _layers(nested, weights).values()


def _loop(x: Tensor, lengths: Tensor, weights: list[Tensor]) -> Tensor:
    rows = zip(x.split(lengths.tolist()), *[w.unbind() for w in weights], strict=True)
    return torch.cat([_layers(row, own) for row, *own in rows])


def _grouped(x: Tensor, lengths: Tensor, weights: list[Tensor]) -> Tensor:
    return _layers(x, weights, partial(functional.grouped_mm, offs=lengths.cumsum(0).int()))


_PEERS = {"padded": _padded, "jagged": _jagged, "loop": _loop}
if hasattr(functional, "grouped_mm"):
    _PEERS["grouped_mm"] = _grouped


def matrix_for_each_row(rows: int, median: int, width: int, scale: float) -> Contestants:
    lengths = _lengths(rows, median, scale)
    x, w = leaves = _leaves((int(lengths.sum()), width), (len(lengths), width, width))
    forwards = {"ragged": lambda: (RaggedTensor.from_lengths(x, lengths) @ w).data}
    forwards |= {name: partial(peer, x, lengths, [w]) for name, peer in _PEERS.items()}
    return _steps(forwards, leaves, lengths)


def hstu(scale: float) -> Contestants:
    """Jagged tensors are left out, as they cannot hold the scores between a row's items."""
    lengths, width, heads = _lengths(128, 40, scale), 64, 2
    shapes = (int(lengths.sum()), width), (width, 4 * width), (width, width)
    x, inward, outward = leaves = _leaves(*shapes)

    def attend(padded: Tensor, mask: Tensor | None = None) -> Tensor:
        # Padding comes last and attention is causal, so no mask is needed.
        q, k, v = padded.unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        return (functional.silu(q @ k.mT).tril() @ v).transpose(1, 2).flatten(2)

    def layer(attention: Callable[[Tensor], Tensor]) -> Tensor:
        projected = functional.silu(functional.layer_norm(x, (width,)) @ inward)
        gate, qkv = projected.split([width, 3 * width], -1)
        return x + (gate * functional.layer_norm(attention(qkv), (width,))) @ outward

    attentions: dict[str, Callable[[Tensor], Tensor]] = {
        "ragged": lambda qkv: map_padded(attend, RaggedTensor.from_lengths(qkv, lengths)).data,
        "padded": lambda qkv: _through_padding(attend, qkv, lengths),
        "loop": lambda qkv: torch.cat(
            [attend(row) for row in qkv[None].split(lengths.tolist(), 1)], 1
        ).squeeze(0),
    }
    return _steps({name: partial(layer, f) for name, f in attentions.items()}, leaves, lengths)


def mixture_of_experts(scale: float) -> Contestants:
    tokens, experts, width, hidden = max(int(4096 * scale), 8), 32, 128, 256
    shapes = (tokens, width), (width, experts), (experts, width, hidden), (experts, hidden, width)
    x, router, *weights = leaves = _leaves(*shapes)
    popularity = torch.from_numpy(np.random.default_rng(0).normal(0, 0.5, experts)).float()

    def route() -> tuple[Tensor, Tensor]:
        gates, chosen = (x @ router + popularity).softmax(-1).topk(2)
        return gates, chosen.flatten()

    def ours() -> Tensor:
        gates, chosen = route()
        _, plan = ragged.torch.group_by(chosen, groups=range(experts))
        outputs = ragged.ungroup(_layers(ragged.take(x, plan // 2), weights), plan)
        return (outputs.unflatten(0, (-1, 2)) * gates[..., None]).sum(1)

    def theirs(peer: Callable[..., Tensor]) -> Tensor:
        gates, chosen = route()
        order = chosen.argsort(stable=True)
        owners, lengths = order // 2, chosen.bincount(minlength=experts)
        outputs = peer(x.index_select(0, owners), lengths, weights)
        return torch.zeros_like(x).index_add_(0, owners, outputs * gates.view(-1, 1)[order])

    forwards = {"ragged": ours} | {name: partial(theirs, peer) for name, peer in _PEERS.items()}
    return _steps(forwards, leaves, route()[1].bincount(minlength=experts))


CASES: dict[str, Callable[[float], Contestants]] = {
    "A 64 x 64 matrix for each of 256 rows": partial(matrix_for_each_row, 256, 20, 64),
    "A 16 x 16 matrix for each of 2,048 rows": partial(matrix_for_each_row, 2048, 4, 16),
    "An HSTU layer": hstu,
    "A top-2 mixture of 32 experts": mixture_of_experts,
}
