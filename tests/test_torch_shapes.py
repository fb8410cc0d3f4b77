"""Reshaping, cutting, joining, indexing and padding, by the rule in by_row.py."""

import copy
import operator
import pickle

import pytest

torch = pytest.importorskip("torch")
from by_row import (  # noqa: E402
    WITHOUT_EMPTY_ROWS,
    Batch,
    assert_follows_the_rule,
    assert_one_graph,
)
from torch.nn.functional import pad  # noqa: E402

import ragged  # noqa: E402
from ragged.torch import RaggedTensor, tensor  # noqa: E402

# PyTorch gives this warning before it hands dense[t] over, when t has fewer than 32 rows.
pytestmark = pytest.mark.filterwarnings("ignore:Using a non-tuple sequence")


def heads(x):
    return x.h.transpose(1, 2)


def picks(x):
    return torch.tensor([3, 0, 0], device=x.w.device)


CASES = {
    "view": lambda x: (x.t.view(*x.t.shape[:-1], 2, 4), x.h.view(x.h.size(0), x.h.size(1), 8)),
    "view as a dtype": lambda x: x.t.detach().view(torch.int32),
    "view_as": lambda x: (x.t.view_as(x.h), x.h.mT.reshape_as(x.t)),
    "reshape moved": lambda x: heads(x).reshape(*heads(x).shape[:-1], 2, 2),
    "flatten": lambda x: (x.h.flatten(2), x.h.movedim(1, 3).flatten(1, 2), torch.flatten(x.h, 1)),
    "unflatten": lambda x: (x.t.unflatten(-1, (2, -1)), x.t.mT.unflatten(1, (4, 2))),
    "unsqueeze": lambda x: (x.t.unsqueeze(1), heads(x).unsqueeze(-1), torch.unsqueeze(x.v, dim=2)),
    "squeeze": lambda x: (x.t[:, None, :, None].squeeze((1, 3)), heads(x).squeeze(1)),
    "expand": lambda x: (x.t[:, None].expand(-1, 3, -1, -1), x.v[..., None].expand_as(x.t)),
    "expand dense": lambda x: x.row[:, None].expand_as(x.t),
    "repeat": lambda x: (x.t.repeat(1, 1, 2), heads(x).tile((2, 1, 1)), x.t.repeat(1, 2, 1)),
    "repeat_interleave": lambda x: (heads(x).repeat_interleave(2, 1), x.t.repeat_interleave(2, 1)),
    "chunk": lambda x: (*x.t.chunk(2, dim=-1), *x.t.chunk(3, -1), *heads(x).chunk(2, 1)),
    "split": lambda x: (*x.t.split([3, 5], 2), *torch.split(x.t.mT, 5, dim=1)),
    "unbind": lambda x: (*heads(x).unbind(1), *torch.unbind(x.h, dim=-2)),
    "select": lambda x: (heads(x).select(1, -1), x.t.narrow(-1, 2, 3)),
    "index_select": lambda x: x.t.mT.index_select(1, picks(x)),
    "stack": lambda x: (torch.stack([x.t, x.u], -1), torch.stack([x.t, x.u], dim=1)),
    "cat": lambda x: (torch.cat([heads(x), heads(x)], 1), torch.cat([x.row[:, None], x.t], 1)),
    "complex": lambda x: torch.view_as_real(torch.view_as_complex(x.t.unflatten(2, (4, 2))) * 1j),
    "keys": lambda x: (x.t[..., 0], x.h[:, :, 1, None, ::2], x.t[..., : x.t.size(-1) // 2]),
    "keys when moved": lambda x: (heads(x)[:, 0], heads(x)[:, None, ..., 1:], x.t.mT[:, picks(x)]),
    "arrays as keys": lambda x: (x.t[..., [1, -1]], x.h[..., [0, 1, 1], picks(x)]),
    "dense[t]": lambda x: (x.table[x.ids], x.table[x.ids - 8], x.table[x.ids[:, None]]),
    "gather": lambda x: x.t.gather(2, x.ids[..., None]),
    "flip": lambda x: (x.t.flip(1, 2), torch.flip(x.t.mT, dims=[-1])),
    "roll": lambda x: (x.t.roll((4, -1), (1, 2)), torch.roll(x.t.mT, -1, -1)),
    "pad": lambda x: (pad(x.t, (0, 0, 2, 1), value=3.0), pad(x.t.mT, (2, 0)), pad(x.h, (1, -1))),
}
# PyTorch refuses these on an empty row.
WITH_ITEMS = {
    "inferred sizes": lambda x: (
        x.t.view(x.t.size(0), x.t.size(1), 2, -1),
        x.t.view(x.t.size(0), -1, 2, 4),
        torch.reshape(x.t, (x.t.size(0), -1, 4)),
    ),
    "pad by copying": lambda x: (
        pad(x.t.mT, (2, 3), "replicate"),
        pad(x.t.mT, (1, 1), "circular"),
        pad(pad(x.t.mT, (1, 1)), (2, 1), "reflect"),
        pad(x.t, (2, 1), "reflect"),
    ),
    "gather along rows": lambda x: (
        x.t.repeat(1, 2, 1).gather(1, (x.u[..., :3] > 0).long()),
        x.t.gather(1, torch.zeros_like(x.row).long()[:, None]),
    ),
}
# These break a graph: a size depends on values, or a ragged tensor is inside a tuple.
NOT_COMPILED = {
    "tuples": lambda x: (x.table[x.ids, :2], torch.cat((x.t, x.u), -1)),
    "crop": lambda x: pad(x.t, (0, 0, -1, 2)),
    "columns": lambda x: (x.t.select(1, -1), x.t.index_select(1, picks(x) * 0)),
    "mask of items": lambda x: x.h[..., x.table[:2, :4] > 0],
}


@pytest.mark.parametrize("name", CASES)
def test_follows_the_rule(name, device):
    assert_follows_the_rule(CASES[name], Batch(device=device))


@pytest.mark.parametrize("name", WITH_ITEMS | NOT_COMPILED)
def test_follows_the_rule_on_rows_with_items(name, device):
    assert_follows_the_rule((WITH_ITEMS | NOT_COMPILED)[name], Batch(WITHOUT_EMPTY_ROWS, device))


@pytest.mark.parametrize("lengths", [[], [0, 0]])
def test_no_items(lengths):
    for name, case in (CASES | {"sizes": WITH_ITEMS["inferred sizes"]}).items():
        got, full = case(Batch(lengths).ragged()), case(Batch().ragged())
        for x, y in zip(*[r if type(r) is tuple else (r,) for r in (got, full)], strict=True):
            assert x.shape == (len(lengths), *y.shape[1:]), name


def test_one_graph(device):
    def joined(x):
        rows = x.row[:, None]
        return x.t.concat(rows) if isinstance(x.t, RaggedTensor) else torch.cat([x.t, rows], 1)

    def rotary(x):
        if isinstance(x.t, RaggedTensor):
            return x.table[x.t.positions()], x.t[..., ::-2]
        return x.table[None, : x.t.size(1)], x.t.flip(-1)[..., ::2]

    names = (
        "view",
        "flatten",
        "chunk",
        "stack",
        "keys",
        "keys when moved",
        "gather",
        "pad",
    )
    cases = [*[CASES[name] for name in names], WITH_ITEMS["inferred sizes"], joined, rotary]
    assert_one_graph(cases, device)


def test_take_along_dim():
    # This runs on the CPU only, because the GPU simulator cannot run PyTorch's own version.
    def case(x):
        return (
            torch.take_along_dim(x.h, x.ids[..., None, None] // 2, dim=-1),
            x.t.take_along_dim(x.row.argsort()[:, None, :3], 2),
            x.t.repeat(1, 2, 1).take_along_dim(x.ids[..., None] % 2, 1),
        )

    assert_follows_the_rule(case, Batch())


def test_flat_results():
    t = Batch().ragged().h
    assert torch.equal(t.view(-1, 4), t.data.view(22, 4))
    assert torch.equal(t.flatten(0, 1), t.data)
    for flat in (t.reshape(-1), torch.flatten(t), t.flatten(0)):
        assert torch.equal(flat, t.data.view(88))
    assert t.reshape(-1).view_as(t).tolist() == t.tolist()


def test_two_levels():
    t = tensor([[[1, 2], []], [], [[3, 4, 5]]])
    pairs = torch.stack([t, -t], -1)
    assert pairs.view(3, None, -1, 1, 2).shape == (3, None, None, 1, 2)
    assert t[:, :, None].shape == t.unsqueeze(2).shape == (3, None, 1, None)
    assert torch.flatten(pairs, 1).tolist() == [[1, -1, 2, -2], [], [3, -3, 4, -4, 5, -5]]
    assert t.flatten(0, 1).tolist() == [[1, 2], [], [3, 4, 5]]
    assert t.flip(0, 1, 2).tolist() == [[[5, 4, 3]], [], [[], [2, 1]]]
    assert t.roll(1, -1).tolist() == [[[2, 1], []], [], [[5, 3, 4]]]
    assert pad(t, (1, 0)).tolist() == [[[0, 1, 2], [0]], [], [[0, 3, 4, 5]]]
    assert (torch.arange(6) * 2)[t].tolist() == [[[2, 4], []], [], [[6, 8, 10]]]
    assert [row.tolist() for row in t] == t.tolist()


def test_the_axis_of_rows():
    rows = [[1, 2], [], [3]]
    t = tensor(rows)
    for parts in (torch.chunk(t, 2), t.chunk(2, dim=0), t.split(2), t.split_with_sizes([2, 1])):
        assert [part.tolist() for part in parts] == [rows[:2], rows[2:]]
    assert t.narrow(0, -2, 2).tolist() == rows[1:]
    assert t.select(0, 2).tolist() == [3]
    assert t.index_select(0, torch.tensor([2, 0])).tolist() == [[3], [1, 2]]
    assert t.repeat(2, 1).tolist() == rows * 2
    assert t.repeat_interleave(2, dim=0).tolist() == [row for row in rows for _ in range(2)]


def test_array_methods_keep_their_meaning():
    t = Batch([2, 0, 3]).ragged().t
    a = t.to_array()
    for call in (
        lambda x: x.flatten(),
        lambda x: x.flatten(1),
        lambda x: x.chunk(2),
        lambda x: x.chunk(2, 2),
        lambda x: x.split(x[..., 0] > 0),
        lambda x: x.repeat(2),
        lambda x: x.repeat((1, 1, 2)),
    ):
        assert call(t).tolist() == call(a).tolist()
    assert t.chunk(2, dim=1).tolist() == a.chunk(2).tolist()


def test_cat_promotes_as_pytorch_does():
    integers = RaggedTensor(torch.tensor([[2]]), [0, 1, 1])
    floats = integers.float()
    for dim in range(3):
        assert torch.cat([floats, integers], dim).dtype == torch.float32
    assert torch.cat([integers, torch.ones(2, 1, 1).half()], 1).dtype == torch.float16


def test_masked_select():
    x = Batch().ragged()
    for mask in (x.t > 0, (x.v > 0)[..., None]):
        wanted = [row.masked_select(flags) for row, flags in zip(x.t, mask, strict=True)]
        torch.testing.assert_close(list(x.t.masked_select(mask)), wanted)


@pytest.mark.parametrize("rows", [0, 1, 2, 31, 32, 40])
def test_a_ragged_index_into_a_dense_tensor(rows):
    table = torch.arange(40.0).view(10, 4)
    lists = [[i % 10, 3][: (i + 2) % 3] for i in range(rows)]
    flat = torch.tensor([i for row in lists for i in row]).long()
    ids = RaggedTensor.from_lengths(flat, list(map(len, lists)))
    assert table[ids].shape == (rows, None, 4)
    assert table[ids].tolist() == [[table[i].tolist() for i in row] for row in lists]
    with pytest.raises(TypeError, match=r"dense\[t.data\]"):
        table[ids] = 0.0
    for key in ((slice(None), ids), (ids, ids)):
        with pytest.raises(IndexError, match="come first"):
            table[key]


def test_the_first_row_of_indices_acts_as_a_plain_tensor():
    first, second = tensor([[0, 1], [2, 3]])
    assert torch.arange(8).view(2, 4)[first, second].tolist() == [2, 7]
    assert repr(first) == "tensor([0, 1])"
    for made in (first + 1, copy.deepcopy(first), pickle.loads(pickle.dumps(first))):
        assert type(made) is torch.Tensor
    assert ragged.torch.tensor([first, second]).tolist() == [[0, 1], [2, 3]]
    assert tensor([[5], [6, 7]])[first].tolist() == [[5], [6, 7]]


def test_an_index_that_pytorch_leaves_ambiguous_is_refused(monkeypatch):
    monkeypatch.setattr("ragged.torch.handlers.rows._passes_the_original_key", lambda: False)
    table, ids = torch.arange(8).view(2, 4), tensor([[0, 1], [2, 3]])
    with pytest.raises(IndexError, match="with brackets"):
        operator.getitem(table, tuple(ids))
    assert table[tuple(ids)].tolist() == [2, 7]
    assert (table[0] * 2)[ids].tolist() == [[0, 2], [4, 6]]


def test_an_index_of_one_row_keeps_its_levels():
    table, ids = torch.arange(4) * 2, tensor([[[0, 1], [3]]])
    assert table[ids].tolist() == [[[0, 2], [6]]]
    assert [table[row].tolist() for row in ids] == [[[0, 2], [6]]]
    assert [table[row].tolist() for row in tensor([[1, 3]])] == [[2, 6]]
    compiled = torch.compile(lambda ids: table[ids], backend="eager")
    assert compiled(ids).tolist() == [[[0, 2], [6]]]


def test_all_rows_share_one_backward_step():
    x = torch.arange(5.0, requires_grad=True)
    flat = RaggedTensor(x, [0, 2, 2, 5])
    for rows in (list(flat), flat.unbind(0), [row.data for row in flat.chunk(2)]):
        assert len({row.grad_fn for row in rows}) == 1
        (gradient,) = torch.autograd.grad(sum(i * row.sum() for i, row in enumerate(rows)), x)
        assert gradient.tolist() == [0, 0, 2, 2, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: heads(x).reshape(5, None, 8), "transpose"),
        (lambda x: heads(x).reshape(-1, 4), "Move it back"),
        (lambda x: x.t.view(5, None, 4), "Cannot view"),
        (lambda x: x.t.view(5, -1, 16), "Cannot view"),
        (lambda x: x.t.view(4, None, 8), "Cannot view"),
        (lambda x: x.v.view(torch.int32), "item axes"),
        (lambda x: heads(x).flatten(1, 2), "Move it back"),
        (lambda x: x.t.unsqueeze(0), "before the rows"),
        (lambda x: x.t.expand(5, 11, 8), "Cannot expand"),
        (lambda x: torch.chunk(x.t, 2, 1), "item axes"),
        (lambda x: x.t.narrow(1, 0, 1), "item axes"),
        (lambda x: heads(x)[:, [0], :, [1]], "next to each other"),
        (lambda x: heads(x)[:, :, 0], "Move it back"),
        (lambda x: torch.cat([x.t, x.t[::-1]], -1), "length|rows"),
        (lambda x: x.t.roll(1), "one dim"),
        (lambda x: pad(x.v, (0, 0, 1, 0)), "item axes"),
        (lambda x: pad(x.t.mT, (1, 0), "reflect"), "too short"),
        (lambda x: x.v.gather(1, x.ids), "out of range"),
        (lambda x: x.table[x.ids > 0], "bool"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError, IndexError, RuntimeError), match=message):
        call(Batch().ragged())
