"""Every method of RaggedTensor against RaggedArray's values and numerical derivatives."""

import inspect

import numpy as np
import pytest

import ragged

torch = pytest.importorskip("torch")
from tensor_cases import CASES, LAYOUTS, WITHOUT_FLOATS, Inputs, floats_of  # noqa: E402

from ragged.torch import RaggedTensor  # noqa: E402

EVERY = [
    pytest.param(call, layout, id=f"{name}-{number}-{layout}")
    for name, calls in CASES.items()
    for number, call in enumerate(calls)
    for layout in LAYOUTS
    if layout in getattr(call, "layouts", LAYOUTS)
]


def test_every_public_method_has_a_case_or_gives_no_float():
    methods = {name for name, _ in inspect.getmembers(ragged.RaggedArray, callable)}
    methods = {name for name in methods if name[0] != "_"}
    assert methods - set(CASES) == set(WITHOUT_FLOATS)
    assert not methods - set(dir(RaggedTensor))


@pytest.mark.parametrize(("call", "layout"), EVERY)
def test_first_and_second_derivatives(call, layout):
    inputs = Inputs(layout)

    def function(*leaves):
        return floats_of(call(inputs.tensors(*leaves)))

    assert torch.autograd.gradcheck(function, inputs.leaves(), fast_mode=True)
    if call not in CASES["to_torch"]:  # a jagged tensor's values have no second derivative
        assert torch.autograd.gradgradcheck(function, inputs.leaves(), fast_mode=True)


def gradients(call, inputs, leaves):
    results = floats_of(call(inputs.tensors(*leaves)))
    weights = [torch.linspace(1, 2, x.numel()).reshape(x.shape).to(x) for x in results]
    found = torch.autograd.grad(results, leaves, weights, allow_unused=True)
    return [*results, *[x for x in found if x is not None]]


@pytest.mark.parametrize(("call", "layout"), EVERY)
def test_values_are_those_of_a_ragged_array(call, layout):
    inputs = Inputs(layout)
    got = floats_of(call(inputs.tensors(*inputs.leaves())))
    for ours, theirs in zip(got, floats_of(call(inputs.arrays())), strict=True):
        np.testing.assert_allclose(ours.detach(), theirs, 1e-12, strict=True)


@pytest.mark.parametrize(
    "host", ["numba", pytest.param("cuda:0", marks=[pytest.mark.cuda, pytest.mark.torch_cuda])]
)
@pytest.mark.parametrize(("call", "layout"), EVERY)
def test_every_back_end_gives_the_same_gradients(call, layout, host, force_host_backend):
    inputs = Inputs(layout)
    force_host_backend("numpy")
    wanted = gradients(call, inputs, inputs.leaves(torch.float32))
    force_host_backend("numba")
    inputs = Inputs(layout, "cpu" if host == "numba" else host)
    got, again = (gradients(call, inputs, inputs.leaves(torch.float32)) for _ in range(2))
    assert {str(x.device) for x in got} == {inputs.device}
    assert all(torch.equal(x.cpu(), y.cpu()) for x, y in zip(got, again, strict=True))
    torch.testing.assert_close([x.cpu() for x in got], wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("call", "layout"), EVERY)
def test_bfloat16(call, layout):
    inputs = Inputs(layout)
    leaves = inputs.leaves(torch.bfloat16)
    wanted = gradients(call, inputs, [x.detach().double().requires_grad_() for x in leaves])
    for ours, theirs in zip(gradients(call, inputs, leaves), wanted, strict=True):
        assert ours.dtype == torch.bfloat16 or call in CASES["bincount"]  # as NumPy's, float64
        scale = 0.05 * max(theirs.abs().max().item(), 1) if theirs.numel() else 0
        torch.testing.assert_close(ours.double(), theirs, rtol=0.05, atol=scale)


@pytest.mark.parametrize("name", ["mean", "var", "std", "logsumexp"])
@pytest.mark.parametrize("masked", [False, True])
def test_an_empty_row_gives_no_nan_gradient(name, masked):
    t = ragged.torch.tensor([[1.0, 3.0], [], [5.0, 5.0], [2.0]], requires_grad=True)
    getattr(t, name)(axis=1, where=t != 2 if masked else None).backward(torch.ones(4))
    assert torch.isfinite(t.grad.data).all() and t.grad.data[1] > 0


@pytest.mark.parametrize("name", ["var", "std"])
@pytest.mark.parametrize("ddof", [0, 1, 2, 0.5])
def test_the_gradient_of_a_variance_follows_ddof(name, ddof):
    rows = [[1.0, 3.0, 8.0], [2.0, -1.0, 0.5, 7.0, 4.0]]
    t = ragged.torch.tensor(rows, dtype=torch.float64, requires_grad=True)
    getattr(t, name)(1, ddof=ddof).sum().backward()
    leaves = [torch.tensor(row, dtype=torch.float64, requires_grad=True) for row in rows]
    sum(getattr(row, name)(correction=ddof) for row in leaves).backward()
    torch.testing.assert_close(t.grad.data, torch.cat([row.grad for row in leaves]))


