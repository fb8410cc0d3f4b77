"""The calls to PyTorch's variable-length attention, which itself runs only on a real GPU."""

from itertools import pairwise
from unittest import mock

import pytest

torch = pytest.importorskip("torch", minversion="2.13")
from by_row import assert_agree  # noqa: E402
from torch.nn.attention import SDPBackend, sdpa_kernel, varlen  # noqa: E402
from torch.nn.functional import scaled_dot_product_attention as sdpa  # noqa: E402

from ragged.torch import RaggedTensor, varlen_attention  # noqa: E402
from ragged.torch.handlers.attention import attend  # noqa: E402


def stand_in(q, k, v, cu_q, cu_k, max_q, max_k, *, scale, window_size, enable_gqa):
    """Checks what the kernels require, and computes what they are documented to compute."""
    assert q.dtype == k.dtype == v.dtype and q.dtype in (torch.float16, torch.bfloat16)
    assert all(x.ndim == 3 and x.stride(-1) == 1 and x.shape[-1] % 8 == 0 for x in (q, k, v))
    assert enable_gqa or q.shape[1] == k.shape[1]
    assert type(window_size) is tuple  # a list would not be recognised as causal
    for x, cu, longest in ((q, cu_q, max_q), (k, cu_k, max_k)):
        assert cu.dtype == torch.int32 and (cu[0], cu[-1]) == (0, len(x)) and cu.diff().min() > 0
        assert type(longest) is int and longest == cu.diff().max()
    left, right = (torch.inf if reach == -1 else reach for reach in window_size)
    rows = []
    for (a, b), (c, d) in zip(pairwise(cu_q.tolist()), pairwise(cu_k.tolist()), strict=True):
        ahead = torch.arange(c - d, 0) - torch.arange(a - b, 0)[:, None]  # the ends are aligned
        row = [x.transpose(0, 1) for x in (q[a:b], k[c:d], v[c:d])]
        rows.append(sdpa(*row, (-left <= ahead) & (ahead <= right), scale=scale, enable_gqa=True))
    return torch.cat(rows, dim=1).transpose(0, 1)


REAL_GPU = [pytest.mark.cuda, pytest.mark.torch_cuda, pytest.mark.real_gpu]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=REAL_GPU)])
def kernel(request, monkeypatch):
    """A record of the calls to varlen_attn, which also checks them against its signature."""
    device, real = request.param, varlen.varlen_attn
    if device == "cpu":
        monkeypatch.setattr(varlen_attention, "has_kernels", lambda device: True)
    elif torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("this GPU has no variable-length attention")
    spy = mock.create_autospec(real, side_effect=stand_in if device == "cpu" else real)
    spy.device = device
    monkeypatch.setattr(varlen, "varlen_attn", spy)
    return spy


def check(
    device,
    queries=(0, 3, 0, 140, 1, 9, 0),  # on some GPUs, a row of over 128 selects another kernel
    keys=None,
    key_heads=4,
    size=16,
    dtype=torch.float16,
    window=None,
    is_causal=False,
    **options,
):
    """Compare `attend` with attention in float64 on each row alone."""
    torch.manual_seed(0)
    shapes = [(queries, 4), *[(keys or queries, key_heads)] * 2]
    leaves = [torch.randn(sum(n), size, heads).to(device, dtype) for n, heads in shapes]
    inputs = [
        RaggedTensor.from_lengths(x.requires_grad_().mT, list(n)).transpose(1, 2)
        for x, (n, _) in zip(leaves, shapes, strict=True)
    ]
    got = attend(*inputs, window=window, is_causal=is_causal, **options)
    assert got.shape == (len(queries), 4, None, size)

    rows = []
    split = [
        x.double().permute(2, 0, 1).split(n, 1) for x, (n, _) in zip(leaves, shapes, strict=True)
    ]
    for q, k, v in zip(*split, strict=True):
        behind = (torch.arange(q.shape[1])[:, None] - torch.arange(k.shape[1])).to(device)
        mask = (behind.abs() < (window or torch.inf)) & ((behind >= 0) | (not is_causal))
        rows.append(sdpa(q, k, v, mask, **options))
    wanted = torch.cat(rows, dim=1).transpose(0, 1)
    assert_agree([got.data.double()], [wanted], leaves, atol=0.05, rtol=0.02)
    return got


USED = {
    "plain": {},
    "no empty rows": {"queries": (2, 140, 5)},
    "bfloat16": {"dtype": torch.bfloat16},
    "causal": {"is_causal": True, "scale": 0.4},
    "window": {"window": 3},
    "causal window": {"window": 3, "is_causal": True},
    "window of one": {"window": 1, "is_causal": True},
    "grouped": {"key_heads": 2, "enable_gqa": True},
    "other lengths": {"keys": (0, 7, 0, 2, 150, 9, 0)},
    "one query each": {"queries": (1, 0, 1), "keys": (3, 0, 5), "key_heads": 2, "enable_gqa": True},
}
NOT_USED = {
    "float32": {"dtype": torch.float32},
    "odd head size": {"size": 12},
    "large heads": {"size": 136},
    "one head for all": {"key_heads": 1},
    "causal with other lengths": {"queries": (2, 5), "keys": (4, 3), "is_causal": True},
    "window with other lengths": {"queries": (2, 5), "keys": (4, 3), "window": 2},
    "queries with no keys": {"queries": (2, 5), "keys": (0, 3)},
    "keys with no queries": {"queries": (0, 5), "keys": (4, 3)},
    "no items": {"queries": (0, 0)},
    "dropout": {"dropout_p": 1e-12},
}


@pytest.mark.parametrize("name", USED | NOT_USED)
def test_the_kernels_run_only_where_they_are_right(kernel, name):
    check(kernel.device, **(USED | NOT_USED)[name])
    assert kernel.call_count == (name in USED)


def test_autocast_chooses_the_dtype(kernel):
    with torch.autocast(kernel.device, torch.float16):
        assert check(kernel.device, dtype=torch.float32).dtype == torch.float16
        assert check(kernel.device, dtype=torch.float64).dtype == torch.float64
    assert kernel.call_count == 1


def test_sdpa_kernel_turns_the_kernels_off(kernel):
    with sdpa_kernel(SDPBackend.MATH):
        check(kernel.device)
    assert not kernel.called
