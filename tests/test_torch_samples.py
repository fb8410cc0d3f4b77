"""Replays PyTorch's own operator samples for nested tensors, against its own references.

A sample may be refused, but none may give a wrong result. The reference page lists the operators
that have a refused sample.
"""

import re
from functools import cache
from itertools import cycle

import pytest
from helpers import ROOT

torch = pytest.importorskip("torch", minversion="2.13")
from torch.testing._internal.opinfo.definitions import nested  # noqa: E402
from torch.utils._pytree import tree_map_only  # noqa: E402

from ragged.torch import RaggedTensor  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OPERATORS = {op.full_name: op for op in nested.njt_op_db if op.supports_njt}
PAGE = (ROOT / "docs/reference/torch-functions.md").read_text(encoding="utf-8")
SECTION = PAGE.partition("## PyTorch's own samples")[2]
LISTED = set(re.findall(r"`([\w.]+)`", SECTION)) & set(OPERATORS)


def as_ragged(x):
    if not x.is_nested:
        return x
    axis = x._ragged_idx
    starts = x.offsets()[:-1]
    stops = x.offsets()[1:] if x.lengths() is None else starts + x.lengths()
    return RaggedTensor.from_spans(x.values().movedim(axis - 1, 0), starts, stops).movedim(1, axis)


def comparable(x):
    """Any result as plain tensors and lists, with the shape and the lengths of a ragged one."""
    if isinstance(x, (tuple, list)):
        return [comparable(each) for each in x]
    x = as_ragged(x) if isinstance(x, torch.Tensor) else x
    if isinstance(x, RaggedTensor):
        return [torch.tensor([-1 if size is None else size for size in x.shape]), x.lengths, x.data]
    return x


def outcomes(op):
    """Yield "agrees" or "refused" for each sample that has a reference. Raise if one is wrong."""
    for sample in op.sample_inputs("cpu", torch.float32, requires_grad=False):
        if op.ref is nested.reduction_reference and sample.input.lengths() is not None:
            continue  # that reference counts the unused items between such a sample's rows
        # This comes first, because a reference may change its sample.
        arguments, options = tree_map_only(
            torch.Tensor, as_ragged, ((sample.input, *sample.args), sample.kwargs)
        )
        try:
            wanted = op.ref(op, sample)
        except Exception:  # PyTorch cannot run this sample on the rows either
            continue
        try:
            got = op.op(*arguments, **options)
        except (TypeError, ValueError, IndexError, RuntimeError):
            yield "refused"
            continue
        if torch.is_tensor(got) and getattr(wanted, "is_nested", False):
            wanted = torch.stack(wanted.unbind())  # the reference nests even equally long results
        torch.testing.assert_close(
            comparable(got), comparable(wanted), equal_nan=True, rtol=1e-4, atol=1e-4,
            msg=lambda text, sample=sample: f"{sample.name}: {text}",
        )  # fmt: skip
        yield "agrees"


@pytest.fixture(scope="module", autouse=True)
def _small_inputs_made_once():
    """PyTorch's nested tensors are slow to make and to index, and these tests have thousands."""
    make = nested._sample_njts

    @cache
    def made(dims):
        torch.manual_seed(0)
        return list(make("cpu", torch.float32, dims=list(dims)))

    def inputs(device, dtype, requires_grad=False, dims=(2, 3, 4)):
        return iter(made((dims,) if isinstance(dims, int) else tuple(dims)))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nested, "_sample_njts", inputs)
        patch.setattr(nested, "_rnd", cycle([3, 4, 5]).__next__)
        yield


@pytest.mark.parametrize("name", OPERATORS)
def test_no_sample_is_wrong_and_the_reference_lists_the_refusals(name, force_host_backend):
    force_host_backend("numpy")
    agrees = set(outcomes(OPERATORS[name])) == {"agrees"}
    assert agrees == (name not in LISTED)


def test_most_operators_fully_agree():
    assert len(OPERATORS) - len(LISTED) >= 190
    assert f"{len(OPERATORS) - len(LISTED)} of the {len(OPERATORS)}" in PAGE