def test_a_masked_nan_reaches_neither_value_nor_gradient():
    t = ragged.torch.tensor([[1.0, np.nan, 3.0], [np.nan]], requires_grad=True)
    good = ~t.isnan()
    total = t.mean(1, where=good, fill=0).sum() + t.softmax(where=good).sum()
    total.backward()
    assert total.item() == pytest.approx(3)
    torch.testing.assert_close(t.grad.data, torch.tensor([0.5, 0, 0.5, 0]))


def test_ties_send_the_gradient_to_the_item_that_arg_names():
    for call, wanted in [
        (lambda t: t.max(axis=1), [0, 1, 0, 0]),
        (lambda t: t.min(axis=1), [1, 0, 0, 0]),
        (lambda t: t.topk(1)[0], [0, 1, 0, 0]),
        (lambda t: t.sort(axis=1).last_valid(), [0, 0, 1, 0]),
    ]:
        t = ragged.torch.tensor([[1.0, 4.0, 4.0, 1.0]], requires_grad=True)
        call(t).sum().backward()
        assert t.grad.tolist() == [wanted]


def test_changing_a_saved_tensor_is_caught():
    leaf = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
    x, weights = leaf * 1, torch.tensor([1.0, 2.0])
    ids = ragged.torch.tensor([[0, 2]])
    results = [
        RaggedTensor(x, [0, 2, 3]).var(axis=1),
        ragged.embedding_bag(leaf, ids, weights=ids.with_data(weights)),
    ]
    shares = RaggedTensor(leaf, [0, 2, 3]).softmax()
    total = RaggedTensor(x, [0, 2, 3]).sum(1)
    for changed in (x, weights, shares.data):
        changed.mul_(0)
    for result in (*results, shares):
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            result.sum().backward()
    total.sum().backward()  # which saved nothing
    assert leaf.grad.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "call",
    [
        lambda t, integers: t.shift_left(integers),
        lambda t, integers: t.shift_right(integers),
        lambda t, integers: t.pick(integers),
        lambda t, integers: t.take(integers),
        lambda t, integers: t[integers],
        lambda t, integers: t.head(integers),
        lambda t, integers: t.slice(start=integers),
        lambda t, integers: t * integers[:, None],
        lambda t, integers: t[ragged.RaggedArray(integers, [0, 1, 2, 3])],
    ],
)
def test_changing_a_numpy_argument_before_the_backward_pass_changes_no_gradient(call):
    """PyTorch notices when a saved tensor changes, but cannot watch a NumPy array."""

    def gradient(overwrite):
        t = ragged.torch.tensor([[1.0, 2.0, 3.0]] * 3, requires_grad=True)
        integers = np.array([2, 1, 1])
        (result,) = floats_of(call(t, integers))
        if overwrite:
            integers[:] = 0
        result.backward(torch.arange(1.0, result.numel() + 1).reshape(result.shape).to(result))
        return t.grad.tolist()

    assert gradient(overwrite=True) == gradient(overwrite=False)


def rows_of(values):
    return ragged.RaggedArray(values, [0, 3, 6, 9])


@pytest.mark.parametrize(
    ("dtype", "call"),
    [
        (bool, lambda t, x: t[rows_of(x)]),
        (bool, lambda t, x: t[t.with_data(torch.from_numpy(x))]),
        (bool, lambda t, x: t[x[:3]]),
        (bool, lambda t, x: t.sum(1, where=rows_of(x))),
        (bool, lambda t, x: t.softmax(where=rows_of(x))),
        (bool, lambda t, x: t.where(rows_of(x), 0.0)),
        (bool, lambda t, x: t.masked_fill(rows_of(x), 0.0)),
        (int, lambda t, x: t[t.with_data(torch.from_numpy(x))]),
        (int, lambda t, x: ragged.take(t.data, ragged.torch.tensor(rows_of(x)))),
        (int, lambda t, x: ragged.embedding_bag(t.data, ragged.torch.tensor(rows_of(x)))),
        (int, lambda t, x: t.take(memoryview(x)[:3])),
        ("f4", lambda t, x: t * rows_of(x)),
        ("f4", lambda t, x: t * x[:3, None]),
        ("f4", lambda t, x: t.detach().addcmul(t, rows_of(x))),
        ("f4", lambda t, x: t.mean(1, weights=rows_of(x))),
        ("f4", lambda t, x: t.cumsum(1, discount=rows_of(x))),
    ],
)
def test_changing_numpys_memory_before_the_backward_pass_changes_no_gradient(dtype, call):
    def gradient(overwrite):
        t = ragged.torch.tensor([[1.0, 2.0, 3.0]] * 3, requires_grad=True)
        values = np.array([1, 0, 2, 0, 1, 1, 2, 0, 1], dtype)
        (result,) = floats_of(call(t, values))
        if overwrite:
            values[:] = values == 0
        result.backward(torch.arange(1.0, result.numel() + 1).reshape(result.shape).to(result))
        return t.grad.tolist()

    assert gradient(overwrite=True) == gradient(overwrite=False)


