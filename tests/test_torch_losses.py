"""Losses, embeddings, activations with an axis and einsum, by the rule in by_row.py."""

import inspect

import pytest

torch = pytest.importorskip("torch")
from by_row import (  # noqa: E402
    COMPILED_LENGTHS,
    WITHOUT_EMPTY_ROWS,
    Batch,
    assert_agree,
    assert_follows_the_rule,
    assert_one_graph,
)
from torch import einsum, nn  # noqa: E402
from torch.nn import functional as F  # noqa: E402
from torch_versions import IS_OLDEST, needs_newer_torch  # noqa: E402

import ragged  # noqa: E402
from ragged.torch import RaggedTensor  # noqa: E402


def chances(x):
    return x.detach().sigmoid()


def signs(x):
    return x.detach().sign()


def class_weights(x):
    return chances(x.w[0])


# Each takes a batch and a reduction.
LOSSES = {
    "mse": lambda x, r: nn.MSELoss(reduction=r)(x.t, x.u),
    "mse, positional": lambda x, r: F.mse_loss(x.v, x.v.sin(), None, None, r),
    "mse, moved": lambda x, r: F.mse_loss(input=x.t.mT, target=x.u.mT, reduction=r),
    "l1": lambda x, r: F.l1_loss(x.t, x.u, reduction=r),
    "smooth_l1": lambda x, r: nn.SmoothL1Loss(reduction=r, beta=0.5)(x.t, x.u),
    "huber": lambda x, r: F.huber_loss(x.t, x.u, r, 0.7),
    "bce": lambda x, r: F.binary_cross_entropy(
        x.t.sigmoid(), chances(x.u), chances(x.row)[:, None], reduction=r
    ),
    "bce with logits": lambda x, r: F.binary_cross_entropy_with_logits(
        x.t, chances(x.u), chances(x.u), reduction=r, pos_weight=class_weights(x)
    ),
    "kl_div": lambda x, r: F.kl_div(x.t, x.u, reduction=r, log_target=True),
    "poisson": lambda x, r: F.poisson_nll_loss(x.t, x.u.exp(), full=True, reduction=r),
    "gaussian": lambda x, r: F.gaussian_nll_loss(x.t, x.u, x.u.exp(), reduction=r),
    "soft margin": lambda x, r: F.soft_margin_loss(x.t, signs(x.u), reduction=r),
    "hinge": lambda x, r: F.hinge_embedding_loss(x.t, signs(x.u), reduction=r),
    "ranking": lambda x, r: F.margin_ranking_loss(x.t, x.u, signs(x.t * x.u), 0.5, reduction=r),
    "cross_entropy": lambda x, r: F.cross_entropy(
        x.t.mT, x.ids, class_weights(x), ignore_index=3, reduction=r, label_smoothing=0.1
    ),
    "probabilities": lambda x, r: F.cross_entropy(x.t.mT, x.u.sigmoid().mT, reduction=r),
    "more axes": lambda x, r: F.cross_entropy(
        x.h.permute(0, 3, 2, 1), (x.h > 0).sum(-1).clamp(max=3).mT, reduction=r
    ),
    "nll": lambda x, r: nn.NLLLoss(ignore_index=2, reduction=r)(x.t.mT, x.ids),
}
if "weight" in inspect.signature(F.l1_loss).parameters:
    LOSSES["weighted l1"] = lambda x, r: F.l1_loss(x.t, x.u, reduction=r, weight=x.u.exp())
    LOSSES["weighted mse"] = lambda x, r: F.mse_loss(x.t, x.u, reduction=r, weight=x.u.exp())

