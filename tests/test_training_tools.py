"""A RaggedTensor under PyTorch's training tools, against the same model on dense rows."""

import copy
import dataclasses
import io
import json
import os
import pickle
import pprint
import subprocess
import sys
from pathlib import Path

import pytest

import ragged

torch = pytest.importorskip("torch")

from by_row import Batch, assert_follows_the_rule, assert_one_graph  # noqa: E402
from torch import func, nn  # noqa: E402
from torch.autograd import forward_ad  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils import _pytree  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402
from torch_versions import needs_newer_torch  # noqa: E402

import ragged.torch  # noqa: E402
from ragged.torch import RaggedTensor  # noqa: E402

TESTS = Path(__file__).parent
LENGTHS = [3, 0, 5, 1]


class Model(nn.Module):
    """Takes a ragged batch, or a dense batch of one row."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.last = nn.Linear(8, 6), nn.Linear(6, 2)

    def forward(self, t):
        h = self.first(t).tanh()
        return self.last((h * h.cumsum(dim=1)).sum(dim=1))


def batch(lengths=LENGTHS, requires_grad=False, device="cpu"):
    x = torch.randn(sum(lengths), 8, generator=torch.Generator().manual_seed(len(lengths)))
    return RaggedTensor.from_lengths(x.to(device).requires_grad_(requires_grad), lengths)


def on_rows(function, x, lengths=LENGTHS):
    return torch.cat([function(row[None]) for row in x.split(lengths)])


# FSDP and DDP


@pytest.mark.skipif(sys.platform != "linux", reason="the job forks, and names Linux's loopback")
@needs_newer_torch("a public fully_shard")
def test_fsdp_and_ddp_in_two_processes(tmp_path):
    command = [sys.executable, TESTS / "distributed_job.py", tmp_path / "store"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    job = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert job.returncode == 0, job.stderr
    errors = json.loads(job.stdout.splitlines()[-1])
    assert errors.pop("fsdp with mixed precision") < 0.03
    assert len(errors) == 3 and max(errors.values()) < 1e-5, errors


def test_it_can_be_rebuilt_as_a_dataclass():
    t = batch().transpose(1, 2)
    replaced = dataclasses.replace(t, data=t.data.double())
    assert (replaced.shape, replaced.dtype, replaced.lod) == ((4, 8, None), torch.float64, t.lod)
    with pytest.raises(ValueError, match="hold 9 items"):
        dataclasses.replace(t, data=t.data[1:])
    assert pprint.pformat(t, width=10) == repr(t)
    assert RaggedTensor(data=torch.arange(3), offsets=[0, 1, 3]).tolist() == [[0], [1, 2]]
    with pytest.raises(TypeError, match="needs offsets"):
        RaggedTensor(t.data)


# Checkpoints and autograd.Function


def block(t, w, scale=1.0, other=0.0):
    return nn.functional.linear((t + other).sin(), w).cumsum(dim=1) * scale


CHECKPOINTED = [
    lambda x: checkpoint(block, x.t * 2, x.w, use_reentrant=False),
    lambda x: checkpoint(block, x.t, x.w, scale=2.0, other=x.u, use_reentrant=False).sum(dim=1),
    lambda x: checkpoint(lambda t: (t.sum(dim=1), t.cos()), x.u, use_reentrant=False),
]


@pytest.mark.parametrize("case", CHECKPOINTED)
def test_checkpoint(case, device):
    assert_follows_the_rule(case, Batch(device=device))


def test_checkpoint_in_one_graph():
    assert_one_graph(CHECKPOINTED)


class Apply(torch.autograd.Function):
    """Calls a function that doubles its argument."""

    @staticmethod
    def forward(ctx, function, x, *others):
        ctx.others = len(others)
        return function(x, *others)

    @staticmethod
    def backward(ctx, gradient):
        return None, gradient * 2, *[None] * ctx.others


BODIES = {
    "operator": lambda t: t * 2,
    "function": torch.sin,
    "layer": nn.Linear(8, 2),
    "reduction": lambda t: t.sum(dim=1),
    "data": lambda t: t.data * 2,
    "pytree": lambda t: _pytree.tree_leaves(t)[0] * 2,
}


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
@pytest.mark.parametrize("name", BODIES)
def test_a_function_refuses_an_input_that_needs_a_gradient(name):
    t = batch(requires_grad=True) * 1
    with pytest.raises(RuntimeError, match="use_reentrant=False"):
        checkpoint(BODIES[name], t, use_reentrant=True)
    with pytest.raises(RuntimeError, match=r"pass t\.data"):
        Apply.apply(BODIES[name], t)
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert_close(Apply.apply(BODIES[name], t * 1).data, BODIES[name](t).data)


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
def test_a_function_refuses_it_when_compiled():
    t = batch(requires_grad=True)
    with pytest.raises(RuntimeError, match="use_reentrant=False"):
        checkpoint(torch.compile(lambda t: t * 2, backend="eager"), t, use_reentrant=True)
    for model in (
        lambda t: Apply.apply(BODIES["data"], t),
        lambda t: Apply.apply(lambda x, t: t.sum(dim=1) * x.sum(), t.data * 2, t * 2),
    ):
        with pytest.raises(RuntimeError, match=r"pass t\.data"):
            torch.compile(model, backend="eager")(t)


@pytest.mark.parametrize("last", [lambda t: t, lambda t: t.cumsum(dim=1)])
def test_a_ragged_result_of_a_function_refuses_backward(last):
    t, head = batch(requires_grad=True), nn.Linear(8, 1)
    result = checkpoint(lambda x: last(t.with_data(x * 2)), t.data, use_reentrant=True)
    with pytest.raises(RuntimeError, match="use_reentrant=False"):
        head(result).sum().backward()
    with torch.no_grad():
        assert not Apply.apply(lambda x: last(t.with_data(x * 2)), t.data).requires_grad


def test_the_advice_for_functions_works():
    t = batch(requires_grad=True)
    result = checkpoint(lambda x: t.with_data(x).cumsum(dim=1).data, t.data, use_reentrant=True)
    result.square().sum().backward()
    wanted = torch.cat([row.cumsum(0) for row in t.data.split(LENGTHS)]).square().sum()
    assert_close(t.data.grad, torch.autograd.grad(wanted, t.data)[0])
    for rows in (t, t.detach()):
        doubled = Apply.apply(lambda x, rows: (rows.with_data(x) * 2).data, t.data, rows)
        assert_close(torch.autograd.grad(doubled.sum(), t.data)[0], torch.full((9, 8), 2.0))


def test_autocast():
    model, t = Model(), batch()
    with torch.autocast("cpu", torch.bfloat16):
        got, wanted = model(t), on_rows(model, t.data)
    assert got.dtype == torch.bfloat16
    assert_close(got, wanted, rtol=0.03, atol=0.03)
    ours, theirs = (torch.autograd.grad(x.sum(), list(model.parameters())) for x in (got, wanted))
    assert_close(ours, theirs, rtol=0.05, atol=0.05)


# Saving


def saved_and_loaded(x):
    torch.save(x, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize(
    "again", [saved_and_loaded, copy.deepcopy, copy.copy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_saving_and_copying_keep_everything(again):
    t, nested = batch(requires_grad=True), ragged.torch.tensor([[[2, 7], []], [[5]]])
    for x in (t, batch().transpose(1, 2), batch().transpose(0, 1), nested, batch([])):
        y = again(x)
        assert (y.shape, y.lod, y.requires_grad) == (x.shape, x.lod, x.requires_grad)
        assert_close(y.data, x.data)
    untyped, ids = again(ragged.torch.tensor([[], []])), ragged.torch.tensor([[2], [7]])
    assert ragged.concatenate([untyped, ids]).dtype == torch.int64


@needs_newer_torch("the default weights_only=True")
def test_a_file_of_an_earlier_release_loads_with_the_defaults():
    tensors = torch.load(TESTS / "data/release-2/tensors.pt")
    assert tensors["ids"].tolist() == [[2, 7], [], [5, 1, 8]]
    assert tensors["nested"].requires_grad and tensors["nested"].dtype == torch.bfloat16


class SavedAs:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


@needs_newer_torch("safe globals under another name")
def test_loading_allows_no_other_attribute_unless_the_user_does():
    other = SavedAs(getattr, (RaggedTensor, "__name__"))
    with pytest.raises(pickle.UnpicklingError, match="getattr"):
        saved_and_loaded(other)
    with torch.serialization.safe_globals([getattr]):
        assert saved_and_loaded(other) == "RaggedTensor"


def test_a_damaged_file_is_refused():
    rebuild, (kind, values, offsets, *_) = batch().__reduce__()
    with pytest.raises(ValueError, match="must end at"):
        saved_and_loaded(SavedAs(rebuild, (kind, values[1:], offsets, 0, False)))
    with pytest.raises(pickle.UnpicklingError, match="cannot move by 2"):
        saved_and_loaded(SavedAs(rebuild, (kind, values, offsets, 2, False)))
    with pytest.raises(TypeError, match="has no state"):
        saved_and_loaded(SavedAs(rebuild, (kind, values, offsets, 0, False), {"_offsets": ()}))


# Pytrees and torch.func


def test_tree_map_sees_only_the_data():
    t = batch().transpose(1, 2)
    doubled = _pytree.tree_map(lambda x: x * 2, t)
    assert (doubled.shape, doubled.lod) == (t.shape, t.lod)
    assert_close(doubled.data, t.data * 2)
    assert _pytree.tree_leaves(_pytree.tree_map(lambda x: "leaf", t)) == ["leaf"]
    assert [_pytree.keystr(path) for path, _ in _pytree.tree_leaves_with_path(t)] == [".data"]
    same, other = (_pytree.tree_structure(batch(x)) for x in (LENGTHS, LENGTHS[::-1]))
    assert _pytree.tree_structure(batch()) == same != other
    assert pickle.loads(pickle.dumps(same.context)) == same.context


def test_func_grad_of_parameters_and_of_a_ragged_input(device):
    model, t = Model().to(device), batch(device=device)
    parameters = dict(model.named_parameters())

    def loss(parameters, t):
        return func.functional_call(model, parameters, (t,)).square().sum()

    got, got_t = func.grad(loss, (0, 1))(parameters, t)
    wanted, wanted_x = func.grad(
        lambda parameters, x: on_rows(lambda row: loss(parameters, row)[None], x).sum(), (0, 1)
    )(parameters, t.data)
    assert got_t.lod == t.lod
    assert_close((got, got_t.data), (wanted, wanted_x))
    # The gradient is itself differentiable in ordinary autograd, as meta-learning needs.
    second = [torch.autograd.grad(x.square().sum(), model.first.weight) for x in (got_t, wanted_x)]
    assert_close(*second, rtol=1e-4, atol=1e-4)


def test_func_vjp_with_a_ragged_result(device):
    t = batch(device=device)
    result, pull_back = func.vjp(lambda t: t.sin().cumsum(dim=1), t)
    wanted, dense_pull_back = func.vjp(
        lambda x: torch.cat([row.sin().cumsum(0) for row in x.split(LENGTHS)]), t.data
    )
    assert_close((result.data, pull_back(t)[0].data), (wanted, dense_pull_back(t.data)[0]))


def test_nested_func_grad_with_rows_that_are_made_inside():
    def inner(x, w):
        t = RaggedTensor.from_lengths(x, torch.tensor(LENGTHS))
        return (t.cumsum(dim=1).data * t.with_data(w * 2).reverse().data).square().sum()

    def dense(x, w):
        pairs = zip(x.split(LENGTHS), (w * 2).split(LENGTHS), strict=True)
        return sum((a.cumsum(0) * b.flip(0)).square().sum() for a, b in pairs)

    x, w = torch.randn(2, 9, dtype=torch.float64)
    assert_close(*[func.grad(lambda w, f=f: func.grad(f)(x, w).sum())(w) for f in (inner, dense)])


def test_func_grad_under_compile_runs_eagerly():
    gradient = func.grad(lambda t: t.cumsum(dim=1).data.sum())
    t = ragged.torch.tensor([[1.0], [4.0, 2.0, 3.0]])
    assert torch.compile(gradient, backend="eager")(t).tolist() == [[1], [3, 2, 1]]


def row_sums(x):
    return RaggedTensor.from_lengths(x, LENGTHS).sum(dim=1)


def with_a_tangent(x):
    t = batch()
    with forward_ad.dual_level():
        return t.with_data(forward_ad.make_dual(x, x)).sum(dim=1)


REFUSED = {
    "dual tensors": (with_a_tangent, "forward-mode"),
    "jvp": (lambda x: func.jvp(row_sums, (x,), (x,)), "forward-mode"),
    "vmap": (lambda x: func.vmap(row_sums)(x.T), "vmap"),
    "vmap over rows": (lambda x: func.vmap(torch.sin)(batch()), "vmap"),
    "vmap to rows": (lambda x: func.vmap(batch().__mul__)(x), "vmap"),
    "jacrev": (lambda x: func.jacrev(row_sums)(x), "vmap"),
    "jit.trace": (lambda x: torch.jit.trace(row_sums, x), "as a constant"),
    "make_fx": (lambda x: make_fx(row_sums)(x), "as a constant"),
    "make_fx before dispatch": (lambda x: make_fx(row_sums, pre_dispatch=True)(x), "as a constant"),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("name", REFUSED)
def test_tools_that_cannot_see_the_kernels_are_refused(name):
    call, message = REFUSED[name]
    with pytest.raises(RuntimeError, match=message):
        call(batch().data)


# Export


class FromTensors(nn.Module):
    def forward(self, x, lengths, offsets):
        a, b = RaggedTensor.from_lengths(x, lengths), RaggedTensor(x, offsets)
        return a.sum(dim=1), b.sum(dim=1)


def tensors_of(lengths):
    t = batch(lengths)
    return t.data, t.lengths.int(), t.offsets


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_onnx_export_by_tracing_is_refused():
    with pytest.raises(RuntimeError, match="as a constant"):
        torch.onnx.export(FromTensors(), tensors_of(LENGTHS), io.BytesIO(), dynamo=False)


class TwoInputs(Model):
    def forward(self, t, u):
        return super().forward(t), _pytree.tree_map(lambda x: x * 2, u).cumsum(dim=1).mT


needs_export = pytest.mark.skipif(torch.__version__ < "2.7", reason="export was strict")


@needs_export
@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_serves_other_batches(strict):
    model, example, dynamic = TwoInputs(), batch(), {0: torch.export.Dim.DYNAMIC}
    program = torch.export.export(
        model,
        (example, example * 2),  # they share their rows, which later inputs need not do
        dynamic_shapes=[[dynamic, (dynamic,)]] * 2,
        strict=strict,
    )
    torch.export.save(program, file := io.BytesIO())
    first, second = [2, 7, 0, 1, 4, 3], [4, 0, 2]
    t, u = batch(first), batch(second)
    loaded = torch.export.load(io.BytesIO(file.getvalue()))
    for each in (program, loaded):
        pooled, scanned = each.module()(t, u)
        assert_close(pooled, on_rows(Model(), t.data, first))
        assert (scanned.shape, scanned.lod) == ((3, 8, None), u.lod)
        assert_close(scanned.data, torch.cat([row.cumsum(0) * 2 for row in u.data.split(second)]))


@pytest.mark.parametrize("tool", ["compile", pytest.param("export", marks=needs_export)])
@needs_newer_torch("compiling as one graph")
def test_rows_can_be_made_inside_a_graph(tool):
    if tool == "compile":
        graph = torch.compile(FromTensors(), fullgraph=True, dynamic=True, backend="aot_eager")
    else:
        shapes = [{0: torch.export.Dim.DYNAMIC}] * 3
        graph = torch.export.export(FromTensors(), tensors_of(LENGTHS), None, dynamic_shapes=shapes)
        graph = graph.module()
    for lengths in (LENGTHS, [2, 7, 0, 1, 4, 3]):
        x, *rows = tensors_of(lengths)
        assert_close(graph(x, *rows), (on_rows(lambda row: row.sum(1), x, lengths),) * 2)
    for wrong in ([rows[0] + 1, rows[1]], [rows[0], rows[1][[0, 2, 1, 3, 4, 5, 6]]]):
        with pytest.raises(RuntimeError, match="offsets must rise"):
            graph(x, *wrong)
