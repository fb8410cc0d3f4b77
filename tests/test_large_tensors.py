"""The paths that only large CPU tensors take: pooled gradients, and masking."""

import pytest

import ragged

torch = pytest.importorskip("torch")

from torch.testing import assert_close  # noqa: E402

import ragged.torch  # noqa: E402
from ragged.torch import RaggedTensor  # noqa: E402

ITEMS, WIDTH = 9000, 64  # over 4 MiB in float64
OFFSETS = [0, 10, 10, ITEMS]


def leaf(*shape):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, dtype=torch.float64, generator=generator).requires_grad_()


def two_derivatives(result, leaves):
    """The result, its gradients from a plain backward pass, and its second derivatives."""
    loss = result.square().sum()
    plain = torch.autograd.grad(loss, leaves, retain_graph=True)
    first = torch.autograd.grad(loss, leaves, create_graph=True)
    return result, plain, torch.autograd.grad(sum(g.square().sum() for g in first), leaves)


def times(x, w):
    return (RaggedTensor(x, OFFSETS) @ w).data


@pytest.mark.parametrize("shape", [(WIDTH,), (WIDTH, 3)])
@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_product_has_pytorchs_derivatives(shape, is_frozen):
    x, w = leaf(ITEMS, WIDTH), leaf(*shape).requires_grad_(not is_frozen)
    leaves = [x] if is_frozen else [x, w]
    assert_close(two_derivatives(times(x, w), leaves), two_derivatives(x @ w, leaves))


def test_a_product_works_under_pytorchs_transforms():
    x, w, several = leaf(ITEMS, WIDTH), leaf(WIDTH), leaf(2, ITEMS)
    t = RaggedTensor(x, OFFSETS)
    assert_close(
        *[torch.autograd.grad(y, x, several, is_grads_batched=True) for y in (times(x, w), x @ w)]
    )
    assert_close(torch.func.jvp(lambda w: (t @ w).data, (w,), (w,))[1], x @ w)
    assert_close(torch.func.grad(lambda w: (t @ w).data.sum())(w), x.sum(0))
    wide = RaggedTensor(x.float().repeat(1, 2), OFFSETS)
    with torch.autocast("cpu"):
        y = (wide @ torch.ones(2 * WIDTH, 2)).data
    assert y.dtype == torch.bfloat16
    assert_close(torch.autograd.grad(y.sum(), x)[0], torch.full_like(x, 4))


def test_a_masked_mean_skips_nan_in_both_passes():
    x, kept = leaf(3, 50_000), leaf(3, 50_000) > 0
    with torch.no_grad():
        x[~kept] = torch.nan
    t = RaggedTensor.from_lengths(x.view(-1), [50_000] * 3)
    ours = t.mean(dim=1, where=t.with_data(kept.view(-1)))
    theirs = torch.stack([row[flags].mean() for row, flags in zip(x, kept, strict=True)])
    assert_close(two_derivatives(ours, [x]), two_derivatives(theirs, [x]), rtol=1e-9, atol=1e-20)


@pytest.mark.parametrize("layout", ["batch-major", "time-major", "strided"])
def test_the_last_steps_of_a_padded_batch(layout):
    x, lengths = leaf(3, 3000, WIDTH), [3000, 0, 7]
    padded = x if layout == "batch-major" else x.transpose(0, 1)
    axes = {} if layout == "batch-major" else {"batch_axis": 1, "time_axis": 0}
    padded = padded.contiguous() if layout == "time-major" else padded
    ours = ragged.torch.padded.last_valid(padded, lengths, **axes)
    theirs = torch.stack([x[0, -1], torch.zeros_like(x[1, 0]), x[2, 6]])
    assert_close(two_derivatives(ours, [x]), two_derivatives(theirs, [x]))


@pytest.mark.parametrize("width", [64, 63])  # only the first has items of whole cache lines
def test_shifting_a_padded_batch(width):
    x, lengths = leaf(6000, 3, width).detach(), [6000, 0, 7]
    expected = torch.zeros_like(x)
    expected[:, 0], expected[-7:, 2] = x[:, 0], x[:7, 2]
    with ragged.primitives.numba_policy.loading_kernels():
        assert torch.equal(ragged.torch.padded.shift_sequence(x, lengths), expected)
