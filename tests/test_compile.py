"""torch.compile, and the operators that its graphs hold."""

import pytest

import ragged

torch = pytest.importorskip("torch")
from functorch.compile import make_boxed_func  # noqa: E402
from torch._dynamo.backends.common import aot_autograd  # noqa: E402
from torch._dynamo.testing import CompileCounterWithBackend  # noqa: E402
from torch.nn import functional  # noqa: E402
from torch.utils._python_dispatch import TorchDispatchMode  # noqa: E402
from torch_versions import IS_OLDEST, needs_newer_torch  # noqa: E402

from ragged.torch import RaggedTensor  # noqa: E402
from ragged.torch.operators import OPERATORS  # noqa: E402

BATCHES = [[3, 0, 4], [1, 6, 0, 2, 2], [2, 9, 1, 1, 0, 4]]

KNOWN_SIZES = {
    "pointwise": lambda t, w: torch.tanh(t * 2 - t.exp()) / (1 + t * t),
    "layers": lambda t, w: functional.layer_norm(functional.linear(t, w), (5,)) @ w,
    "dense operands": lambda t, w: (t - w[0]) / w[1] + w[2] / (t * t + 1) + (t < w[3]) * (w[4] < t),
    "sum and mean": lambda t, w: t.sum(1) + t.mean(dim=1, fill=0) + t.sum(),
    "extremes": lambda t, w: t.max(axis=1, fill=0) - t.min(axis=1, fill=1) + t.argmax(1, fill=0),
    "spreads": lambda t, w: (
        t.var(axis=1, fill=0) + t.std(axis=1, fill=0) + t.logsumexp(1, fill=0) * t.prod(1)
    ),
    "masks and weights": lambda t, w: t.mean(1, where=t > 0, fill=0) + t.sum(1, weights=t.sum(-1)),
    "scans": lambda t, w: (
        t.cumsum(1) + t.cumprod(1) + t.cumsum(1, reverse=True, discount=t.sigmoid())
    ),
    "softmax": lambda t, w: (
        t.softmax(dim=1) + torch.log_softmax(t, 1) + t.softmax(dim=1, where=t > 0)
    ),
    "expand": lambda t, w: t * ragged.expand(t.sum(1), t) - t.mean(1, keepdim=True),
    "moves": lambda t, w: t.reverse() + t.shift_left(2) * t.shift_right(fill=1),
    "ends": lambda t, w: t.first_valid() * t.last_valid(fill=2),
    "bags": lambda t, w: sum(
        [ragged.embedding_bag(w, (t.sum(-1) > 0).long(), mode=mode) for mode in ("mean", "max")],
        ragged.embedding_bag(w, (t.sum(-1) > 0).long(), weights=t.sum(-1)),
    ),
    "to_padded": lambda t, w: t.to_padded(10) + t.to_padded(4, truncation_side="left").sum(),
}


@pytest.fixture(autouse=True)
def _forget_graphs():
    torch.compiler.reset()


def batch(lengths, levels=1):
    generator = torch.Generator().manual_seed(len(lengths))
    data = torch.randn(sum(lengths), 8, generator=generator, requires_grad=True)
    t = RaggedTensor.from_lengths(data, lengths)
    t = t if levels == 1 else RaggedTensor.from_lengths(t, [1, 0, *[1] * (len(lengths) - 3), 2])
    return t, torch.randn(5, 8, generator=generator, requires_grad=True)


def outcome(function, t, w):
    result = function(t, w)
    flat = result.data if isinstance(result, RaggedTensor) else result
    gradients = torch.autograd.grad(flat.square().sum(), [t.data, w], allow_unused=True)
    return [flat, getattr(result, "offsets", None), *gradients]


def assert_one_graph(function, backend, levels=1):
    counter = CompileCounterWithBackend(backend)
    compiled = torch.compile(function, fullgraph=not IS_OLDEST, dynamic=True, backend=counter)
    for lengths in BATCHES:
        arguments = batch([*lengths, 3, 2, 1, 1, 2, 5, 1], levels)
        wanted = outcome(function, *arguments)
        torch.testing.assert_close(outcome(compiled, *arguments), wanted, rtol=1e-3, atol=1e-3)
    assert IS_OLDEST or counter.frame_count == 1


@pytest.mark.parametrize("name", KNOWN_SIZES)
def test_one_graph_serves_every_batch(name):
    assert_one_graph(KNOWN_SIZES[name], "aot_eager")


def test_two_levels():
    assert_one_graph(lambda t, w: (t.softmax(dim=2) * t).sum(2).mean(1, fill=0), "aot_eager", 2)


@pytest.mark.slow
def test_inductor():
    def pool(t, w):
        shares = torch.tanh(functional.linear(t, w)).sum(-1).softmax()
        pooled = t.reverse().cumsum(1).sum(1, weights=shares) + t.last_valid()
        return pooled + KNOWN_SIZES["bags"](t, w) + t.to_padded(10).mean(1)

    assert_one_graph(pool, "inductor")


@pytest.mark.parametrize(
    "function",
    [
        lambda t, w: (t * 2)[t.sum(-1) > 0].sum(1),
        lambda t, w: (t * 2).to_padded(),
        lambda t, w: (t * 2)[t.lengths > 1],
        lambda t, w: (t * 2).sum(-1).topk(2)[0] + 1,
        lambda t, w: (t * 2)[1:].head(2).sum(-1).sort(axis=1) * t.max_length,
    ],
)
def test_the_rest_breaks_the_graph_cleanly(function):
    compiled = torch.compile(function, dynamic=True, backend="aot_eager")
    for lengths in BATCHES:
        arguments = batch(lengths)
        torch.testing.assert_close(outcome(compiled, *arguments), outcome(function, *arguments))


@needs_newer_torch("compiling as one graph")
def test_a_graph_still_checks_its_arguments():
    def compiled(function):
        return torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")

    t, w = batch([3, 0, 4])
    with pytest.raises(RuntimeError, match="row is empty"):
        compiled(lambda t: t.max(axis=1))(t)
    with pytest.raises(RuntimeError, match="differ in length"):
        compiled(lambda t, u: t + u)(t, batch([4, 0, 3])[0])
    with pytest.raises(RuntimeError, match="out of range"):
        compiled(ragged.embedding_bag)(w, ragged.torch.tensor([[0, 5], [1]]))
    with pytest.raises(RuntimeError, match="longer"):
        compiled(lambda t: t.to_padded(3))(t)


@needs_newer_torch("compiling as one graph")
def test_every_operator_passes_opcheck():
    calls = {}

    class Record(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if function.namespace == "ragged":
                calls[function._opname] = function, args
            return function(*args, **(kwargs or {}))

    def recording(graph, _):
        def run(*arguments):
            with Record():
                return graph(*arguments)

        return make_boxed_func(run)

    def rest(t, w):
        return (
            t.positions().sum()
            + t.windows(2).sum()
            + t.concat(t).sum()
            + t.to_mask(5).sum()
            + t.to_padded(5, time_major=True).sum()
        )

    backend = aot_autograd(fw_compiler=recording)
    for function in [*[KNOWN_SIZES[name] for name in list(KNOWN_SIZES)[3:]], rest]:
        outcome(torch.compile(function, fullgraph=True, backend=backend), *batch([3, 0, 4]))
    assert set(calls) == set(OPERATORS)
    for operator, (call, tensors, *others) in calls.values():
        tensors = [x.detach().requires_grad_(x.is_floating_point()) for x in tensors]
        torch.library.opcheck(operator, (call, tensors, *others))
