"""Times training steps and single calls, forward and backward on the CPU, beside their peers.

A job is a generator of idioms, which are ways to write the same computation. The first uses ragged.
Each idiom is a name, the tensors that get gradients, and the forward call. Inputs are converted to
each peer's own format before anything is timed.
"""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

import ragged
import ragged.torch
from ragged.primitives.numba_policy import loading_kernels
from ragged.torch import RaggedTensor

from .timing import duration, once, progress, seconds, settle, side_by_side

try:
    importlib.import_module("fbgemm_gpu")  # registers the operators
    MISSING = {}
except (ImportError, OSError) as error:
    MISSING = {"FBGEMM": str(error)}

SIZES = ("realistic", "small")
Idioms = Iterator[tuple[str, list[Tensor], Callable[[], Any]]]
fbgemm = torch.ops.fbgemm


class Job(NamedTuple):
    idioms: Callable[[Batch], Idioms]
    rows: int
    median: int  # of the lengths, which are log-normal
    longest: int


class Batch:
    """Rows of random lengths, in every peer's format. No row is empty: most peers give NaN."""

    def __init__(self, job: Job, rows: int) -> None:
        lengths = np.random.default_rng(0).lognormal(math.log(job.median), 0.8, rows)
        self.lengths = torch.from_numpy(lengths.clip(1, job.longest).astype(np.int64))
        self.offsets = functional.pad(self.lengths.cumsum(0), (1, 0))
        self.rows, self.items, self.longest = rows, int(self.offsets[-1]), int(self.lengths.max())
        self.mask = torch.arange(self.longest) < self.lengths[:, None]
        self.padding = ~self.mask
        self.row_ids = torch.repeat_interleave(self.lengths)
        self.item_ids = torch.arange(self.items)
        self.ragged = RaggedTensor(self.item_ids, self.offsets).with_data

    def leaf(self, *shape: int) -> Tensor:
        return torch.randn(shape, requires_grad=True)

    def padded(self, x: Tensor) -> Tensor:
        result = x.new_zeros(*self.mask.shape, *x.shape[1:])
        result[self.mask] = x.detach()
        return result.requires_grad_(x.requires_grad)

    def jagged(self, x: Tensor) -> Tensor:
        return torch.nested.nested_tensor_from_jagged(
            x, self.offsets, min_seqlen=1, max_seqlen=self.longest
        )

    def jagged_sum(self, x: Tensor, weights: Tensor) -> Tensor:
        """A weighted sum as a matrix product, because a jagged `sum` has no backward pass."""
        return (weights.transpose(1, 2) @ x).squeeze(1)

    def index_add(self, x: Tensor) -> Tensor:
        return x.new_zeros(self.rows, *x.shape[1:]).index_add_(0, self.row_ids, x)

    def softmax(self, x: Tensor) -> Tensor:
        top = torch.segment_reduce(x.detach(), "max", offsets=self.offsets, unsafe=True)
        powers = (x - top.index_select(0, self.row_ids)).exp()
        return powers / self.index_add(powers).index_select(0, self.row_ids)

    def fbgemm_softmax(self, x: Tensor) -> Tensor:
        return fbgemm.jagged_softmax(x[:, None], self.offsets, self.longest)[0][:, 0]

    def fbgemm_sum(self, x: Tensor, weights: Tensor) -> Tensor:
        return fbgemm.jagged_jagged_bmm(weights[:, None], x, self.offsets, self.longest)[:, 0]

    def bag(self, table: Tensor, ids: Tensor, weights: Any = None, mode: str = "sum") -> Tensor:
        return functional.embedding_bag(
            ids, table, self.offsets[:-1], mode=mode, per_sample_weights=weights
        )


def _padded_sum(x: Tensor, weights: Tensor) -> Tensor:
    return (weights[:, None] @ x).squeeze(1)


