"""Calls on tensors reuse what was decided for their signature, and nothing else."""

import gc
import weakref

import pytest
from helpers import run_python

import ragged

torch = pytest.importorskip("torch")

from torch_versions import needs_newer_torch  # noqa: E402

from ragged.torch import RaggedTensor, levels  # noqa: E402

OFFSETS = [0, 2, 2, 5]


def rows_of(x):
    return x.split([2, 0, 3])


def test_one_signature_serves_any_choice_of_inputs_that_need_gradients():
    upstream = torch.tensor([1.0, 2.0, 3.0])
    for needs in [(True, False), (False, True), (False, False), (True, True)] * 2:
        x, w = (torch.randn(5, requires_grad=each) for each in needs)
        t = RaggedTensor(x, OFFSETS)
        got = t.sum(dim=1, weights=t.with_data(w))
        wanted = torch.stack([row.sum() for row in rows_of(x * w)])
        torch.testing.assert_close(got, wanted)
        assert got.requires_grad == any(needs)
        if leaves := [each for each in (x, w) if each.requires_grad]:
            torch.testing.assert_close(
                torch.autograd.grad(got, leaves, upstream),
                torch.autograd.grad(wanted, leaves, upstream),
            )


@pytest.mark.parametrize("axis", [0, 1])
def test_gradients_reach_the_right_members_of_a_list(axis):
    for needs in [(True, False, True), (False, True), (False, False, True, True)]:
        xs = [torch.randn(5, requires_grad=each) for each in needs]
        got = ragged.concatenate([RaggedTensor(x, OFFSETS) for x in xs], axis).data
        rows = [row for group in zip(*map(rows_of, xs), strict=True) for row in group]
        wanted = torch.cat(rows if axis else xs)
        leaves, upstream = [x for x in xs if x.requires_grad], torch.randn(len(wanted))
        torch.testing.assert_close(
            torch.autograd.grad(got, leaves, upstream),
            torch.autograd.grad(wanted, leaves, upstream),
        )


def test_a_graph_keeps_only_the_inputs_that_its_rules_read():
    def keeps_its_input(name):
        x = torch.randn(5, requires_grad=True) * 2
        alive, result = weakref.ref(x), getattr(RaggedTensor(x, OFFSETS), name)(dim=1)
        del x
        gc.collect()
        assert result.requires_grad
        return alive() is not None

    assert not keeps_its_input("sum")
    assert keeps_its_input("prod")


def test_offset_tensors_are_freed_with_their_rows():
    gc.collect()
    before = len(levels.offset_tensors), len(levels._levels)
    batches = [RaggedTensor(torch.ones(n), [0, n]).reverse() for n in range(20)]
    assert len(levels.offset_tensors) == before[0] + len(batches)
    del batches
    gc.collect()
    assert (len(levels.offset_tensors), len(levels._levels)) == before


def test_vmap_may_use_a_ragged_tensor_that_it_does_not_map_over():
    x, scales = torch.randn(5, requires_grad=True), torch.tensor([2.0, 3.0])
    t = RaggedTensor(x, OFFSETS)
    got = torch.vmap(lambda scale: t.sum(dim=1) * scale)(scales)
    torch.testing.assert_close(got, scales[:, None] * torch.stack([r.sum() for r in rows_of(x)]))
    assert torch.autograd.grad(got.sum(), x)[0].tolist() == [5.0] * 5


@needs_newer_torch("the shortcut that the test removes")
def test_it_works_without_pytorchs_private_shortcuts():
    code = """
import torch, torch._dynamo
hook = torch._C._dynamo.eval_frame.get_eval_frame_callback
active = torch._C._are_functorch_transforms_active
del torch._C._dynamo.eval_frame.get_eval_frame_callback, torch._C._are_functorch_transforms_active
import ragged.torch
torch._C._dynamo.eval_frame.get_eval_frame_callback = hook  # PyTorch itself needs them
torch._C._are_functorch_transforms_active = active
t = ragged.torch.tensor([[2.0, 7.0], [5.0]], requires_grad=True)
t.mean(dim=1).sum().backward()
print(ragged.torch.internals.frame_hook(), t.grad.tolist())
"""
    assert run_python(code).strip() == "True [[0.5, 0.5], [1.0]]"