CASES = {
    "bag": lambda x: F.embedding_bag(x.ids, x.table),
    "bag, max": lambda x: F.embedding_bag(x.ids.int(), x.table, mode="max", padding_idx=3),
    "bag, padding": lambda x: F.embedding_bag(x.ids, x.table, padding_idx=-1),
    # PyTorch 2.5 itself crashes when dense 2-D ids come with include_last_offset.
    "bag, weights": lambda x: F.embedding_bag(
        x.ids, x.table, mode="sum", per_sample_weights=x.v, include_last_offset=not IS_OLDEST
    ),
    "embedding": lambda x: F.embedding((x.t > 0).long().mT, x.table, 0),
    "one_hot": lambda x: (F.one_hot(x.ids, 8), F.one_hot((x.t > 0).long().mT, num_classes=3)),
    "glu": lambda x: (F.glu(x.t), nn.GLU(1)(x.t.mT), F.glu(x.h, dim=-2)),
    "prelu": lambda x: (F.prelu(x.t, x.w[0, :1]), x.t.mT.prelu(x.w[0]), x.v.prelu(x.w[0, 0])),
    "bilinear": lambda x: F.bilinear(x.t, x.u, x.w[:, None] * x.w[..., None], x.table[0]),
    "matmul": lambda x: (x.t @ x.table, x.t.matmul(x.w[0]), x.h @ x.table[:4]),
    "matmul, three axes": lambda x: (
        einsum("blhd,e->blhed", x.h, x.w[0, :3]) @ x.table.view(2, 4, 6)
    ),
    "einsum": lambda x: einsum("bld, ed -> ble", x.t, x.w),
    "einsum, list": lambda x: einsum("de,bld,bld,bl->bel", [x.table, x.t, x.u, x.v]),
    "einsum, ellipsis": lambda x: einsum("...d,...d->...", x.t, x.row[:, None]),
    "einsum, implicit": lambda x: (einsum("...d,dE", x.h, x.table[:4]), einsum("Bld", x.t)),
    "einsum, moved": lambda x: einsum("bhld,lbe->blhe", x.h.transpose(1, 2), x.t.transpose(0, 1)),
    "einsum, diagonal": lambda x: einsum("blii->bli", einsum("bli,blj->blij", x.t, x.u)),
    "einsum, each row": lambda x: einsum("bld,db->bl", x.t, x.row.T),
    "einsum, all rows": lambda x: einsum("bld,bd->bl", x.t, x.w[:1]),
    "einsum, pooling": lambda x: (einsum("bl,bld->bd", x.v, x.t), einsum("bl->b", x.ids.int())),
    "einsum, pooling and dense": lambda x: einsum("bld,bld,bde->be", x.t, x.u, x.matrices),
}


def ragged_and_as_one_row(batch):
    """The ragged inputs, and all their items as one dense row. All rows get the same `row`."""
    batch.per_row["row"] = batch.per_row["row"][:1]
    ragged_batch, lengths = batch.ragged(), batch.lengths
    batch.lengths = [sum(lengths)]
    return ragged_batch, next(batch.each_row())


@pytest.mark.parametrize("name", LOSSES)
def test_unreduced_losses_follow_the_rule(name, device):
    assert_follows_the_rule(lambda x: LOSSES[name](x, "none"), Batch(WITHOUT_EMPTY_ROWS, device))


@pytest.mark.filterwarnings("ignore:reduction. 'mean' divides")
@pytest.mark.parametrize("name", LOSSES)
def test_losses_reduce_over_the_real_items(name, device):
    batch = Batch(device=device)
    both = ragged_and_as_one_row(batch)
    got, wanted = ([LOSSES[name](x, r) for r in ("mean", "sum")] for x in both)
    assert_agree(got, wanted, batch.leaves)


@pytest.mark.parametrize("name", CASES)
def test_follows_the_rule(name, device):
    # PyTorch cannot make bags from a dense batch of width zero.
    batch = Batch(WITHOUT_EMPTY_ROWS, device) if "bag" in name else Batch(device=device)
    assert_follows_the_rule(CASES[name], batch)


def test_one_graph():
    # The other losses take the same paths. PyTorch's gaussian_nll_loss reads values in Python.
    wanted = ("mse", "weighted l1", "bce", "cross_entropy", "probabilities", "nll")
    names = [name for name in LOSSES if name in wanted]
    losses = [lambda x, name=name: LOSSES[name](x, "none") for name in names]
    assert_one_graph([*CASES.values(), *losses])


