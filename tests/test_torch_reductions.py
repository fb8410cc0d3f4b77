"""Reductions, scans, norms and sorting follow PyTorch, and methods with another meaning warn."""

import math
import warnings

import pytest

import ragged

torch = pytest.importorskip("torch")

from by_row import (  # noqa: E402
    WITHOUT_EMPTY_ROWS,
    Batch,
    assert_agree,
    assert_follows_the_rule,
    assert_one_graph,
)
from torch.nn import functional  # noqa: E402
from torch_versions import needs_newer_torch  # noqa: E402

from ragged.torch import RaggedTensor, tensor  # noqa: E402

NAMES = {"torch": torch, "F": functional, "linalg": torch.linalg, "inf": math.inf}
NAMES["gaps"] = lambda x: x.masked_fill(x > 1, math.nan)
# PyTorch warns of a variance of too few items.
pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")

COMPILED = [
    "t.sum((1, 2))",
    "h.mean((1, -1), keepdim=True)",
    "t.sum(1, True, dtype=torch.float32)",
    "torch.var_mean(t, (1, 2))",
    "t.std(1, correction=0.5)",
    "t.softmax(1, dtype=torch.float32)",
    "t.logcumsumexp(1)",
    "torch.cummax(t.round(), 1)",
    "t.norm(dim=1)",
    "F.normalize(t, dim=-1)",
    "F.cosine_similarity(t, u)",
    "torch.sort(t, 1, descending=True)",
    "v.argsort(dim=1, descending=True)",
    "t.topk(3)",
    "gaps(t).nanmean(1)",
]
ANY_ROWS = [
    *COMPILED,
    "torch.sum(h, axis=(2, 3), keepdims=True)",
    "torch.prod(t, 1, dtype=torch.float32)",
    "torch.logsumexp(t, (1, 2))",
    "torch.any(t > 1, (1, 2)), (t > -1).all(1, True)",
    "torch.count_nonzero(ids, 1), t.round().count_nonzero((1, 2))",
    "gaps(t).nansum((1, 2)), torch.nanmean(gaps(t), -1, True)",
    "torch.std_mean(h, (1, 3), correction=0, keepdim=True)",
    "t.var(-1, unbiased=True), t.var((1, 2), correction=1), t.std(2, False)",
    "torch.max(t, -1), torch.min(t, axis=2, keepdim=True), t.max(u), torch.max(t, other=u)",
    "torch.argmax(t, -1), t.argmin(2, True)",
    "t.round().amax(-1), t.detach().aminmax(dim=-1)[0]",
    "torch.sum(ids.byte(), 1), torch.cumsum(ids.byte(), 1), torch.any(ids.byte(), 1)",
    "ids.sum(1, dtype=torch.int32), ids.mean(1, dtype=torch.float64)",
    "torch.cumprod(t, -1), t.cumsum(1, dtype=torch.float32)",
    "torch.cummin(gaps(t), 1)",
    "torch.cummin(t, -1)",
    "(t * 500).logcumsumexp(1), torch.logcumsumexp(t, -1)",
    "torch.diff(t), t.diff(2), t.diff(dim=-1), v.diff(), torch.diff(t, append=u)",
    "torch.diff(t, 2, 1), torch.diff(t, dim=1, prepend=u)",
    "F.softmin(t, 1), F.log_softmax(t, -1, dtype=torch.float32), t.log_softmax(1, torch.float32)",
    "[linalg.vector_norm(t.relu(), p, (1, 2)) for p in (0, 0.5, 1, 2, 3)]",
    "torch.norm(t, 1, -1, True), linalg.norm(t, dim=(1, 2)), linalg.norm(h, 1, (2, 3))",
    "F.normalize(t), F.normalize(t * 0, 1.0)",
    "F.cosine_similarity(row[:, None], t, -1), F.cosine_similarity(t, v[..., None], 1)",
    "torch.sort(gaps(t).round(), dim=1, descending=True, stable=True)",
    "torch.sort(v)",
    "t.sort(-1)",
    "torch.argsort(h, 1), t.argsort(1), t.argsort(), v.argsort(-1), v.argsort(1, True)",
    "torch.topk(h, 1, 2, largest=False)",
    "torch.median(t, -1, True)",
]
FULL_ROWS = [
    "t.round().amax((1, 2)), torch.amin(t.round(), 1, True)",
    "torch.amax(t.masked_fill(t > 0, inf), 1)",
    "torch.median(gaps(t), 1)",
    "torch.quantile(t, 0.3, 1)",
    "t.quantile(0.3, -1, keepdim=True)",
    "torch.max(t, 1, True)",
    "torch.aminmax(t.detach(), dim=1)",
    "t.norm(inf, 1), linalg.norm(t, -inf, 1), linalg.vector_norm(t, -1, 1)",
    "torch.topk(t, 1, 1)",
    "v.topk(1, -1).indices, v.topk(1, 1, False).values",
    "torch.quantile(gaps(t), 0.3, 1, True), torch.quantile(t, 0.3, -1)",
    "[t.quantile(0.4, 1, interpolation=x) for x in ('lower', 'higher', 'nearest', 'midpoint')]",
]


