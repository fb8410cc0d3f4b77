"""Matrix products on ragged tensors, and two models that are built on them."""

import os
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")
import torch.nn.functional as F  # noqa: E402
from by_row import (  # noqa: E402
    LAYER_LENGTHS,
    Batch,
    assert_agree,
    assert_follows_the_rule,
    assert_one_graph,
    rows_of,
)
from torch import einsum, nn  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

import ragged  # noqa: E402
from ragged.torch import RaggedTensor, grouped_mm, map_padded  # noqa: E402
from ragged.torch.handlers import products  # noqa: E402

needs_grouped_mm = pytest.mark.skipif(not hasattr(F, "grouped_mm"), reason="needs PyTorch 2.10")
FLOAT32 = {"rtol": 1e-4, "atol": 1e-4}


def heads(x):
    return x.h.transpose(1, 2)


def square(x):
    """A matrix for each row, of a width that grouped_mm takes."""
    return x.matrices @ x.w


CASES = {
    "own matrix": lambda x: (x.t @ x.matrices, x.t.bmm(x.matrices), x.t @ x.matrices[..., :1]),
    "further item axes": lambda x: (
        x.h @ x.matrices[:, None, :4],
        x.matrices[:, None, :, :2] @ x.h,
    ),
    "heads": lambda x: (
        heads(x) @ x.matrices.unflatten(1, (2, 4)),
        heads(x) @ x.matrices[:, None, :4],
        heads(x) @ x.table.view(2, 4, 6),
        heads(x) @ x.w[0, :4],
        heads(x)[:, :1] @ x.matrices.unflatten(1, (2, 4)),
    ),
    "summed": lambda x: (x.t.mT @ x.u, torch.bmm(x.v[:, None], x.u), heads(x).mT @ heads(x).sin()),
    "dense first": lambda x: (
        x.w @ x.t.mT,
        x.w[0] @ x.t.mT,
        torch.bmm(x.matrices.mT, x.t.mT),
        x.w[None] @ x.t.mT,
        x.w[:, :2] @ x.h,
    ),
    "each item": lambda x: x.h @ x.h.mT,
    "steps first": lambda x: (x.t.transpose(0, 1) @ x.table).transpose(0, 1),
    "einsum, own matrix": lambda x: (
        einsum("bld,ebd->bel", x.t, x.matrices.permute(2, 0, 1)),
        einsum("bld,blf,bdf->bl", x.t, x.u, square(x)),
        einsum("bfe,bld,bl,df->ble", x.matrices, x.t, x.v, x.table @ x.w),
        einsum("bld,bfe,bdf->ble", x.t, x.matrices, square(x)),
        einsum("bld,bde->bl", x.t, x.matrices),
    ),
    "einsum, summed": lambda x: (
        einsum("bld,ble->bed", x.t, x.u),
        einsum("bl,bld,ble->bde", x.v, x.t, x.u),
        einsum("blhd,blhe->bde", x.h, x.h.sin()),
        einsum("bld,ble,bef->bdf", x.t, x.u, x.matrices),
    ),
}


def grouped_cases(x):
    return (
        x.t @ square(x),
        x.t @ square(x).mT,
        square(x) @ x.t.mT,
        x.t.mT @ x.u,
        x.t[..., ::2].mT @ x.u[..., 1:5],
        x.h @ square(x)[:, None, :4],
        einsum("blhd,blhe->bed", x.h, x.h.sin()),
    )


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("lengths", LAYER_LENGTHS)
def test_follows_the_rule(name, lengths):
    assert_follows_the_rule(CASES[name], Batch(LAYER_LENGTHS[lengths]))


@pytest.fixture
def grouped_calls(monkeypatch):
    """Record the calls of grouped_mm, and check them against what its GPU kernel demands."""
    calls, original = [], F.grouped_mm

    def checked(a, b, *, offs):
        assert offs.dtype == torch.int32 and offs.stride() == (1,) and a.dtype == b.dtype
        for x in (a, b):
            assert x.data_ptr() % 16 == 0 and x.stride().count(1) == 1
            assert all(stride * x.itemsize % 16 == 0 for stride in x.stride() if stride != 1)
        assert offs[-1] == len(a if b.ndim == 3 else b)  # so the whole result is written
        assert b.ndim == 3 or (a.stride(0), b.stride(1)) == (1, 1)
        calls.append(a.dtype)
        return original(a, b, offs=offs)

    monkeypatch.setattr(F, "grouped_mm", checked)
    return calls