@needs_newer_torch("compiling as one graph")
def test_reduced_losses_in_one_graph():
    def losses(x):
        return [
            F.cross_entropy(x.t, x.ids),
            F.kl_div(x.t, x.u.exp(), reduction="batchmean"),
            F.l1_loss(x.t, x.row[:, None]),
        ]

    torch.compiler.reset()
    compiled = torch.compile(losses, fullgraph=True, dynamic=True, backend="eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for lengths in COMPILED_LENGTHS:
            batch = Batch(lengths)
            assert_agree(compiled(batch.ragged()), losses(batch.ragged()), batch.leaves)


def test_compiled_matmul_keeps_the_order_of_its_operands():
    t, square = Batch().ragged().t, torch.ones(8, 8)
    for call in (lambda t: square @ t, lambda t: square.matmul(t)):
        with pytest.raises(TypeError, match="meets another kind"):
            torch.compile(call, backend="eager")(t.float().detach())


def test_classes_on_the_last_axis():
    batch = Batch()
    x, flat = batch.ragged(), batch.flat
    pairs, soft = (x.h > 0).sum(-1).clamp(max=3), x.u.softmax(-1)
    nested = RaggedTensor.from_lod(flat["t"], [[0, 2, 5], x.t.offsets])
    loss = nn.CrossEntropyLoss(reduction="none")
    got = [loss(x.t, x.ids), loss(x.t, soft), loss(x.h, pairs), loss(x.t, torch.arange(5)[:, None])]
    assert all(each.lengths.tolist() == batch.lengths for each in got)
    got.append(loss(nested, nested.with_data(flat["ids"])))
    assert got[-1].shape == (2, None, None)
    wanted = [
        loss(flat["t"], flat["ids"]),
        loss(flat["t"], soft.data),
        loss(flat["h"].flatten(0, 1), pairs.data.flatten()).view(-1, 2),
        loss(flat["t"], torch.arange(5).repeat_interleave(torch.tensor(batch.lengths))),
        loss(flat["t"], flat["ids"]),
    ]
    assert_agree([each.data for each in got], wanted, batch.leaves)


def test_batchmean_divides_by_the_rows():
    batch = Batch()
    x, loss = batch.ragged(), nn.KLDivLoss(reduction="batchmean", log_target=True)
    wanted = torch.stack([loss(row.t, row.u) for row in batch.each_row()]).mean()
    assert_agree([loss(x.t, x.u)], [wanted], batch.leaves)


def test_dense_operands_broadcast():
    batch = Batch()
    x = batch.ragged()
    wanted = [((x.t - x.row[:, None]) ** 2).data.mean(), (x.w[0] - x.t).abs().data.mean()]
    assert_agree([F.mse_loss(x.t, x.row[:, None]), F.l1_loss(x.w[0], x.t)], wanted, batch.leaves)
    assert_follows_the_rule(
        lambda x: x.t @ x.w.T + x.row[:, None, :6],
        batch,
        lambda x: F.linear(x.t, x.w, x.row[:, None, :6]),
    )


@pytest.mark.parametrize("rows", [[], [[], []]])
def test_no_items(rows):
    ids, table = ragged.torch.tensor(rows), torch.ones(3, 4, requires_grad=True)
    logits = F.embedding(ids, table)
    assert F.cross_entropy(logits, ids, reduction="none").tolist() == rows
    assert F.cross_entropy(logits, ids, reduction="sum") == 0 and F.mse_loss(logits, logits).isnan()
    assert F.one_hot(ids, 3).shape == (len(rows), None, 3)
    assert einsum("bld,bld->b", logits, logits).tolist() == [0] * len(rows)
    for mode in ("sum", "mean", "max"):
        bags = F.embedding_bag(ids, table, mode=mode)
        assert torch.equal(bags, torch.zeros(len(rows), 4))
        assert not torch.autograd.grad(bags.sum(), table)[0].any()


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "max"},
        {"mode": "sum", "sparse": True, "padding_idx": 2},
        {"max_norm": 0.5, "norm_type": 1},
        {"scale_grad_by_freq": True},
    ],
)
def test_embedding_bag_module(options):
    rows, flat = [[], [2, 0, 2], [], [1, 2], []], torch.tensor([2, 0, 2, 1, 2])
    ours, theirs = nn.EmbeddingBag(4, 3, **options), nn.EmbeddingBag(4, 3, **options)
    theirs.load_state_dict(ours.state_dict())
    got, wanted = ours(ragged.torch.tensor(rows)), theirs(flat, torch.tensor([0, 0, 3, 3, 5]))
    (got.exp().sum() + wanted.exp().sum()).backward()
    torch.testing.assert_close(
        (got, ours.weight, ours.weight.grad), (wanted, theirs.weight, theirs.weight.grad)
    )
    nested = ours(ragged.torch.tensor([rows[:2], [], rows[2:]]))
    assert nested.lengths.tolist() == [2, 0, 3]
    torch.testing.assert_close(nested.data, wanted)


def test_frequencies_and_classes_are_those_of_the_whole_batch():
    rows, table = [[0, 1], [1, 2]], torch.ones(3, 2, requires_grad=True)
    ids, dense = ragged.torch.tensor(rows), torch.tensor(rows)
    got, wanted = (F.embedding(x, table, scale_grad_by_freq=True) for x in (ids, dense))
    assert_agree([got.data], [wanted.flatten(0, 1)], [table])
    assert F.one_hot(ids).tolist() == F.one_hot(dense).tolist()


@pytest.mark.parametrize("hard", [False, True])
def test_gumbel_softmax(hard):
    batch = Batch()
    torch.manual_seed(0)
    got = F.gumbel_softmax(batch.ragged().t.mT, 0.5, hard, dim=1)
    torch.manual_seed(0)
    assert_agree([got.data], [F.gumbel_softmax(batch.flat["t"], 0.5, hard)], batch.leaves)