def flat(result):
    is_nested = isinstance(result, (tuple, list))
    return [x for each in result for x in flat(each)] if is_nested else [result]


def case(source):
    function = eval(f"lambda t, u, v, h, ids, row: ({source})", NAMES)
    return lambda x: flat(function(x.t, x.u, x.v, x.h, x.ids, x.row))


TOLERANCES = {"rtol": 1e-5, "atol": 1e-5}  # some cases go through float32


@pytest.mark.parametrize("source", ANY_ROWS + FULL_ROWS)
def test_each_row_gives_what_pytorch_gives(source, device):
    batch = Batch(device=device) if source in ANY_ROWS else Batch(WITHOUT_EMPTY_ROWS, device)
    assert_follows_the_rule(case(source), batch, **TOLERANCES)


def test_one_graph_serves_every_batch():
    assert_one_graph(
        [case(source) for source in COMPILED + FULL_ROWS[:1] + FULL_ROWS[2:4]], **TOLERANCES
    )


@pytest.mark.parametrize("source", COMPILED)
def test_zero_rows(source):
    assert all(len(x) == 0 for x in case(source)(Batch([]).ragged()))


@pytest.mark.parametrize("keepdim", [False, True])
@pytest.mark.parametrize("name", ["sum", "mean", "amax", "std", "logsumexp"])
def test_several_ragged_axes(name, keepdim):
    x = torch.randn(7, 3, dtype=torch.float64, requires_grad=True)
    t, function = RaggedTensor.from_lod(x, [[0, 2, 3], [0, 2, 5, 7]]), getattr(torch, name)

    def of(pieces, dims):
        return torch.stack([function(piece, dims, keepdim=keepdim) for piece in pieces])

    inner, outer, whole = (function(t, d, keepdim=keepdim) for d in ((2, 3), (1, 2), (0, 1, 2)))
    assert inner.lengths.tolist() == [2, 1]
    wanted = [of(x.split([2, 3, 2]), (0, 1)), of(x[None].split([5, 2], 1), (0, 1))]
    wanted.append(function(x[None, None], (0, 1, 2), keepdim=keepdim))
    assert_agree([inner.data, outer, whole], wanted, [x])


def test_reducing_everything():
    x = torch.tensor([1.0, 4, 4, 2], requires_grad=True)
    t = RaggedTensor(x, [0, 3, 3, 4])
    for function in (torch.max, torch.median, torch.var, torch.norm, torch.nansum, torch.amin):
        assert_agree([function(t)], [function(x)], [x])
    q = torch.tensor([0.0, 0.25])
    wanted = torch.tensor([[1, math.nan, 2], [2.5, math.nan, 2]])
    torch.testing.assert_close(torch.quantile(t, q, 1), wanted, equal_nan=True)


def test_logcumsumexp_of_infinities():
    x = torch.tensor([-math.inf, -math.inf, 1, -math.inf, math.inf, 2])
    torch.testing.assert_close(RaggedTensor(x, [0, 6]).logcumsumexp(1).data, x.logcumsumexp(0))


def test_comparing_whole_tensors():
    t = tensor([[1.0, 2.0], [3.0]])
    assert t.equal(tensor([[1.0, 2.0], [3.0]])) and not torch.equal(t, t + 1)
    assert not torch.equal(t, tensor([[1.0], [2.0, 3.0]]))
    assert torch.allclose(t, t + 1e-7) and not t.allclose(t + 0.1) and t.allclose(t + 0.1, atol=1)


def test_integer_weights_keep_the_dtype_of_the_floats():
    t, counts = tensor([[1.0, 2.0], [3.0]]), tensor([[2, 3], [4]])
    for result in (t.sum(1, weights=counts), counts.sum(1, weights=t)):
        torch.testing.assert_close(result, torch.tensor([8.0, 12.0]))
    torch.testing.assert_close(t.half().mean(1, weights=counts), torch.tensor([1.6, 3]).half())