@needs_grouped_mm
@pytest.mark.parametrize("lengths", [*LAYER_LENGTHS.values(), [0, 1], [4]], ids=str)
def test_by_grouped_mm(lengths, grouped_calls):
    batch = Batch(lengths, dtype=torch.float32)
    grouped_cases(batch.ragged())
    # With one row, einsum treats two of these matrices as shared by all rows.
    assert len(grouped_calls) == (0 if not sum(lengths) else 7 if len(lengths) > 1 else 5)
    assert_follows_the_rule(grouped_cases, batch, rtol=1e-3, atol=1e-3)


@needs_grouped_mm
def test_grouped_mm_takes_any_address_and_gradient(grouped_calls):
    flat, w = torch.randn(41, requires_grad=True), torch.randn(3, 8, 4, requires_grad=True)
    x, lengths = flat[1:].view(5, 8), [2, 0, 3]

    def derivatives(y):
        first = torch.autograd.grad(y.sum() + (y * y).sum(), [flat, w], create_graph=True)
        return [*first, *torch.autograd.grad(y.sum() + sum(g.sum() for g in first), [flat, w])]

    wanted = torch.cat([row @ m for row, m in zip(x.split(lengths), w, strict=True)])
    got = (RaggedTensor.from_lengths(x, lengths) @ w).data
    torch.testing.assert_close(
        *[torch.autograd.grad(y.sum(), w, retain_graph=True) for y in (got, wanted)]
    )
    torch.testing.assert_close(derivatives(got), derivatives(wanted), **FLOAT32)
    assert grouped_calls


@needs_grouped_mm
@pytest.mark.parametrize(
    ("is_cuda", "dtype", "major", "groups", "width", "wanted"),
    [
        (True, torch.bfloat16, 9, 1023, 8, True),
        (True, torch.bfloat16, 10, 8, 8, True),
        (True, torch.bfloat16, 9, 1024, 8, False),
        (True, torch.bfloat16, 9, 8, 12, False),
        (True, torch.bfloat16, 8, 8, 8, False),
        (True, torch.float32, 9, 8, 8, False),
        (False, torch.float32, None, 2000, 8, False),
        (False, torch.float32, None, 2000, 64, True),
        (False, torch.float64, None, 8, 64, False),
    ],
)
def test_where_grouped_mm_applies(monkeypatch, is_cuda, dtype, major, groups, width, wanted):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (major, 0))
    x = SimpleNamespace(is_cuda=is_cuda, dtype=dtype, itemsize=dtype.itemsize, device=None)
    assert grouped_mm.applies(x, x, groups, 4 * groups, width, width) is wanted


@pytest.mark.cuda
@pytest.mark.torch_cuda
@pytest.mark.real_gpu
@pytest.mark.skipif(os.environ.get("RAGGED_REAL_GPU") != "1", reason="needs a real GPU")
@needs_grouped_mm
@pytest.mark.parametrize("lengths", ["empty rows", "one huge row"])
def test_on_a_real_gpu(lengths, grouped_calls):
    batch = Batch(LAYER_LENGTHS[lengths], "cuda", torch.bfloat16)
    with torch.no_grad():
        for x in batch.leaves:
            x.mul_(0.25)
    # Memory that a kernel leaves unwritten then holds NaN.
    dirty = [torch.full((1024,), torch.nan, device="cuda") for _ in range(256)]
    del dirty

    def case(x):
        return x.t @ square(x), x.t @ square(x).mT, x.t.mT @ x.u, x.t @ x.matrices

    assert_follows_the_rule(case, batch, rtol=0.05, atol=0.25)
    assert bool(grouped_calls) == (torch.cuda.get_device_capability()[0] in (9, 10))


