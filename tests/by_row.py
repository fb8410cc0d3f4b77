"""Checks the one rule for PyTorch calls: a ragged batch gives what each row gives alone.

A *case* is a function of one argument, which `Batch` makes. The case runs once on ragged tensors,
and once for each row on dense batches of one, so every expected value comes from PyTorch itself.
"""

from types import SimpleNamespace

import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch_versions import IS_OLDEST

from ragged.torch import RaggedTensor

LENGTHS = [3, 0, 5, 1, 2]
WITHOUT_EMPTY_ROWS = [3, 4, 5, 1, 2]
# The batches on which every layer that mixes the items of a row is tested.
LAYER_LENGTHS = {
    "empty rows": [0, 3, 0, 5, 1, 2, 0],
    "one item each": [1, 1, 1],
    "one huge row": [2, 1, 200, 3, 17, 40, 2],
    "long rows": [130, 150, 128],
    "no items": [0, 0],
}
# No count equals another size, since PyTorch compiles again when two equal sizes come to differ.
COMPILED_LENGTHS = [[3, 1, 4, 2, 2, 5, 1, 3, 2, 6, 2], [1, 6, 7, 2, 2, 3, 1, 1, 4, 2, 3, 5, 4]]


class Batch:
    """Seeded inputs. With B rows, the names and their shapes are:

    - ragged: `t` and `u` (B, None, 8), `v` (B, None), `h` (B, None, 2, 4), and integer `ids`
      (B, None), which are below 8;
    - dense, with one entry for each row: `row` (B, 8) and `matrices` (B, 8, 6);
    - dense, and the same for all rows: `w` (6, 8) and `table` (8, 6).
    """

    def __init__(self, lengths=LENGTHS, device="cpu", dtype=torch.float64):
        generator = torch.Generator().manual_seed(len(lengths))

        def leaf(*shape):
            return torch.randn(shape, generator=generator).to(device, dtype).requires_grad_()

        self.lengths, rows, items = lengths, len(lengths), sum(lengths)
        self.flat = {"t": leaf(items, 8), "u": leaf(items, 8), "v": leaf(items)}
        self.flat["h"] = leaf(items, 2, 4)
        self.flat["ids"] = torch.randint(8, (items,), generator=generator).to(device)
        self.per_row = {"row": leaf(rows, 8), "matrices": leaf(rows, 8, 6)}
        self.shared = {"w": leaf(6, 8), "table": leaf(8, 6)}
        every = self.flat | self.per_row | self.shared
        self.leaves = [x for x in every.values() if x.requires_grad]

    def ragged(self):
        like = RaggedTensor.from_lengths(self.flat["v"], self.lengths)
        flat = {name: like.with_data(x) for name, x in self.flat.items()}
        return SimpleNamespace(**flat, **self.per_row, **self.shared)

    def each_row(self):
        for i in range(len(self.lengths)):
            flat = {name: x.split(self.lengths)[i][None] for name, x in self.flat.items()}
            per_row = {name: x[i : i + 1] for name, x in self.per_row.items()}
            yield SimpleNamespace(**flat, **per_row, **self.shared)


def members(result):
    return list(result) if isinstance(result, (tuple, list)) else [result]


def rows_of(result):
    """A ragged or dense batch as a list of dense batches of one."""
    if not isinstance(result, RaggedTensor):
        return list(result.split(1))
    assert result.shape.count(None) == 1 and result.shape[0] == len(result.lengths)
    axis, pieces = result.shape.index(None), result.data.split(result.lengths.tolist())
    return [piece[None].movedim(1, axis) for piece in pieces]


def gradients(results, leaves):
    """The gradients of a weighted sum of `results`. An unused leaf has a gradient of zeros."""
    results = [torch.view_as_real(x) if x.is_complex() else x for x in results if x.requires_grad]
    if not results:
        return None
    generator = torch.Generator().manual_seed(0)
    weights = [torch.rand(x.shape, generator=generator).to(x) for x in results]
    return torch.autograd.grad(
        results, leaves, weights, allow_unused=True, materialize_grads=True, retain_graph=True
    )


def assert_agree(got, wanted, leaves, **tolerances):
    """Compare two lists of dense tensors, in shapes, dtypes, devices, values and gradients."""
    torch.testing.assert_close(got, wanted, equal_nan=True, **tolerances)
    torch.testing.assert_close(
        gradients(got, leaves), gradients(wanted, leaves), equal_nan=True, **tolerances
    )


def assert_follows_the_rule(case, batch, function=None, **tolerances):
    """`function`, if given, replaces `case` on the ragged batch."""
    got = [row for x in members((function or case)(batch.ragged())) for row in rows_of(x)]
    by_row = [members(case(row)) for row in batch.each_row()]
    wanted = [row for member in zip(*by_row, strict=True) for row in member]
    assert_agree(got, wanted, batch.leaves, **tolerances)


def assert_one_graph(cases, device="cpu", dtype=torch.float64, **tolerances):
    """Check that all `cases` compile together into one graph, which serves different batches.

    One graph for many cases keeps the tests quick, as most of the cost of compiling is fixed.
    PyTorch 2.5 breaks the graph at each ragged call, so there only the results are checked.
    """

    def together(x):
        return [member for case in cases for member in members(case(x))]

    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(together, fullgraph=not IS_OLDEST, dynamic=True, backend=counter)
    with torch._functorch.config.patch(donated_buffer=False):  # which forbids retain_graph
        for lengths in COMPILED_LENGTHS:
            batch = Batch(lengths, device, dtype)
            assert_follows_the_rule(together, batch, compiled, **tolerances)
    assert IS_OLDEST or counter.frame_count == 1
