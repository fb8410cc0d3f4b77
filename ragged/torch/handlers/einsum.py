"""``torch.einsum``, rewritten as an equation on the flat data.

The *row letters* of a ragged operand name its batch axis and its ragged axes, outermost first. In
the rewritten equation, one letter for the flat items replaces them. A *term* is an operand's
letters paired with its tensor.

In the functions below, `rows` is the row letters, `flat` is the terms of the ragged operands' flat
data, `dense` is the terms of the dense operands, and `like` is a ragged operand.
"""

from __future__ import annotations

from string import ascii_letters
from typing import Any

import torch

from ..row_products import Term, summed_products, times_own_matrix
from ..wrap_arguments import Parts
from .axes import is_item_axis, ragged_axis
from .table import ON_EACH_ROW, handles

TWO_RAGGED_AXES = (
    "For attention, use torch.nn.functional.scaled_dot_product_attention. For other scores between "
    "the items of a row, use ragged.torch.map_padded."
)


@handles(torch.einsum, moved=True, dense_input=True)
def einsum(equation: Any, *operands: Any) -> Any:
    if not isinstance(equation, str):
        raise TypeError("With a RaggedTensor, give einsum its equation as a string.")
    if len(operands) == 1 and isinstance(operands[0], (list, tuple)):
        operands = tuple(operands[0])
    terms, output = _parse(equation, operands)
    ragged = [(letters, x) for letters, x in terms if isinstance(x, Parts)]
    rows, like = row_letters(*ragged[0]), ragged[0][1]._unmoved()
    for letters, x in ragged:
        own = row_letters(letters, x)
        if own[:-1] == rows[:-1] and own != rows and own[-1] in output and rows[-1] in output:
            raise TypeError(f"einsum's {equation!r} would give two ragged axes. {TWO_RAGGED_AXES}")
        if row_letters(letters, x) != rows or any([letters.count(c) > 1 for c in rows]):
            raise _unsupported(equation, "needs the same row and ragged axes in each operand, once")
        like._require_rows_of(x._unmoved())
    flat = [(rows[-1] + _without(letters, rows), x._values) for letters, x in ragged]
    dense = [_drop_ragged_letters(c, x, rows) for c, x in terms if not isinstance(x, Parts)]

    if rows[-1] not in output:
        return _sum_along_rows(flat, dense, rows, output, like)
    if _without(rows, output):
        raise _unsupported(equation, "would add different rows together")
    items = _without(output, rows)
    result = like.with_data(_keep_rows(flat, dense, rows, items, like))
    return result if output == rows + items else result.permute(*map((rows + items).index, output))


def _keep_rows(flat: list[Term], dense: list[Term], rows: str, items: str, like: Any) -> Any:
    """Compute the flat result of an equation whose output keeps the ragged axes.

    `items` is the letters of the output's item axes.
    """
    batch, step = rows[0], rows[-1]
    terms, limits = list(flat), [items, *[letters for letters, _ in flat]]
    for letters, x in dense:
        terms.append(_with_batch_letter(letters, x, rows, like, limits))
    # A term that still has the batch letter holds one matrix for each row, which is too large to
    # repeat for every item. While any such term remains, contract the first term with whichever
    # other term leaves the fewest axes.
    while any([batch in letters for letters, _ in terms]):
        (ours, a), *others = terms
        kept = [
            _kept(ours + letters, items + _letters_of(others[:i] + others[i + 1 :]), rows)
            for i, (letters, _) in enumerate(others)
        ]
        best = kept.index(min(kept, key=len))
        theirs, b = others.pop(best)
        if batch in theirs:
            a = times_own_matrix(like, (ours[1:], a), (theirs[1:], b), kept[best])
        else:
            a = _contract([(ours, a), (theirs, b)], step + kept[best])
        terms = [(step + kept[best], a), *others]
    return _contract(terms, step + items)


def _sum_along_rows(flat: list[Term], dense: list[Term], rows: str, output: str, like: Any) -> Any:
    """Compute an equation that sums over the innermost ragged axis.

    The ragged operands are multiplied and summed in each row, and that result is then contracted
    with the dense operands.
    """
    items = _kept(_letters_of(flat), output + _letters_of(dense), rows)
    missing = [len(_without(items, letters)) for letters, _ in flat]
    if min(missing):  # an outer product for each item could be far larger than the operands
        others = list(flat)
        ours, a = others.pop(missing.index(min(missing)))
        theirs = _kept(_letters_of(others), items + ours, rows)
        b = _contract(others, rows[-1] + theirs)
        sums = summed_products(like, (ours[1:], a), (theirs, b), items)
    else:
        products = _contract(flat, rows[-1] + items)
        sums = like.with_data(products).sum(axis=len(rows) - 1)
        if dense or len(flat) > 1:  # einsum widens integers only when it sums a single operand
            sums = sums.to(products.dtype)
    return _contract([(rows[:-1] + items, sums), *dense], output)


def _contract(terms: list[Term], output: str) -> Any:
    # If opt_einsum is installed, PyTorch orders three or more operands by their sizes, and a graph
    # would then be compiled again for every batch. So a graph takes two operands at a time.
    while len(terms) > 2 and torch.compiler.is_compiling():
        letters = _kept(_letters_of(terms[:2]), output + _letters_of(terms[2:]), "")
        terms = [(letters, _contract(terms[:2], letters)), *terms[2:]]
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


def _with_batch_letter(
    letters: str, x: torch.Tensor, rows: str, like: Any, limits: list[str]
) -> Term:
    """If a dense operand has the batch letter, put that axis first.

    If it is cheap to do so, also repeat each row's entry for every item of that row. `limits` holds
    the letters of the output and of each ragged operand, which are stored for every item anyway.
    Repeating is cheap if one of them has all of the entry's letters.
    """
    if rows[0] not in letters:
        return letters, x
    items = _kept(letters, letters, rows)
    x = _contract([(letters, x)], rows[0] + items)
    if x.shape[0] == 1:
        return items, x[0]
    if x.shape[0] != like.shape[0]:
        raise ValueError(
            f"A dense operand needs one entry for each row, or one for all, but it has "
            f"{x.shape[0]} for {like.shape[0]} rows."
        )
    if all([_without(items, limit) for limit in limits]):
        return rows[0] + items, x
    return rows[-1] + items, like._call("ragged.expand", (x, like), {})._values


def row_letters(letters: str, t: Any) -> str:
    """Given the `letters` of all axes of `t`, return those of its batch axis and ragged axes."""
    innermost = ragged_axis(t)
    outer = [c for axis, c in enumerate(letters) if axis != innermost and not is_item_axis(t, axis)]
    return "".join(outer) + letters[innermost]


def _letters_of(terms: list[Term]) -> str:
    return "".join([letters for letters, _ in terms])


def _kept(letters: str, needed: str, rows: str) -> str:
    """Return the item-axis letters in `letters` that are also in `needed`, without repeats."""
    letters = _without(letters, rows)
    return "".join([c for i, c in enumerate(letters) if c in needed and c not in letters[:i]])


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
    known = _letters_of(terms)
    if any([output.count(c) > 1 or c not in known for c in output]):
        raise ValueError(
            f"The output of {equation!r} may only have the inputs' letters, once each."
        )
    return terms, output


def _unsupported(equation: str, reason: str) -> TypeError:
    return TypeError(
        f"einsum cannot run {equation!r} on a RaggedTensor: it {reason}. {ON_EACH_ROW}"
    )
