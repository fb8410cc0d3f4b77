"""RaggedTensor as PyTorch's users meet it: making one, its functions, its layers and its GPU."""

import pickle

import numpy as np
import pytest
from helpers import EXAMPLE, NESTED, run_python

import ragged
from ragged.backends.cuda.runtime.work_queue import Runtime

torch = pytest.importorskip("torch")
from torch.nn import functional  # noqa: E402
from torch.utils import _pytree  # noqa: E402

from ragged.torch import RaggedTensor, collate, tensor  # noqa: E402

LENGTHS = [3, 0, 4, 1]


def frames(width=4, device="cpu"):
    data = torch.randn(8, width, generator=torch.Generator().manual_seed(0))
    return RaggedTensor.from_lengths(data.to(device).requires_grad_(), LENGTHS)


def test_importing_ragged_does_not_import_torch():
    code = "import sys, ragged; print('torch' in sys.modules, ragged.torch.tensor([[1]]).dtype)"
    assert run_python(code) == "False torch.int64\n"


def test_its_members_are_tensors(device):
    t = tensor(EXAMPLE, device=device)
    assert (t.dtype, t.device, t.shape) == (torch.int64, torch.device(device), (3, None))
    assert t.lod == ragged.LoD([[0, 2, 2, 5]])
    for got, wanted in [
        (t.data, [2, 7, 5, 1, 8]), (t.offsets, [0, 2, 2, 5]), (t.lengths, [2, 0, 3]),
        (t.sum(dim=1, keepdim=True), [[9], [0], [14]]), (t.sum(), 23), (t[0], [2, 7]), (t[2, 1], 1),
        (t.find(7), [1, 0, 3]), (t.to_mask()[0], [True, True, False]),
    ]:  # fmt: skip
        assert (type(got), got.device, got.tolist()) == (torch.Tensor, t.device, wanted)
    t.offsets.zero_()
    assert t.tolist() == t.to_array().tolist() == EXAMPLE


def test_nothing_is_copied_on_the_way_in_or_out():
    a = ragged.array(EXAMPLE, "float32")
    t = tensor(a)
    assert t.data.data_ptr() == t.to_array().data.ctypes.data == a.data.ctypes.data
    assert t.chunk(2).data.data_ptr() == t.data.data_ptr()


def test_strided_data_gives_the_same_result():
    wide = torch.arange(32.0).reshape(4, 8).requires_grad_()
    RaggedTensor.from_lengths(wide.T[:, ::2], LENGTHS).cumsum(1).sum().backward()
    assert wide.grad.tolist() == [[3, 2, 1, 4, 3, 2, 1, 1], [0] * 8] * 2


@pytest.mark.parametrize("form", ["list", "jagged", "packed"])
def test_other_forms_keep_their_gradients(form):
    leaf = torch.arange(6.0).requires_grad_()
    rows = list(leaf.split([2, 3, 1]))
    given = {
        "list": lambda: rows,
        "jagged": lambda: torch.nested.as_nested_tensor(rows, layout=torch.jagged),
        "packed": lambda: torch.nn.utils.rnn.pack_sequence(rows, enforce_sorted=False),
    }[form]()
    t = tensor(given)
    assert t.tolist() == [[0, 1], [2, 3, 4], [5]]
    t.last_valid().sum().backward()
    assert leaf.grad.tolist() == [0, 1, 0, 0, 1, 1]


def test_layers_apply_to_the_items():
    layers = torch.nn.Sequential(
        torch.nn.Embedding(9, 4), torch.nn.Linear(4, 6), torch.nn.GELU(), torch.nn.LayerNorm(6),
        torch.nn.RMSNorm(6), torch.nn.Dropout(0.0),
    )  # fmt: skip
    t = tensor(NESTED)
    assert layers(t).lod == t.lod
    assert torch.equal(layers(t).data, layers(t.data))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, dim: torch.softmax(x, dim),
        lambda x, dim: functional.log_softmax(x, dim=dim),
        lambda x, dim: torch.cumsum(x, dim),
        lambda x, dim: torch.cummax(x.round(), dim).indices,
        lambda x, dim: torch.cummin(x, dim + 1).values,
        lambda x, dim: torch.var(x, dim),
        lambda x, dim: torch.logsumexp(x, dim),
        lambda x, dim: torch.max(x, dim).indices,
        lambda x, dim: torch.cat([x, x], dim),
        lambda x, dim: torch.where(x > 0, x, torch.ones(4)) @ torch.ones(4, 2),
        lambda x, dim: torch.gather(x, dim + 1, torch.argmax(x, -1, keepdim=True)),
        lambda x, dim: torch.ones(4) - x.clamp(min=0) / 2,
    ],
)
def test_pytorchs_functions_work_row_by_row(function):
    t = frames()[[0, 2]]
    for got, row in zip(function(t, 1), t, strict=True):
        torch.testing.assert_close(got, function(row, 0))