def grpo(b: Batch) -> Idioms:
    gamma, lam = 0.99, 0.95
    logp, values, rewards = b.leaf(b.items), b.leaf(b.items), torch.randn(b.items)
    old, acted = logp.detach() + 0.1 * torch.randn(b.items), torch.rand(b.items) < 0.8
    alive = (torch.rand(b.items) > 0.01).float()
    alive[b.offsets[1:] - 1] = 0
    acted[b.offsets[:-1]] = True
    flat = (logp, old, values, rewards, alive, acted)
    rows, padded = [b.ragged(x) for x in flat], [b.padded(x) for x in flat]

    def losses(logp: Any, old: Any, v: Any, gae: Any) -> Any:
        ratio = (logp - old).exp()
        gain = torch.minimum(ratio * gae, ratio.clamp(0.8, 1.2) * gae)
        return (v - (gae + v.detach())).square() - gain

    def ours() -> Tensor:
        logp, old, v, r, alive, acted = rows
        fixed, g = v.detach(), gamma * alive
        gae = (r + g * fixed.shift_left() - fixed).cumsum(dim=1, discount=lam * g, reverse=True)
        return losses(logp, old, v, gae).mean(dim=1, where=acted)

    def by_steps(y: Tensor, g: Tensor) -> Tensor:
        y = y.T.contiguous()
        steps, discounts = y.unbind(), g.T.contiguous().unbind()
        for t in range(b.longest - 2, -1, -1):
            steps[t].addcmul_(discounts[t], steps[t + 1])
        return y.T

    def by_doubling(y: Tensor, g: Tensor) -> Tensor:
        for power in range((b.longest - 1).bit_length()):
            n = 1 << power
            y[..., :-n] += g[..., :-n] * y[..., n:]
            g[..., :-n] = g[..., :-n] * g[..., n:]
        return y

    def theirs(inputs: Any, scan: Any, total: Any) -> Tensor:
        logp, old, v, r, alive, acted = inputs
        fixed, g, counted = v.detach(), gamma * alive, acted.float()
        gae = scan(r + g * fixed.roll(-1, -1) - fixed, lam * g)
        return total(losses(logp, old, v, gae) * counted) / total(counted)

    yield "ragged", [logp, values], ours
    for scan in (by_steps, by_doubling):
        yield "Padding", padded[:3:2], lambda scan=scan: theirs(padded, scan, lambda x: x.sum(1))
    yield "index_add", [logp, values], lambda: theirs(flat, by_doubling, b.index_add)


def attention_pooling(b: Batch) -> Idioms:
    x, query = b.leaf(b.items, 256), (torch.randn(256) / 16).requires_grad_()
    t, p, leaves = b.ragged(x), b.padded(x), [x, query]

    def jagged() -> Tensor:
        j = b.jagged(x)
        return b.jagged_sum(j, functional.linear(j, query[None]).softmax(1))

    def padded() -> Tensor:
        return _padded_sum(p, (p @ query).masked_fill(b.padding, -math.inf).softmax(1))

    yield "ragged", leaves, lambda: t.sum(dim=1, weights=(t @ query).softmax(dim=1))
    yield "Padding", [p, query], padded
    yield "index_add", leaves, lambda: b.index_add(x * b.softmax(x @ query)[:, None])
    yield "embedding_bag", leaves, lambda: b.bag(x, b.item_ids, b.softmax(x @ query))
    yield "Jagged", leaves, jagged
    yield "FBGEMM", leaves, lambda: b.fbgemm_sum(x, b.fbgemm_softmax(x @ query))


def maxsim(b: Batch) -> Idioms:
    x, query = b.leaf(b.items, 128), b.leaf(32, 128)
    t, p, leaves = b.ragged(x), b.padded(x), [x, query]

    def padded() -> Tensor:
        return (p @ query.T).masked_fill_(b.padding[..., None], -math.inf).max(1).values.sum(1)

    def scattered() -> Tensor:
        index, lowest = b.row_ids[:, None].expand(-1, 32), torch.full((b.rows, 32), -math.inf)
        return lowest.scatter_reduce(0, index, x @ query.T, "amax").sum(1)

    def segments() -> Tensor:
        return torch.segment_reduce(x @ query.T, "max", offsets=b.offsets, unsafe=True).sum(1)

    def jagged() -> Tensor:  # a jagged `max` over the rows has no backward pass
        return b.jagged(x @ query.T).to_padded_tensor(-1e30).max(1).values.sum(1)

    def padded_late() -> Tensor:
        similar = fbgemm.jagged_to_padded_dense(x @ query.T, [b.offsets], [b.longest], -1e30)
        return similar.max(1).values.sum(1)

    yield "ragged", leaves, lambda: (t @ query.T).max(axis=1).sum(1)
    yield "Padding", [p, query], padded
    yield "index_add", leaves, scattered
    yield "index_add", leaves, segments
    yield "embedding_bag", leaves, lambda: b.bag(x @ query.T, b.item_ids, mode="max").sum(1)
    yield "Jagged", leaves, jagged
    yield "FBGEMM", leaves, padded_late