def test_no_rows():
    batch = Batch([])
    for case in CASES.values():
        got, model = (case(each.ragged()) for each in (batch, Batch()))
        for x, y in zip(*[z if type(z) is tuple else [z] for z in (got, model)], strict=True):
            assert x.shape == (0, *y.shape[1:]) and x.requires_grad


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_nan_stays_in_its_row(dtype):
    batch = Batch([3, 2, 0, 4], dtype=dtype)
    with torch.no_grad():
        batch.flat["t"][3] = batch.flat["h"][3] = batch.per_row["matrices"][1:3] = torch.nan
    assert_follows_the_rule(grouped_cases, batch, **FLOAT32)
    for result in grouped_cases(batch.ragged()):
        assert [bool(x.isnan().any()) for x in rows_of(result)] == [False, True, False, False]


def test_integers_and_two_levels():
    x = Batch().ragged()
    assert_follows_the_rule(lambda x: x.t.long().mT @ x.u.long(), Batch())
    nested = RaggedTensor.from_lod(x.t.data, [[0, 2, 2, 5], x.t.offsets])
    padded, matrices = nested.to_padded(), x.matrices[:3, None]
    torch.testing.assert_close((nested @ matrices).to_padded(), padded @ matrices)
    torch.testing.assert_close((nested.mT @ nested).to_padded(), padded.mT @ padded)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_no_matrix_is_held_for_each_item(dtype):
    sizes = []

    class Sizes(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            sizes.append(result.numel() if torch.is_tensor(result) else 0)
            return result

    lengths = [2000, *[3] * 20]
    t = RaggedTensor.from_lengths(torch.ones(2060, 16, dtype=dtype, requires_grad=True), lengths)
    with Sizes():
        einsum("bld,bde->ble", t, einsum("bld,ble->bde", t, t)).data.sum().backward()
    assert t.data.numel() <= max(sizes) < 1.25 * t.data.numel()


def test_training_modes():
    def case(x):
        return x.t @ square(x), x.t @ x.matrices, x.t.mT @ x.u, x.t[..., :3].mT @ x.u

    batch = Batch(dtype=torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        assert_follows_the_rule(case, batch, rtol=0.05, atol=0.5)
    for mode in (torch.inference_mode, torch.no_grad):
        with mode():
            assert_follows_the_rule(case, batch, **FLOAT32)
    assert_follows_the_rule(
        case, batch, lambda x: checkpoint(case, x, use_reentrant=False), **FLOAT32
    )
    x = batch.ragged()
    got = torch.func.grad(lambda m: (x.t.detach() @ m).data.sum())(square(x).detach())
    torch.testing.assert_close(got, x.t.detach().sum(dim=1)[..., None].expand(-1, 8, 8))


def test_compiled():
    assert_one_graph(
        [lambda x: (x.w @ x.t.mT, heads(x) @ x.table.view(2, 4, 6), x.h.matmul(x.h.mT))]
    )

    def case(x):
        return x.t.mT @ (x.u @ x.matrices)

    assert_follows_the_rule(case, Batch(), torch.compile(case, backend="eager"))


def test_the_order_is_recovered_from_the_shapes():
    x, product = Batch().ragged(), products._in_the_order_that_fits
    assert product(x.table, x.t).shape == (5, None, 6)
    assert product(x.w, x.t.mT).shape == (5, 6, None)
    assert product(x.table[:4], x.h).shape == (5, None, 2, 6)
    assert product(x.w[:, :2], x.h).shape == (5, None, 6, 4)
    with pytest.raises(TypeError, match=r"torch\.matmul"):
        product(x.w[:4, :2], x.h)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.t @ x.u.mT, "scaled_dot_product_attention.*map_padded"),
        (lambda x: heads(x) @ heads(x).mT, "two ragged axes"),
        (lambda x: einsum("bld,bmd->blm", x.t, x.u), "map_padded"),
        (lambda x: x.t.mT @ RaggedTensor.from_lengths(x.u.data, [2, 1, 5, 1, 2]), "row 0"),
        (lambda x: x.t.mT @ x.matrices[:, :1], "meets another kind"),
        (lambda x: x.t @ x.u, "meets another kind"),
        (lambda x: x.row.T @ x.v, "meets another kind"),
        (lambda x: x.t @ x.matrices[:, :1], "differ in size"),
        (lambda x: x.t @ x.matrices[:4], "4 for 5 rows"),
        (lambda x: x.h @ x.matrices[:, :4], r"w\[:, None\]"),
        (lambda x: x.t @ x.matrices.expand(2, -1, -1, -1), "would move the rows"),
        (lambda x: x.t.bmm(x.matrices[:1]), "torch.matmul"),
        (lambda x: x.t @ 2, r"use \*"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(Batch().ragged())


def check_group_by(device):
    a, b, t = torch.tensor([[2, 0, 2, 2], [1, 1, 1, 0], [9, 8, 7, 6]], device=device)
    keys, plan = ragged.torch.group_by(a, order_by=t)
    assert type(plan) is RaggedTensor and plan.device == keys.device == a.device
    assert (keys.tolist(), plan.tolist()) == ([0, 2], [[1], [3, 2, 0]])
    keys, plan = ragged.torch.group_by((a, b), groups=(a[:2], [1, 0]))
    assert plan.tolist() == [[0, 2], []]
    assert [(x.device, x.tolist()) for x in keys] == [(a.device, [2, 0]), (a.device, [1, 0])]


def test_group_by():
    check_group_by("cpu")
    scores = torch.tensor([0.5, 0.25, 0.5], requires_grad=True)
    assert ragged.torch.group_by(scores, groups=[0.5, 3])[1].tolist() == [[0, 2], []]
    keys, plan = ragged.torch.group_by([3, 1, 3])
    assert type(keys) is torch.Tensor and plan.data.dtype == torch.int64


@pytest.mark.cuda
@pytest.mark.torch_cuda
def test_group_by_on_the_gpu():
    check_group_by("cuda")


IDS = [[3, 1, 4, 1, 5], [], [9], [2, 6, 5, 3, 5, 8, 9, 7]]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_mixture_of_experts(dtype):
    torch.manual_seed(0)
    shapes = [(10, 8), (8, 6), (6, 8, 12), (6, 12, 8)]
    table, router, up, down = leaves = [
        torch.randn(x, dtype=dtype).requires_grad_() for x in shapes
    ]
    unused = torch.tensor([0, 0, -1000, 0, 0, 0])

    ids = ragged.torch.tensor(IDS)
    x = F.embedding(ids, table)
    gates, chosen = (x.data @ router + unused).softmax(-1).topk(2)
    _, plan = ragged.torch.group_by(chosen.flatten(), groups=range(6))
    outputs = ragged.ungroup(F.gelu(ragged.take(x.data, plan // 2) @ up) @ down, plan)
    mixed = x.with_data((outputs.unflatten(0, (-1, 2)) * gates[..., None]).sum(1))
    got = F.cross_entropy(mixed @ table.T, ids)
    assert plan.lengths[2] == 0

    losses = []
    for token in ids.data:
        gates, chosen = (table[token] @ router + unused).softmax(-1).topk(2)
        pairs = zip(gates, chosen, strict=True)
        y = sum(gate * F.gelu(table[token] @ up[e]) @ down[e] for gate, e in pairs)
        losses.append(F.cross_entropy(table @ y, token))
    tolerances = FLOAT32 if dtype == torch.float32 else {}
    assert_agree([got], [torch.stack(losses).mean()], leaves, **tolerances)


def test_a_recommender():
    torch.manual_seed(0)
    model = nn.ModuleList([nn.Embedding(10, 8), nn.EmbeddingBag(10, 8), nn.Linear(8, 32)]).double()
    items, profile, projection = model
    tags, clicked = [[1, 2], [7], [], [0, 4, 4]], torch.tensor([1, 0, 5, 2])

    def attend(q, k, v, _=None):
        return F.silu(q @ k.mT).tril() @ v / 8

    def encode(ids, attention):
        x = items(ids)
        gate, q, k, v = F.silu(projection(x)).chunk(4, -1)
        return (x + gate * F.layer_norm(attention(q, k, v), (8,))).sum(dim=1)

    users = encode(ragged.torch.tensor(IDS), lambda *x: map_padded(attend, *x))
    got = F.cross_entropy((users + profile(ragged.torch.tensor(tags))) @ items.weight.T, clicked)
    users = [
        encode(torch.tensor([ids]).long(), attend) + profile.weight[own].sum(0) / max(len(own), 1)
        for ids, own in zip(IDS, tags, strict=True)
    ]
    wanted = F.cross_entropy(torch.cat(users) @ items.weight.T, clicked)
    assert_agree([got], [wanted], list(model.parameters()))
