"""``torch.einsum``, rewritten as an equation on the flat data.

The *row letters* of a ragged operand name its batch axis and its ragged axes, outermost first. In
the rewritten equation, one letter for the flat items replaces them.
"""

from __future__ import annotations

from string import ascii_letters
from typing import Any

import torch

from ..wrap_arguments import Parts
from .axes import is_item_axis, ragged_axis
from .table import ON_EACH_ROW, handles

Term = tuple[str, Any]
"""An operand's letters, and the operand."""


@handles(torch.einsum, moved=True, dense_input=True)
def _einsum(equation: Any, *operands: Any) -> Any:
    if not isinstance(equation, str):
        raise TypeError("With a RaggedTensor, give einsum its equation as a string.")
    if len(operands) == 1 and isinstance(operands[0], (list, tuple)):
        operands = tuple(operands[0])
    terms, output = _parse(equation, operands)
    ragged = [(letters, x) for letters, x in terms if isinstance(x, Parts)]
    rows, like = _row_letters(*ragged[0]), ragged[0][1]._unmoved()
    for letters, x in ragged:
        if _row_letters(letters, x) != rows or any([letters.count(c) > 1 for c in rows]):
            raise _unsupported(equation, "needs the same row and ragged axes in each operand, once")
        like._require_rows_of(x._unmoved())
    flat = [(rows[-1] + _without(letters, rows), x._values) for letters, x in ragged]
    dense = [_drop_ragged_letters(c, x, rows) for c, x in terms if not isinstance(x, Parts)]

    if rows[-1] not in output:
        return _sum_along_rows(equation, flat, dense, rows, output, like)
    if _without(rows, output):
        raise _unsupported(equation, "would add different rows together")
    flat += [_for_each_item(letters, x, rows, like) for letters, x in dense]
    items = _without(output, rows)
    result = like.with_data(_contract(flat, rows[-1] + items))
    return result if output == rows + items else result.permute(*map((rows + items).index, output))


def _sum_along_rows(
    equation: str, flat: list[Term], dense: list[Term], rows: str, output: str, like: Any
) -> Any:
    """Multiply the ragged operands and sum each row. Then bring in the dense operands."""
    needed = output + "".join([letters for letters, _ in dense])
    available = "".join([letters[1:] for letters, _ in flat])
    items = "".join([c for i, c in enumerate(available) if c in needed and c not in available[:i]])
    # An outer product for each item could be far larger than the operands and the result.
    if all([_without(items, letters) for letters, _ in flat]):
        raise _unsupported(equation, "is a matrix product of ragged tensors")
    products = _contract(flat, rows[-1] + items)
    sums = like.with_data(products).sum(axis=len(rows) - 1)
    if dense or len(flat) > 1:  # einsum widens integers only when it sums a single operand
        sums = sums.to(products.dtype)
    return _contract([(rows[:-1] + items, sums), *dense], output)


def _contract(terms: list[Term], output: str) -> Any:
    inputs = ",".join([letters for letters, _ in terms])
    return torch.einsum(inputs + "->" + output, *[x for _, x in terms])


def _drop_ragged_letters(letters: str, x: torch.Tensor, rows: str) -> Term:
    """Remove the axes of a dense operand that broadcast against ragged axes."""
    for axis in reversed(range(len(letters))):
        if letters[axis] in rows[1:]:
            if x.shape[axis] != 1:
                raise ValueError(
                    f"In einsum, axis {axis} of a dense operand meets a ragged axis, so its size "
                    f"must be 1, not {x.shape[axis]}. For a table with an entry for each position, "
                    "pass ragged.take(table, t.positions())."
                )
            x = x.squeeze(axis)
    return _without(letters, rows[1:]), x


def _for_each_item(letters: str, x: torch.Tensor, rows: str, like: Any) -> Term:
    """If a dense operand has the batch letter, repeat each row's entry for that row's items."""
    if rows[0] not in letters:
        return letters, x
    items = _without(letters, rows[0])
    x = _contract([(letters, x)], rows[0] + items)
    if x.shape[0] == 1:
        return items, x[0]
    return rows[-1] + items, like._call("ragged.expand", (x, like), {})._values


def _row_letters(letters: str, t: Any) -> str:
    innermost = ragged_axis(t)
    outer = [c for axis, c in enumerate(letters) if axis != innermost and not is_item_axis(t, axis)]
    return "".join(outer) + letters[innermost]


def _without(letters: str, unwanted: str) -> str:
    return "".join([c for c in letters if c not in unwanted])


def _parse(equation: str, operands: tuple[Any, ...]) -> tuple[list[Term], str]:
    """The terms and the output's letters, with unused letters in place of each ellipsis."""
    left, arrow, output = equation.replace(" ", "").partition("->")
    inputs = left.split(",")
    if len(inputs) != len(operands):
        raise ValueError(f"{equation!r} names {len(inputs)} operands, not {len(operands)}.")
    unused, terms, widest = _without(ascii_letters, equation), [], 0
    for given, x in zip(inputs, operands, strict=True):
        width = max(x.ndim - len(given) + 3, 0) if "..." in given else 0
        # Ellipses broadcast from the right, so each ends with the same letters.
        letters = given.replace("...", unused[:width][::-1], 1)
        if len(letters) != x.ndim or _without(letters, ascii_letters):
            raise ValueError(f"{given!r} in einsum does not fit shape {tuple(x.shape)}.")
        terms.append((letters, x))
        widest = max(widest, width)
    if not arrow:
        output = "..." + "".join(sorted([c for c in _without(left, ",.") if left.count(c) == 1]))
    output = output.replace("...", unused[:widest][::-1], 1)
    known = "".join([letters for letters, _ in terms])
    if any([output.count(c) > 1 or c not in known for c in output]):
        raise ValueError(
            f"The output of {equation!r} may only have the inputs' letters, once each."
        )
    return terms, output


def _unsupported(equation: str, reason: str) -> TypeError:
    return TypeError(
        f"einsum cannot run {equation!r} on a RaggedTensor: it {reason}. {ON_EACH_ROW}"
    )