def test_autocast_gives_pytorchs_dtypes(device):
    source = (
        "t.sum(1), torch.sum(t, (1, 2)), t.prod(1), t.softmax(1), F.log_softmax(t, 1), t.cumsum(1),"
        "t.norm(dim=1), t.logsumexp(1), t.mean(1), t.sum(1, dtype=t.dtype), t.nansum(1)"
    )
    batch = Batch([2, 3], device, torch.bfloat16)
    with torch.autocast(torch.device(device).type, torch.bfloat16):
        got, wanted = case(source)(batch.ragged()), case(source)(next(batch.each_row()))
    assert [x.dtype for x in got] == [x.dtype for x in wanted]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("t.sum((0, 2))", "name every ragged axis"),
        ("t.sum((1, 2), fill=0)", "one axis at a time"),
        ("t.sum((1, -2))", "twice"),
        ("torch.amax(t, 1)", r"row 1 is empty.*t\.max\(axis=\.\.\., fill=0\)"),
        ("torch.median(t, 1)", r"^median needs.*t\.median\(axis"),
        ("torch.sort(t, 0)", "innermost ragged axis"),
        ("linalg.norm(t, 2, (1, 2))", "item axes"),
        ("linalg.norm(v, 1)", "vector_norm"),
        ("t.transpose(1, 2).sum((1, 2))", "Move it back"),
        ("t.transpose(1, 2).sum(1)", "Move it back"),
        ("t.var(1, ddof=0, correction=1)", "only one of"),
    ],
)
def test_refusals(source, message):
    with pytest.raises((TypeError, ValueError), match=message):
        case(source)(Batch().ragged())


ROWS = [[1.0, 5.0], [4.0, 0.0, 2.0]]
DOWN = [[5, 1], [4, 2, 0]]
UP = [[1, 5], [0, 2, 4]]
# A call that warns, a silent spelling of it, and the result of both.
ON_BOTH_CLASSES = [
    ("t.sort(1)", "t.sort(descending=True, axis=1)", DOWN),
    ("t.sort(0)", "t.sort(axis=1)", UP),
    ("t.argsort(1)", "t.argsort(True)", [[1, 0], [0, 2, 1]]),
    ("t.topk(1, 0)[0]", "t.topk(1, largest=False)[0]", [[1], [0]]),
    ("t.topk(1, 1)[0]", "t.topk(1, -1)[0]", [[5], [4]]),
]
ON_TENSORS = [
    ("t.max(1)", "t.max(axis=1)", [5, 4]),
    ("t.min(dim=1, keepdim=True)", "t.min(axis=1, keepdim=True)", [[1], [0]]),
    ("t.median(1)", "t.median(axis=1)", [3, 2]),
    ("t[:1].median()", "t[:1].median(axis=None)", 3),
    ("t.cummax(1)", "t.cummax(axis=1)", [[1, 5], [4, 4, 4]]),
    ("t.cummin(1)", "t.cummin(axis=1)", [[1, 1], [4, 0, 0]]),
    ("t.sort()", "t.sort(axis=1)", UP),
    ("t.sort(-1)", "t.sort(axis=-1)", UP),
    ("t.sort(1, descending=True)", "t.sort(True, axis=1)", DOWN),
    ("t[:1].var(1)", "t[:1].var(1, ddof=0)", [4]),
    ("t[:1].std()", "t[:1].std(correction=0)", 2),
    ("t[..., None].diff()", "t[..., None].diff(dim=1)", [[[4]], [[-4], [2]]]),
]


@pytest.mark.parametrize(
    ("make", "warns", "silent", "wanted"),
    [(ragged.array, *each) for each in ON_BOTH_CLASSES]
    + [(tensor, *each) for each in ON_BOTH_CLASSES + ON_TENSORS],
)
def test_another_meaning_warns_once_at_the_callers_line(make, warns, silent, wanted):
    filename = f"{make.__name__}.py"
    code = compile(f"[\n{silent},\n*[{warns} for _ in range(3)],\n{warns}]", filename, "eval")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = eval(code, {"t": make(ROWS)})
    assert [x.tolist() for x in results] == [wanted] * 5
    lines = [(x.filename, x.lineno) for x in caught if x.category is UserWarning]
    assert lines == [(filename, 3), (filename, 4)]


def test_any_other_integer_is_the_axis_of_an_array():
    assert ragged.array(ROWS).sort(-1).tolist() == UP
    assert ragged.array([ROWS]).argsort(2).tolist() == [[[0, 1], [1, 2, 0]]]


@needs_newer_torch("compiling as one graph")
def test_the_warning_does_not_break_a_graph():
    def model(t):
        return t.max(1), t.var(1), t.sort(1).data, t.masked_fill(t > 4, math.inf).median(1)

    t = tensor([[1.0, 5.0], [4.0, math.nan, 2.0]])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        got = torch.compile(model, fullgraph=True, dynamic=True, backend="eager")(t)
    wanted = [torch.tensor(x) for x in ([5, math.nan], [4, math.nan], [5, 1, 4, 2, math.nan])]
    wanted.append(torch.tensor([math.inf, math.nan]))
    torch.testing.assert_close(list(got), wanted, equal_nan=True)
    lines = [x.lineno for x in caught if x.filename == __file__]
    assert lines == [model.__code__.co_firstlineno + 1] * 4
