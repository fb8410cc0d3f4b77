"""Capturing calls in a CUDA graph, and replaying them on other batches."""

import ast
import doctest
import re

import numpy as np
import pytest
from helpers import ROOT

import ragged

torch = pytest.importorskip("torch")
pytestmark = [
    pytest.mark.cuda,
    pytest.mark.torch_cuda,
    pytest.mark.filterwarnings(r"ignore:t\.\w+ of a RaggedTensor"),  # the calls are the arrays'
]

ROWS, ITEMS = 2, 6  # with the filler, a slot has the three rows that docs/waits.md assumes
BATCHES = [[[2, 7], [5]], [[], [3, 1, 8, 4]], [[6, 2, 9], [1, 3, 5]], [[4] * 6], [[], []]]


def calls_under(*headings):
    """Each call in these tables of docs/waits.md."""
    page = (ROOT / "docs/waits.md").read_text(encoding="utf-8")
    sections = [x for x in page.split("\n## ") if x.startswith(headings)]
    lines = re.findall(r"^\| `(.*)` \| \d \|$", "\n".join(sections), re.MULTILINE)
    assert len(sections) == len(headings) and lines
    return [ast.unparse(x) for line in lines for x in ast.parse(f"{line},").body[0].value.elts]


def captured(function):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = function()
    return graph, result


def filled(batch, dtype):
    """The rows that a slot holds after a refill, made without one."""
    rows = [*batch, *[[]] * (ROWS - len(batch)), [1] * (ITEMS - sum(map(len, batch)))]
    return ragged.torch.tensor(rows, dtype=dtype)


def new_slot(dtype):
    return ragged.torch.tensor(BATCHES[0], dtype=dtype).cuda().with_capacity(ROWS, ITEMS, fill=1)


def constants(device, dtype):
    """The names of docs/waits.md that do not come from the slot."""
    return {
        "h": ragged.torch.tensor([[2, 7], [], [5, 1, 8]], dtype=dtype).to(device),
        "x": torch.arange(12).reshape(4, 3).to(device, dtype),
        "y": torch.arange(24).reshape(4, 2, 3).to(device, dtype),
        "n": np.array([2, 0, 1]),
        "dn": torch.tensor([2, 0, 1]).to(device),
        "np": np,
        "ragged": ragged,
        "RaggedArray": ragged.torch.RaggedTensor,
        "padded": ragged.torch.padded,
    }


def evaluate(call, t, names):
    return eval(call, {"a": t.concat(1), "b": t.concat(2), **names})


