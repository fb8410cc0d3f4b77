"""Matrix products that treat each row on its own, by ``grouped_mm`` or by length classes.

Operands are *terms*, as in ``einsum``: letters that name the axes, and a dense tensor. The first
axis of each tensor counts items or rows, and has no letter here.
"""

from __future__ import annotations

from math import prod
from string import ascii_letters
from typing import Any

import torch
from torch import Tensor

from . import grouped_mm
from .length_classes import ON_THE_CPU, Policy, length_classes

Term = tuple[str, Any]
"""An operand's letters, and the operand."""

_MULTIPLICATIONS_PER_CALL = 1 << 20  # about as many as take the fixed time of one call


@torch.compiler.disable  # type: ignore[untyped-decorator]
def times_own_matrix(like: Any, items: Term, matrices: Term, output: str) -> Tensor:
    """Multiply each item of `like` by the one of `matrices` that belongs to its outermost row."""
    if len(like._offsets) > 1:
        offsets = like._offsets[0]
        for inner in like._offsets[1:]:
            offsets = inner[offsets]
        like = like._of(like._values, (offsets,))
    return _product(like, items, matrices, output, sums_rows=False)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def summed_products(like: Any, left: Term, right: Term, output: str) -> Any:
    """For each innermost row of `like`, the sum over its items of `left` times `right`."""
    sums = _product(like, left, right, output, sums_rows=True)
    outer = like._rows()[:-1]
    return like._of(sums, like._offsets[:-1], outer) if outer else sums


def _product(like: Any, left: Term, right: Term, output: str, sums_rows: bool) -> Tensor:
    left, right = (left[0], _autocast(left[1])), (right[0], _autocast(right[1]))
    result = _by_grouped_mm(like._offsets[-1], left, right, output, sums_rows)
    return _by_classes(like, left, right, output, sums_rows) if result is None else result


def _autocast(x: Tensor) -> Tensor:
    """Cast as autocast does for ``matmul``. It skips ``grouped_mm``, and some uses of einsum."""
    kind = x.device.type
    if torch.is_autocast_enabled(kind) and x.is_floating_point() and x.dtype != torch.float64:
        return x.to(torch.get_autocast_dtype(kind))
    return x


def _policy(left: Term, right: Term) -> Policy | None:
    """On the CPU, small matrices accept more padding, because there a call costs more than it."""
    if not left[1].is_cpu:
        return None
    sizes = dict(zip(left[0] + right[0], left[1].shape[1:] + right[1].shape[1:], strict=True))
    spare_slots = _MULTIPLICATIONS_PER_CALL // max(prod(sizes.values()), 64)
    return ON_THE_CPU._replace(spare_slots=max(spare_slots, ON_THE_CPU.spare_slots))


def _by_classes(like: Any, left: Term, right: Term, output: str, sums_rows: bool) -> Tensor:
    plan = length_classes([like], _policy(left, right))
    row, step = [c for c in ascii_letters if c not in left[0] + right[0]][:2]
    right_steps, output_steps = (step, "") if sums_rows else ("", step)
    equation = f"{row}{step}{left[0]},{row}{right_steps}{right[0]}->{row}{output_steps}{output}"
    others = plan.pad(right[1]) if sums_rows else plan.split_rows(right[1])
    parts = [torch.einsum(equation, a, b) for a, b in zip(plan.pad(left[1]), others, strict=True)]
    return plan.join_rows(parts) if sums_rows else plan.unpad(parts)


def _by_grouped_mm(
    offsets: Tensor, left: Term, right: Term, output: str, sums_rows: bool
) -> Tensor | None:
    """Return None unless each row is one plain matrix product that ``grouped_mm`` does well."""
    (ours, a), (theirs, b) = left, right
    shared = "".join([c for c in ours if c in theirs])
    only_ours, only_theirs = (
        "".join([c for c in each if c not in shared]) for each in (ours, theirs)
    )
    sizes = dict(zip(ours + theirs, a.shape[1:] + b.shape[1:], strict=True))
    is_plain = (
        sorted(output) == sorted(only_ours + only_theirs)
        and all(len(set(each)) == len(each) for each in (ours, theirs))
        and a.shape[1:] == tuple(sizes[c] for c in ours)  # nothing is broadcast
    )
    if not is_plain:
        return None
    # Each item of `a` is `steps` rows of a matrix that is `width` wide.
    stacked, across = (shared, only_ours) if sums_rows else (only_ours, shared)
    steps, width, columns = (prod(sizes[c] for c in x) for x in (stacked, across, only_theirs))
    if not grouped_mm.applies(a, b, len(offsets) - 1, len(a) * steps, width, columns):
        return None
    a = _reordered(a, ours, stacked + across).reshape(-1, width)
    b = _reordered(b, theirs, shared + only_theirs)
    b = b.reshape(-1, columns) if sums_rows else b.reshape(-1, width, columns)
    result = grouped_mm.product(a, b, offsets if steps == 1 else offsets * steps)
    letters = only_ours + only_theirs
    return _reordered(result.view(-1, *[sizes[c] for c in letters]), letters, output)


def _reordered(x: Tensor, letters: str, wanted: str) -> Tensor:
    return x if letters == wanted else x.permute(0, *[1 + letters.index(c) for c in wanted])