ALONG_ROWS = """
    cumsum cumprod cummax softmax log_softmax sort reverse diff shift_left last_valid first_valid
    fill_forward flatten unique unique_consecutive combinations
"""
WITH_NO_ITEMS = {
    **{
        name: lambda t, ids, name=name: getattr(t, name)(axis=1, fill=0)
        for name in ["sum", "prod", "mean", "var", "std", "min", "max", "logsumexp", "median"]
    },
    **{
        name: lambda t, ids, name=name: getattr(t, name)(axis=1)
        for name in [
            "cumsum",
            "cumprod",
            "cummax",
            "softmax",
            "log_softmax",
            "sort",
            "reverse",
            "diff",
            "shift_left",
            "last_valid",
            "first_valid",
            "fill_forward",
            "flatten",
            "unique",
            "unique_consecutive",
            "combinations",
        ]
    },
    "whole sum": lambda t, ids: t.sum(),
    "whole mean": lambda t, ids: t.mean(),
    "whole median": lambda t, ids: t.median(axis=None),
    "sum over rows": lambda t, ids: t.sum(axis=0),
    "mean over rows": lambda t, ids: t.mean(axis=0),
    "quantile": lambda t, ids: t.quantile(0.3, axis=1),
    "topk": lambda t, ids: t.topk(2),
    "head": lambda t, ids: t.head(2),
    "pick": lambda t, ids: t.pick(0, fill=0),
    "rolling": lambda t, ids: t.rolling(2, "max"),
    "windows": lambda t, ids: t.windows(2),
    "chunk": lambda t, ids: t.chunk(2),
    "shuffle": lambda t, ids: t.shuffle(0),
    "to_padded": lambda t, ids: t.to_padded(3),
    "concat": lambda t, ids: t.concat(t, 1.0),
    "mask": lambda t, ids: t[t > 0],
    "index": lambda t, ids: t[ids],
    "repeat": lambda t, ids: t.repeat(2),
    "bincount": lambda t, ids: ids.bincount(3, t),
    "take": lambda t, ids: ragged.take(t.data, ids),
    **{
        f"bag {mode}": lambda t, ids, mode=mode: ragged.embedding_bag(
            torch.cat([t.data, torch.ones(2)])[:, None], ids, mode=mode
        )
        for mode in ("sum", "mean", "max")
    },
}


@pytest.mark.parametrize("name", WITH_NO_ITEMS)
@pytest.mark.parametrize("offsets", [[0], [0, 0, 0]])
def test_a_batch_with_no_items_has_a_gradient(name, offsets):
    leaf = torch.zeros(0, requires_grad=True)
    t = RaggedTensor(leaf, offsets)
    floats_of(WITH_NO_ITEMS[name](t, t.long()))[0].sum().backward()
    assert leaf.grad.shape == (0,)


@pytest.mark.parametrize("lengths", [[3, 0, 4], [0, 0, 0]])
def test_last_valid_of_a_strided_batch(lengths, device):
    x = torch.randn(4, 3, 2, dtype=torch.float64).to(device).requires_grad_()
    fill = torch.randn(2, dtype=torch.float64).to(device).requires_grad_()
    got = ragged.torch.padded.last_valid(x.transpose(0, 1), lengths, fill=fill)
    wanted = torch.stack([x[n - 1, b] if n else fill for b, n in enumerate(lengths)])
    torch.testing.assert_close(got, wanted)
    ours, theirs = (
        torch.autograd.grad((y * y).sum(), [x, fill], materialize_grads=True) for y in (got, wanted)
    )
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(
    "name", ["reverse_sequence", "shift_sequence", "shift_output", "last_output"]
)
@pytest.mark.parametrize("directions", [1, 2])
def test_padded_operators(name, directions, device):
    shape = (4, directions, 3, 2) if "output" in name else (4, 3, directions)
    x = torch.randn(shape, dtype=torch.float64).to(device).requires_grad_()

    def function(x):
        return getattr(ragged.torch.padded, name)(x, torch.tensor([3, 0, 4]))

    wanted = getattr(ragged.padded, name)(x.detach().cpu().numpy(), [3, 0, 4])
    np.testing.assert_array_equal(function(x).detach().cpu(), wanted, strict=True)
    assert torch.autograd.gradcheck(function, [x], fast_mode=True)
    assert torch.autograd.gradgradcheck(function, [x], fast_mode=True)