def assert_same(ours, theirs):
    if isinstance(theirs, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert_same(tuple(ours.values()), tuple(theirs.values()))
    elif isinstance(theirs, (ragged.torch.RaggedTensor, ragged.RaggedArray)):
        assert ours.lod.tolist() == theirs.lod.tolist() and ours.max_length == theirs.max_length
        np.testing.assert_allclose(ours.data.tolist(), theirs.data.tolist(), rtol=1e-5, atol=1e-6)
    elif isinstance(theirs, torch.Tensor):
        torch.testing.assert_close(ours.cpu(), theirs, equal_nan=True)
    elif hasattr(theirs, "tolist"):
        assert ours.tolist() == theirs.tolist()
    else:
        assert ours == theirs


@pytest.mark.parametrize("call", [*calls_under("Never", "Not when"), "h.concat(5)", "a.sum()"])
def test_every_call_that_does_not_wait(call):
    if call.startswith("ragged.array("):
        call = call.replace("'cuda'", "str(dn.device)")
    slot, names = new_slot(torch.int32), constants("cuda", torch.int32)

    def run():
        with ragged.stream(torch.cuda.current_stream()):  # for the call that makes a RaggedArray
            return evaluate(call, slot, names)

    graph, result = captured(run)
    for batch in BATCHES:
        slot.refill_(ragged.torch.tensor(batch, dtype=torch.int32))
        graph.replay()
        expected = evaluate(call, filled(batch, torch.int32), constants("cpu", torch.int32))
        assert_same(result, expected)


ONLY_ARRAYS_WAIT = ("h ** h", "a.sum()")
NAMES_OF_SYNTAX = {"__getitem__": "[", "__iter__": "list(", "__init__": "RaggedArray("}
NAMES_OF_SYNTAX |= {"add": "+", "sub": "-", "__eq__": "=="}


@pytest.mark.parametrize(
    "call", [x for x in calls_under("Once for", "Each time") if x not in ONLY_ARRAYS_WAIT]
)
def test_a_call_that_waits_is_refused_by_name(call):
    call = call.replace("a % 4", "a * 0")  # the simulator has no remainder by a Python number
    slot, names = new_slot(torch.int32), constants("cuda", torch.int32)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        with pytest.raises(ragged.DeviceError, match="a CUDA graph cannot capture it") as error:
            evaluate(call, slot, names)
        flipped = slot.reverse()
    name = str(error.value).split()[0]
    assert NAMES_OF_SYNTAX.get(name, name) in call
    graph.replay()
    assert flipped.tolist() == [[7, 2], [5], [1, 1, 1]]


def test_a_whole_training_step():
    def trainer(device):
        generator = torch.Generator().manual_seed(0)
        shapes = (10, 4), (4, 4), (4,)
        weights = [torch.randn(x, generator=generator).to(device).requires_grad_() for x in shapes]
        table, matrix, query = weights
        optimizer = torch.optim.SGD(weights, lr=0.1, foreach=False)

        def step(ids):
            optimizer.zero_grad()
            hidden = torch.tanh(torch.nn.functional.embedding(ids.concat(0), table) @ matrix)
            scores = ((hidden + hidden.shift_right()) * query).sum(-1).softmax(1)
            pooled = (hidden * scores[..., None]).sum(1) + hidden.reverse().last_valid()
            loss = (pooled + hidden.mean(1))[:-1].square().mean()
            loss.backward()
            optimizer.step()
            return loss.detach()

        return weights, step

    (ours, on_the_gpu), (theirs, on_the_host) = trainer("cuda"), trainer("cpu")
    slot = new_slot(torch.int64)
    graph, loss = captured(lambda: on_the_gpu(slot))
    for batch in BATCHES:
        slot.refill_(ragged.torch.tensor(batch, dtype=torch.int64).pin_memory())
        graph.replay()
        torch.testing.assert_close(loss.cpu(), on_the_host(filled(batch, torch.int64)))
    torch.testing.assert_close([x.cpu() for x in ours], theirs)


DIFFERENTIATED = [
    "a.to_padded(3, truncation_side='left', padding_side='left', fill=2)",
    "a.windows(3)",
    "a[::-1]",
    "a.max(1, fill=0)",
    "a.var(1)",
    "a.cumsum(1, discount=a * 0.1)",
    "a.cummax(1)",
    "a.pick(dn, fill=0)",
    "a.with_capacity(4, 12)",
]


@pytest.mark.parametrize("call", DIFFERENTIATED)
def test_backward_passes(call):
    def gradient(t, names):
        result = evaluate(call, t, names)
        flat = result if torch.is_tensor(result) else result.data
        scales = torch.arange(flat.numel(), device=flat.device).reshape(flat.shape)
        return torch.autograd.grad((flat * scales).sum(), t.data)[0]

    slot, names = new_slot(torch.float32).requires_grad_(), constants("cuda", torch.float32)
    graph, result = captured(lambda: gradient(slot, names))
    for batch in BATCHES:
        slot.refill_(ragged.torch.tensor(batch, dtype=torch.float32))
        graph.replay()
        on_host = filled(batch, torch.float32).requires_grad_()
        assert_same(result, gradient(on_host, constants("cpu", torch.float32)))


def moved(t):
    return t.concat(5).reverse().shift_left(fill=3)


def test_a_compiled_function_in_a_graph():
    compiled, slot = torch.compile(moved, backend="aot_eager", fullgraph=True), new_slot(None)
    compiled(slot)
    graph, result = captured(lambda: compiled(slot))
    for batch in BATCHES:
        slot.refill_(ragged.torch.tensor(batch, dtype=torch.int64))
        graph.replay()
        assert_same(result, moved(filled(batch, torch.int64)))


def test_the_graphs_that_torch_compile_records():
    """This back end records as ``mode="reduce-overhead"`` does, and needs no Triton."""
    from torch._inductor.cudagraph_trees import get_manager

    compiled, slot = torch.compile(moved, backend="cudagraphs", fullgraph=True), new_slot(None)
    for batch in BATCHES:
        slot.refill_(ragged.torch.tensor(batch, dtype=torch.int64))
        torch.compiler.cudagraph_mark_step_begin()
        assert_same(compiled(slot), moved(filled(batch, torch.int64)))
    assert any(get_manager(0, False).roots.values())
    torch.compiler.reset()


def test_nothing_is_cached_from_a_graph_that_has_not_run():
    t = ragged.torch.tensor([[2, 7], [], [5]]).cuda()
    lod = ragged.LoD([[0, 1, 3]])
    a = ragged.RaggedArray(ragged.to_device(np.array([2, 7, 5])), lod)

    def run():
        with ragged.stream(torch.cuda.current_stream()):
            return t.offsets, a.offsets, a.reverse()

    captured(run)
    assert t.offsets.tolist() == [0, 2, 2, 3] and a.offsets.tolist() == [0, 1, 3]
    assert a.reverse().tolist() == [[2], [5, 7]]


def test_host_values_are_stored_in_the_graph():
    values = np.arange(601, dtype=np.int32)  # more than one launch can carry

    def run():
        with ragged.stream(torch.cuda.current_stream()):
            return ragged.to_device(values)

    graph, result = captured(run)
    values[:] = 0
    graph.replay()
    assert result.tolist() == list(range(601))


def test_other_refusals_leave_the_capture_usable():
    slot, batch = new_slot(torch.float32), ragged.torch.tensor([[1.0]])
    fixed = ragged.torch.tensor([[2.0, 7.0], [5.0]]).cuda()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for message, call in {
            "reverse on a RaggedArray .* another stream": slot.to_array().reverse,
            "refill_ copies from another device": lambda: slot.refill_(batch),
            "allclose waits": lambda: torch.allclose(slot, slot),
            "cpu waits": slot.cpu,
            "release_memory waits": ragged.release_memory,
            "max_pool1d plans": lambda: torch.max_pool1d(fixed[..., None].mT, 1),
        }.items():
            with pytest.raises(ragged.DeviceError, match=message):
                call()
        slot.refill_(fixed.reverse())
    graph.replay()
    assert slot.tolist() == [[7, 2], [5], [1, 1, 1]]


def test_memory_of_other_owners_in_a_graph():
    """Such memory is protected by events, none of which may enter or be queried in the capture."""
    t = ragged.torch.tensor([[2, 7], [], [5]]).cuda()
    foreign = t.with_data(torch.from_dlpack(ragged.to_device(np.array([1, 3, 4]))))
    graph, results = captured(lambda: [foreign.reverse() for _ in range(20)])
    graph.replay()
    assert results[-1].tolist() == [[3, 1], [], [4]]


def test_the_tutorials_example():
    page = (ROOT / "docs/tutorials/gpu.md").read_text(encoding="utf-8")
    section = page.partition("## CUDA graphs")[2].partition("\n## ")[0].replace("```", "")
    example = doctest.DocTestParser().get_doctest(section, {}, "CUDA graphs", None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