@pytest.mark.parametrize(
    "equation", ["bsld,bd->bsl", "bsld,bd->bs", "bsld,bd->bd", "bsld,bd->", "bsld,ed->bsel"]
)
def test_einsum_on_two_levels(equation):
    x = Batch().ragged()
    nested = RaggedTensor.from_lod(x.t.data, [[0, 2, 2, 5], x.t.offsets])
    got = einsum(equation, nested, x.row[:3])
    if isinstance(got, RaggedTensor):
        got = got.mT.to_padded().mT if got.ndim == 4 else got.to_padded()
    torch.testing.assert_close(got, einsum(equation, nested.to_padded(), x.row[:3]))


def other_rows(t):
    return RaggedTensor.from_lengths(t.data, [2, 1, 5, 1, 2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: F.mse_loss(x.t, other_rows(x.u)), "row 0"),
        (lambda x: F.cross_entropy(x.t, other_rows(x.ids)), "row 0"),
        (lambda x: F.embedding_bag(x.ids, x.table, per_sample_weights=other_rows(x.v)), "row 0"),
        (lambda x: F.bilinear(x.t, other_rows(x.u), torch.ones(2, 8, 8)), "row 0"),
        (lambda x: einsum("bld,bl->bd", x.t, other_rows(x.v)), "row 0"),
        (lambda x: F.mse_loss(x.t, x.u.data), "ragged"),
        (lambda x: F.mse_loss(x.v[..., None], x.v), "ragged"),
        (lambda x: F.cross_entropy(x.t, x.row.long()), "ragged"),
        (lambda x: F.cross_entropy(x.t, x.ids.data), "with_data"),
        (lambda x: F.cross_entropy(x.t, x.ids, x.v), "reduction='none'"),
        (lambda x: F.cross_entropy(x.v, x.row[:, 0].long()), "pick"),
        (lambda x: F.cross_entropy(x.t.transpose(0, 1), x.ids), "Move it back"),
        (lambda x: F.kl_div(*[x.t.transpose(0, 1)] * 2, reduction="batchmean"), "Move it back"),
        (lambda x: F.embedding_bag(x.ids, x.table, x.ids.offsets), "leave out offsets"),
        (lambda x: F.embedding_bag(x.t.long(), x.table), "last axis is ragged"),
        (lambda x: F.glu(x.t, 1), "item axes"),
        (lambda x: F.gumbel_softmax(x.v), "item axes"),
        (lambda x: nn.PReLU(8)(x.t), "torch.where"),
        (lambda x: F.bilinear(x.t, x.row, torch.ones(2, 8, 8)), "ragged.expand"),
        (lambda x: F.linear(x.t, x.w, torch.ones(11, 6)), "ragged"),
        (lambda x: x.h @ torch.ones(11, 4, 3), "einsum"),
        (lambda x: einsum("bld,bmd->blm", x.t, x.u), "two ragged axes"),
        (lambda x: einsum("bll->bl", x.t), "same row and ragged axes"),
        (lambda x: einsum("bld->ld", x.t), "different rows"),
        (lambda x: einsum("bld->dbl", x.t), "would move the rows"),
        (lambda x: einsum("bld,ld->bl", x.t, x.u.data), "positions"),
        (lambda x: einsum("bld,bd->bl", x.t, x.w), "each row"),
        (lambda x: einsum("bl->b", x.t), "does not fit"),
        (lambda x: einsum("bld->bll", x.t), "once each"),
        (lambda x: einsum("bld,d", x.t), "2 operands"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(Batch().ragged())


@needs_newer_torch("compiling as one graph")
def test_a_compiled_graph_checks_the_rows():
    x = Batch().ragged()
    pooled = torch.compile(
        lambda t, v: einsum("bld,bl->bd", t, v), fullgraph=True, backend="aot_eager"
    )
    with pytest.raises(RuntimeError, match="rows differ"):
        pooled(x.t, other_rows(x.v))


def test_the_advice_works():
    def targets(x):
        return (x.row[:, 0] > 0).long()

    batch = Batch([3, 4, 2, 5])
    assert_follows_the_rule(
        lambda x: F.cross_entropy(x.v, targets(x), reduction="none"),
        batch,
        lambda x: -x.v.log_softmax(-1).pick(targets(x)),
    )
    assert_follows_the_rule(
        lambda x: F.prelu(x.t.mT, x.w[0]).mT,
        batch,
        lambda x: torch.where(x.t > 0, x.t, x.w[0] * x.t),
    )