def test_no_function_mixes_rows():
    t = tensor([[1.0, 2.0], [3.0]])
    for call in (
        torch.fft.fft,
        lambda t: torch.roll(t, 1),
        lambda t: torch.matmul(torch.ones(3), t),
    ):
        with pytest.raises(TypeError, match="each row"):
            call(t)
    for call in (torch.nn.Linear(3, 1), torch.nn.LayerNorm(3), lambda t: t @ torch.ones(3)):
        with pytest.raises(ValueError, match="mix the rows"):
            call(t)
    with pytest.raises(ValueError, match="axis 0"):
        torch.softmax(t, 0)
    with pytest.raises(ValueError, match="length"):
        t + tensor([[1.0], [2.0, 3.0]])


def test_autocast():
    t, layer = frames(), torch.nn.Linear(4, 1)
    results = []
    for enabled in (False, True):
        with torch.autocast("cpu", enabled=enabled):
            scores = layer(t)[..., 0]
            pooled = t.sum(1, weights=scores.softmax())
        assert scores.dtype == (torch.bfloat16 if enabled else torch.float32)
        results.append([pooled, *torch.autograd.grad(pooled.sum(), [t.data, layer.weight])])
    torch.testing.assert_close(*results, rtol=0.05, atol=0.05)


def test_attention_takes_jagged_tensors_of_one_lod():
    t = frames(8)[[0, 2, 3]]
    q, k, v = (x.to_torch().unflatten(-1, (2, 4)).transpose(1, 2) for x in (t, t * 2, t.reverse()))
    got = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).values()
    rows = [row.unflatten(-1, (2, 4)).transpose(0, 1) for row in t]
    wanted = [functional.scaled_dot_product_attention(x, x * 2, x.flip(1)) for x in rows]
    wanted = torch.cat(wanted, 1).transpose(0, 1)
    torch.testing.assert_close(got, wanted)
    gradients = [torch.autograd.grad(x.square().sum(), t.data) for x in (got, wanted)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_it_is_a_pytree_and_pickles():
    t = tensor(NESTED)
    assert _pytree.tree_map(lambda x: x * 0 + 1, {"t": t})["t"].sum(2).tolist()[0] == [2, 1]
    assert pickle.loads(pickle.dumps(t)).tolist() == NESTED


def test_collate_takes_a_whole_batch_and_numpys_strings():
    columns = {"ids": ragged.array([[2, 7], []]), "user": np.array(["al", "bo"]), "n": np.arange(2)}
    rows = [{name: column[i] for name, column in columns.items()} for i in range(2)]
    for batch in map(ragged.torch.collate, (columns, rows)):
        assert batch["ids"].tolist() == [[2, 7], []] and batch["user"] == ["al", "bo"]
        assert torch.equal(batch["n"], torch.arange(2))
    with pytest.raises(ValueError, match="The field 'when' cannot be collated"):
        ragged.torch.collate([{"when": np.array(["2024-01-01"], "M8[D]")}])


def test_collate_crosses_workers_by_shared_memory():
    examples = [({"ids": row, "name": "x"}, np.float32(len(row))) for row in EXAMPLE]
    loader = torch.utils.data.DataLoader(examples, 3, collate_fn=collate, num_workers=1)
    ((fields, sizes),) = loader
    assert (fields["ids"].tolist(), fields["name"], sizes.tolist()) == (
        EXAMPLE,
        ["x"] * 3,
        [2, 0, 3],
    )
    assert fields["ids"].data.is_shared()


@pytest.mark.cuda
@pytest.mark.torch_cuda
class TestOnAGpu:
    def test_memory_is_pytorchs(self):
        t = RaggedTensor.from_lengths(torch.ones(1 << 18, device="cuda"), [1 << 18])
        t.first_valid()
        before = torch.cuda.memory_allocated()
        flipped = t.reverse()
        assert torch.cuda.memory_allocated() == before + (1 << 20)
        del flipped
        assert torch.cuda.memory_allocated() == before

    def test_both_passes_run_on_the_current_stream_with_no_wait(self, monkeypatch):
        waits = []
        for name in ("download", "synchronize"):
            monkeypatch.setattr(Runtime, name, lambda *_: waits.append(1))
        side = torch.cuda.Stream()
        with torch.cuda.stream(side):
            x = torch.tensor([2.0, 7.0, 5.0]).pin_memory().to("cuda", non_blocking=True)
            t, g = RaggedTensor(x.requires_grad_(), [0, 2, 2, 3]), torch.ones(3, device="cuda")
            total = (t * t).cumsum(1).reverse().sum(1)
            (gradient,) = torch.autograd.grad(total, x, g)
            assert (total.tolist(), gradient.tolist(), waits) == ([57, 0, 25], [8, 14, 10], [])

    def test_the_tensors_gpu_is_used(self, second_gpu):
        t = tensor(EXAMPLE, torch.float32, device=second_gpu, requires_grad=True)
        t.cumsum(1).sum().backward()
        assert (str(t.grad.device), t.grad.tolist()) == (second_gpu, [[2, 1], [], [3, 2, 1]])

    def test_a_graph_runs_there(self):
        def pool(t):
            return t.softmax(dim=1).cumsum(1).sum(1)

        compiled, t = torch.compile(pool, fullgraph=True, backend="aot_eager"), frames(4, "cuda")
        torch.testing.assert_close(compiled(t).cpu(), pool(t.cpu()))


@pytest.mark.parametrize(
    ("value", "dtype"), [(70000, torch.int16), (-1, torch.uint8), (1e9, torch.float16)]
)
def test_tensors_coming_in_are_refused_if_a_value_does_not_fit(value, dtype):
    row = torch.tensor([value])
    for rows in ([row], row[None], ragged.torch.tensor([row]), [[value]]):
        with pytest.raises(ValueError, match="does not fit"):
            ragged.torch.tensor(rows, dtype)


@pytest.mark.parametrize(
    "call",
    [
        "amax(axis=1, fill=0)", "amin(axis=1, fill=0)", "nansum(1, fill=0)", "unbind(2, fill=0)",
        "median(axis=1, mistake=0)", "split(2, mistake=0)", "chunk(2, -1, mistake=0)", "narrow(2)",
        "quantile(dim=1)",
    ],
)  # fmt: skip
def test_a_wrong_argument_names_the_method_that_was_called(call):
    with pytest.raises(TypeError, match=rf"(^|\.){call.partition('(')[0]}\(\) "):
        eval(f"t.{call}", {"t": frames()})


def test_habits_from_padded_batches_are_shown_the_ragged_call():
    ids, t = tensor([[2, 2, 7], [5]]), frames()
    lstm = torch.nn.LSTM(4, 2, batch_first=True)
    for call, remedy in [
        (lambda: torch.unique(ids), "t.unique()"),
        (lambda: torch.unique_consecutive(ids), "t.unique_consecutive()"),
        (lambda: torch.nn.utils.rnn.pack_padded_sequence(ids, [3, 1]), "t.to_packed_sequence()"),
        (lambda: lstm(t.transpose(1, 2)), "t.transpose(1, 2)"),
    ]:
        with pytest.raises((TypeError, ValueError)) as caught:
            call()
        assert remedy in str(caught.value)
        eval(remedy, {"t": t.mT if "transpose" in remedy else ids})


def test_saving_as_an_array_says_how(tmp_path):
    t = ragged.torch.tensor([[2, 7], []])
    with pytest.raises(TypeError, match=r"Pass its to_array\(\)"):
        ragged.shards.save([{"ids": t}], tmp_path / "shards")
    ragged.save(tmp_path / "rows", t.to_array())
    assert ragged.load(tmp_path / "rows").tolist() == [[2, 7], []]