def graph_attention(b: Batch) -> Idioms:
    h, source, target = leaves = [b.leaf(b.rows, 64), b.leaf(b.rows), b.leaf(b.rows)]
    ids = torch.randint(b.rows, (b.items,))
    neighbours, p = b.ragged(ids), b.padded(ids)

    def ours() -> Tensor:
        scores = functional.leaky_relu(ragged.take(source, neighbours) + target[:, None], 0.2)
        return ragged.embedding_bag(h, neighbours, weights=scores.softmax(dim=1))

    def padded() -> Tensor:
        edges = source.index_select(0, p.view(-1)).view_as(p) + target[:, None]
        weights = functional.leaky_relu(edges, 0.2).masked_fill(b.padding, -math.inf).softmax(1)
        return _padded_sum(functional.embedding(p, h), weights)

    def scores() -> Tensor:
        edges = source.index_select(0, ids) + target.index_select(0, b.row_ids)
        return functional.leaky_relu(edges, 0.2)

    def by_hand() -> Tensor:
        return b.index_add(h.index_select(0, ids) * b.softmax(scores())[:, None])

    def jagged() -> Tensor:
        weights = b.jagged(scores()[:, None]).softmax(1)
        return b.jagged_sum(b.jagged(h.index_select(0, ids)), weights)

    yield "ragged", leaves, ours
    yield "Padding", leaves, padded
    yield "index_add", leaves, by_hand
    yield "embedding_bag", leaves, lambda: b.bag(h, ids, b.softmax(scores()))
    yield "Jagged", leaves, jagged
    yield "FBGEMM", leaves, lambda: b.bag(h, ids, b.fbgemm_softmax(scores()))


def weighted_bag(b: Batch) -> Idioms:
    # The table grows with the batch. Otherwise zeroing its gradient would dominate a small step.
    table, weights = leaves = [b.leaf(8 * b.rows, 64), b.leaf(b.items)]
    ids = torch.randint(len(table), (b.items,))
    t, w, p, pw = b.ragged(ids), b.ragged(weights), b.padded(ids), b.padded(weights)

    def jagged() -> Tensor:
        return b.jagged_sum(b.jagged(table.index_select(0, ids)), b.jagged(weights[:, None]))

    yield "ragged", leaves, lambda: ragged.embedding_bag(table, t, weights=w)
    yield "Padding", [table, pw], lambda: _padded_sum(functional.embedding(p, table), pw)
    yield "index_add", leaves, lambda: b.index_add(table.index_select(0, ids) * weights[:, None])
    yield "embedding_bag", leaves, lambda: b.bag(table, ids, weights)
    yield "Jagged", leaves, jagged
    if not MISSING:
        from fbgemm_gpu.split_table_batched_embeddings_ops_training import (
            DenseTableBatchedEmbeddingBagsCodegen,
        )

        bags = DenseTableBatchedEmbeddingBagsCodegen([tuple(table.shape)], use_cpu=True)
        bags.weights.data.copy_(table.detach().view(-1))
        yield "FBGEMM", [bags.weights, weights], lambda: bags(ids, b.offsets, weights)


def bidirectional_rnn(b: Batch) -> Idioms:
    """The steps before and after an RNN: `x` is its input, and `y` stands for its output."""
    steps, width = b.longest, 128
    x, y = leaves = [b.leaf(steps, b.rows, width), b.leaf(steps, 2, b.rows, width)]
    lod, padded = b.ragged(b.item_ids).lod, ragged.torch.padded
    time, column, valid = torch.arange(steps)[:, None], torch.arange(b.rows), b.mask.T
    cells = torch.arange(steps * 2 * b.rows).view(steps, 2, b.rows)

    def ours() -> Any:
        outputs = padded.shift_output(y, lod)
        return padded.shift_sequence(x, lod), outputs, padded.last_output(outputs, lod)

    def select(z: Tensor, index: Tensor) -> Tensor:
        return z.view(-1, width).index_select(0, index.view(-1)).view(*index.shape, width)

    def gathered(z: Tensor, index: Tensor, kept: Tensor) -> Tensor:
        return select(z, index).mul_(kept[..., None])

    def scattered(z: Tensor, index: Tensor, kept: Tensor) -> Tensor:
        places = kept.reshape(-1).nonzero()[:, 0]
        items = select(z, index.view(-1)[places])
        return z.new_zeros(index.numel(), width).index_add_(0, places, items).view_as(z)

    def theirs(move: Any) -> Any:
        late = move(x, (time + b.lengths) % steps * b.rows + column, valid.flip(0))
        index = torch.stack([cells[:, 0], cells[(time - b.lengths) % steps, 1, column]], 1)
        outputs = move(y, index, valid[:, None].expand(-1, 2, -1))
        last = torch.stack([cells[b.lengths - 1, 0, column], cells[0, 1]])
        return late, outputs, select(outputs, last)

    yield "ragged", leaves, ours
    yield "Padding", leaves, lambda: theirs(gathered)
    yield "index_add", leaves, lambda: theirs(scattered)


def last_step(b: Batch) -> Idioms:
    """The last real step of each row of a model's padded output."""
    x, lod = b.leaf(b.rows, b.longest, 128), b.ragged(b.item_ids).lod
    yield "ragged", [x], lambda: ragged.torch.padded.last_valid(x, lod)
    yield "Padding", [x], lambda: x[torch.arange(b.rows), b.lengths - 1]


def fine_tuning(b: Batch) -> Idioms:
    """The steps before and after a model: building its arguments, and each example's mean loss."""
    examples = list(torch.randint(50_000, (b.items,)).split(b.lengths.tolist()))
    losses = b.leaf(b.items)
    p = b.padded(losses)

    def ours() -> Any:
        tokens = ragged.torch.collate(examples)
        inputs = ragged.torch.packed_inputs(tokens)
        ids, labels, positions = (inputs[x][0] for x in ("input_ids", "labels", "position_ids"))
        counted = tokens.with_data(labels != -100)
        return tokens.with_data(losses).mean(dim=1, where=counted, fill=0), ids, labels, positions

    def padded() -> Any:
        ids = pad_sequence(examples, batch_first=True)
        positions = torch.arange(ids.shape[1]).expand_as(ids)
        counted = positions < torch.tensor([len(x) for x in examples])[:, None]
        counted[:, 0] = False
        means = (p * counted).sum(1) / counted.sum(1).clamp(min=1)
        return means, ids, ids.where(counted, -100), positions

    def by_hand() -> Any:
        ids, lengths = torch.cat(examples), torch.tensor([len(x) for x in examples])
        starts, row_ids = lengths.cumsum(0) - lengths, torch.repeat_interleave(lengths)
        labels = ids.index_fill(0, starts, -100)
        positions = torch.arange(len(ids)) - starts.index_select(0, row_ids)
        totals = torch.zeros(len(lengths)).index_add_(0, row_ids, losses * (labels != -100))
        return totals / (lengths - 1).clamp(min=1), ids, labels, positions

    yield "ragged", [losses], ours
    yield "Padding", [p], padded
    yield "index_add", [losses], by_hand


def sum_call(b: Batch) -> Idioms:
    x = b.leaf(b.items)
    t = b.ragged(x)
    yield "ragged", [x], lambda: t.sum(dim=1)
    yield "index_add", [x], lambda: b.index_add(x)
    yield "index_add", [x], lambda: torch.zeros(b.rows).index_add_(0, b.row_ids, x)


def mean_call(b: Batch) -> Idioms:
    x, counts = b.leaf(b.items), b.lengths.float()
    t = b.ragged(x)
    yield "ragged", [x], lambda: t.mean(dim=1)
    yield "index_add", [x], lambda: b.index_add(x) / counts
    yield "index_add", [x], lambda: torch.zeros(b.rows).index_add_(0, b.row_ids, x) / counts


def softmax_call(b: Batch) -> Idioms:
    x = b.leaf(b.items)
    t = b.ragged(x)

    def with_scatter_reduce() -> Tensor:
        top = torch.full((b.rows,), -math.inf).scatter_reduce_(0, b.row_ids, x.detach(), "amax")
        powers = (x - top.index_select(0, b.row_ids)).exp()
        return powers / b.index_add(powers).index_select(0, b.row_ids)

    yield "ragged", [x], lambda: t.softmax(dim=1).data
    yield "index_add", [x], lambda: b.softmax(x)
    yield "index_add", [x], with_scatter_reduce


CALLS = {
    "sum": Job(sum_call, 32, 20, 128),
    "mean": Job(mean_call, 32, 20, 128),
    "softmax": Job(softmax_call, 32, 20, 128),
}
JOBS = {
    "GRPO with GAE": Job(grpo, 1024, 300, 2048),
    "Attention pooling": Job(attention_pooling, 512, 80, 512),
    "MaxSim": Job(maxsim, 1024, 70, 256),
    "Graph attention": Job(graph_attention, 20_000, 10, 64),
    "Weighted bag": Job(weighted_bag, 8192, 20, 128),
    "Bidirectional RNN": Job(bidirectional_rnn, 128, 50, 256),
    "Last padded step": Job(last_step, 128, 50, 256),
    "Fine-tuning": Job(fine_tuning, 256, 300, 2048),
}


def _several(result: Any) -> tuple[Tensor, ...]:
    return result if isinstance(result, tuple) else (result,)


def _agree(got: Any, wanted: Any, batch: Batch) -> bool:
    for x, y in zip(got, wanted, strict=True):
        x = x.view_as(y) if x.numel() == y.numel() else x[batch.mask]
        # The rounding error of a sum depends on the size of its terms, not of its result.
        slack = 1e-3 * float(y.detach().abs().max()) if y.is_floating_point() else 0
        if not bool((x - y).abs().max() <= slack):
            return False
    return True


def measure(name: str, size: str, scale: float) -> dict[str, Any]:
    """Time one of the `JOBS` at one of the `SIZES` or, if `size` is "call", one of the `CALLS`.

    An entry of 32 rows also has "first", the time of its first call. That includes loading or
    compiling whichever kernels the call waits for and earlier entries have not loaded.
    """
    torch.manual_seed(0)
    job, is_small = (CALLS if size == "call" else JOBS)[name], size != "realistic"
    batch = Batch(job, 32 if is_small else max(2, int(job.rows * scale)))
    (_, our_leaves, our_forward), *idioms = job.idioms(batch)
    x = batch.leaf(1)
    torch.autograd.grad(x * x, x, x)  # PyTorch imports modules during its first backward pass
    forward_time, outputs = once(our_forward)
    outputs = [x for x in _several(outputs) if x.requires_grad]
    upstream = [torch.randn_like(x) for x in outputs]
    backward_time, _ = once(lambda: torch.autograd.grad(outputs, our_leaves, upstream))

    def both_ways(leaves: list[Tensor], forward: Callable[[], Any]) -> Callable[[], Any]:
        def call() -> Any:
            results = _several(forward())
            return results, torch.autograd.grad(results[: len(upstream)], leaves, upstream)

        return call

    ours = both_ways(our_leaves, our_forward)
    if is_small:
        settle(ours)
    else:
        with loading_kernels():  # a long run would have loaded them by now
            ours()
    values, gradients = ours()

    def trial(call: Callable[[], Any]) -> float | str:
        try:
            got = call()
        except Exception as error:  # peers raise many kinds of error for unsupported input
            return f"{type(error).__name__}: {str(error).strip()[:80]}"
        if not _agree(got[0], values, batch):
            return "other values"
        return seconds(call) if _agree(got[1], gradients, batch) else "other gradients"

    calls = [(peer, both_ways(*idiom)) for peer, *idiom in idioms if peer not in MISSING]
    tried = [(trial(call), peer, call) for peer, call in calls]
    right = sorted((x for x in tried if not isinstance(x[0], str)), key=lambda x: -x[0])
    if not right:
        raise AssertionError(f"No peer agrees with ragged's {name}: {[x[:2] for x in tried]}")
    peers = {peer: outcome for outcome, peer, _ in [*tried, *right]}  # the best time wins
    best, winner, call = right[-1]
    time, again = side_by_side(ours, call)
    return {
        "workload": size,
        "operation": name,
        "rows": batch.rows,
        "items": batch.items,
        "ours": time,
        "peers": peers | {winner: min(best, again)},
    } | ({"first": forward_time + backward_time} if is_small else {})


def run(scale: float) -> dict[str, Any]:
    entries: list[dict[str, Any]] = []
    # Small entries run first, so that they cannot use kernels that the large ones have loaded.
    for size, names in (("call", CALLS), ("small", JOBS), ("realistic", JOBS)):
        measured = []
        for name in names:
            measured.append(measure(name, size, scale))
            progress(f"{size} {name}: {duration(measured[-1]['ours'])}")
        entries = measured + entries  # the report lists the largest first
    return {"backend": ragged.host_backend(), "missing": MISSING, "entries": entries}
