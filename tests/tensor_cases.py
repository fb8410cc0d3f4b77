"""A call of each method with a float result, written so that arrays and tensors both take it."""

from types import SimpleNamespace

import numpy as np
import torch

import ragged
from ragged.torch import RaggedTensor

# Offsets and item shape.
LAYOUTS = {
    "scalars": ([[0, 0, 3, 4, 4, 9]], ()),
    "items": ([[0, 0, 3, 4, 4, 9]], (2,)),
    "nested": ([[0, 2, 2, 5], [0, 0, 3, 4, 4, 9]], ()),
}


class Inputs:
    """`t` and `u` are alike; `w` has a scalar for each item, and `row` an item for each row."""

    def __init__(self, layout, device="cpu"):
        self.lod, self.item = LAYOUTS[layout]
        self.device, rng = device, np.random.default_rng(0)
        shapes = [(9, *self.item), (9, *self.item), (9,), (5, *self.item), (4, 3)]
        sizes = [int(np.prod(shape)) for shape in shapes]
        self.values = [  # far enough apart that rounding keeps their order
            (rng.permutation(size) / size + 0.5).reshape(shape)
            for size, shape in zip(sizes, shapes, strict=True)
        ]

    def leaves(self, dtype=torch.float64):
        return [torch.tensor(x).to(self.device, dtype).requires_grad_() for x in self.values]

    def tensors(self, *leaves):
        return self._named(RaggedTensor, lambda x: torch.tensor(x).to(self.device), *leaves)

    def arrays(self):
        return self._named(ragged.RaggedArray, np.array, *self.values)

    def _named(self, kind, dense, t, u, w, row, table):
        t = kind.from_lod(t, self.lod)
        flags = t.with_data(dense([True, False, True, False, True, True, False, False, True]))
        return SimpleNamespace(
            kind=kind, dense=dense, axis=len(self.lod), row=row, table=table,
            t=t, u=t.with_data(u), w=t.with_data(w),
            ids=t.with_data(dense([3, 0, 3, 1, 2, 2, 0, 3, 1])),
            flags=flags, mask=flags[..., None] if self.item else flags,
        )  # fmt: skip


def floats_of(result):
    """The flat float parts of any result."""
    if isinstance(result, tuple) and not isinstance(result, torch.nn.utils.rnn.PackedSequence):
        return tuple(x for each in result for x in floats_of(each))
    if getattr(result, "is_nested", False):
        result = result.values()
    elif isinstance(result, (RaggedTensor, ragged.RaggedArray, tuple)):
        result = result.data
    return (result,) if "float" in str(getattr(result, "dtype", "")) else ()


def only(layouts, call):
    call.layouts = layouts.split()
    return call


def scalars(call):
    return only("scalars nested", call)


def one_level(call):
    return only("scalars items", call)


def reductions(name, **options):
    return [
        lambda x: getattr(x.t, name)(axis=x.axis, fill=0, **options),
        lambda x: getattr(x.t, name)(axis=x.axis, fill=0, where=x.mask, keepdims=True, **options),
        lambda x: getattr(x.t, name)(axis=None, **options),
        only("items", lambda x: getattr(x.t, name)(axis=-1, **options)),
    ]


def along(name, *arguments, **options):
    """On the innermost ragged axis, and on an outer one."""
    return [
        lambda x: getattr(x.t, name)(*arguments, **options),
        only("nested", lambda x: getattr(x.t, name)(*arguments, axis=1, **options)),
    ]


CASES = {
    "sum": [*reductions("sum"), lambda x: x.t.sum(x.axis, weights=x.w)],
    "mean": [
        *reductions("mean"),
        lambda x: x.t.mean(x.axis, weights=x.w, fill=0),
        lambda x: x.t.mean(x.axis, weights=x.w, where=x.mask, fill=0),
    ],
    "prod": [*reductions("prod"), lambda x: (x.t * x.mask).prod(x.axis)],
    "min": reductions("min"),
    "max": [*reductions("max"), lambda x: x.t.max(axis=x.axis, fill=x.row[0])],
    "var": reductions("var"),
    "std": reductions("std"),
    "logsumexp": reductions("logsumexp"),
    "cumsum": [
        lambda x: x.t.cumsum(x.axis),
        lambda x: x.t.cumsum(x.axis, reverse=True, discount=0.5),
        lambda x: x.t.cumsum(x.axis, discount=x.u),
        lambda x: x.t.cumsum(x.axis, reverse=True, discount=x.u * x.mask),
    ],
    "cumprod": [
        lambda x: x.t.cumprod(x.axis),
        lambda x: (x.t * x.mask).cumprod(x.axis, reverse=True),
    ],
    "softmax": [
        lambda x: x.t.softmax(axis=x.axis),
        lambda x: x.t.softmax(axis=x.axis, where=x.mask),
        only("items", lambda x: x.t.softmax(axis=-1)),
    ],
    "log_softmax": [
        lambda x: x.t.log_softmax(axis=x.axis),
        lambda x: x.t.log_softmax(axis=x.axis, where=x.mask)[x.flags],
    ],
    "reverse": along("reverse"),
    "shift_left": [*along("shift_left"), lambda x: x.t.shift_left(2, x.row[:, None])],
    "shift_right": [*along("shift_right", 2), lambda x: x.t.shift_right(x.dense([0, 1, 1, 2, 3]))],
    "first_valid": [*along("first_valid"), lambda x: x.t.first_valid(x.row[0])],
    "last_valid": along("last_valid"),
    "concat": [
        lambda x: x.t.concat(x.u, x.t),
        one_level(lambda x: x.t.concat(x.row[:, None], x.row[:1, None])),
    ],
    "to_padded": [
        lambda x: x.t.to_padded(),
        one_level(lambda x: x.t.to_padded(6, padding_side="left", time_major=True)),
        one_level(lambda x: x.t.to_padded(2, truncation_side="right", fill=x.row[:, None])),
        one_level(lambda x: x.t.to_padded(2, truncation_side="left")),
        one_level(
            lambda x: x.t.to_padded(3, truncation_side="left", padding_side="left", multiple_of=2)
        ),
        one_level(
            lambda x: x.t.to_padded(
                3, truncation_side="right", padding_side="left", time_major=True
            )
        ),
    ],
    "from_padded": [one_level(lambda x: x.kind.from_padded(x.t.to_padded(), [0, 2, 1, 0, 4]))],
    "from_lengths": [lambda x: x.kind.from_lengths(x.t.data, [4, 0, 5]).sum(1)],
    "from_lod": [lambda x: x.kind.from_lod(x.t.data, [[0, 1, 2], [0, 4, 9]]).sum(2)],
    "from_spans": [lambda x: x.kind.from_spans(x.t.data, [3, 0, 2], [7, 0, 5])],
    "from_row_ids": [
        lambda x: x.kind.from_row_ids(x.row, [0, 0, 2, 2, 2]).sum(1),
        lambda x: x.kind.from_row_ids(x.row, [2, 0, 2, 3, 0], sorted=False),
    ],
    "take": [lambda x: x.t.take([2, 0, 2, 1])],
    "__getitem__": [
        lambda x: x.t[x.flags],
        lambda x: x.t[::-1],
        lambda x: x.t[2],
        lambda x: x.t[:, 1:],
        one_level(lambda x: x.t[x.t.positions() // 2]),
        only("items", lambda x: x.t[..., ::-1]),
    ],
    "slice": [*along("slice", 1, -1), lambda x: x.t.slice(None, None, -2)],
    "head": along("head", 2),
    "tail": along("tail", 2),
    "repeat": [lambda x: x.t.repeat(2)],
    "flatten": [lambda x: x.t.flatten(), lambda x: x.t.flatten(x.axis)],
    "chunk": [*along("chunk", 2), lambda x: x.t.chunk(3, 1)],
    "split": [lambda x: x.t.split(x.flags).sum(x.axis + 1)],
    "pick": [
        lambda x: x.t.pick(x.dense([0, -1, 0, 7, 2]), x.row[0]),
        one_level(lambda x: x.t[[1, 2, 4]].pick(-1)),
        lambda x: x.t.pick(x.ids - 1, x.row[:, None], wrap=False),
    ],
    "with_capacity": [
        one_level(lambda x: x.t.with_capacity(7, 12, fill=-1)),
        one_level(lambda x: x.t.with_capacity(5, 11, fill=x.row[0])),
    ],
    "windows": [lambda x: x.t.windows(3, start=-1)],
    "sort": [
        scalars(lambda x: x.t.sort(axis=-1)),
        scalars(lambda x: x.t.sort(descending=True, axis=-1)),
    ],
    "topk": [scalars(lambda x: x.t.topk(2))],
    "unique": [scalars(lambda x: x.t.unique())],
    "unique_consecutive": [scalars(lambda x: x.t.unique_consecutive())],
    "median": reductions("median"),
    "quantile": [lambda x: x.t.quantile(0.3, x.axis, fill=0), lambda x: x.t.quantile(0.7, 0)],
    "cummax": [lambda x: x.t.cummax(axis=x.axis), lambda x: x.t.cummax(axis=x.axis, reverse=True)],
    "cummin": [lambda x: x.t.cummin(axis=x.axis)],
    "diff": [lambda x: x.t.diff(axis=x.axis)],
    "fill_forward": [
        lambda x: x.t.fill_forward(x.flags),
        lambda x: np.nan_to_num(np.where(x.mask, np.nan, x.t).fill_forward()),
    ],
    "fill_backward": [
        lambda x: x.t.fill_backward(x.t > 0.97),
        lambda x: np.nan_to_num(np.where(x.mask, np.nan, x.t).fill_backward()),
    ],
    "rolling": [
        *(lambda x, op=op: x.t.rolling(2, op) for op in ("sum", "mean", "min", "max")),
        *(
            lambda x, op=op: x.t.rolling(6, op, by=x.ids.cumsum(x.axis))
            for op in ("sum", "mean", "min", "max")
        ),
    ],
    "shuffle": along("shuffle", 1),
    "combinations": [*along("combinations"), lambda x: x.t.combinations(3)],
    "cartesian": [
        lambda x: ragged.cartesian(x.t, x.w),
        lambda x: ragged.cartesian(x.t, x.u, nested=True),
    ],
    "across rows": [
        lambda x: (
            x.t.sum(0),
            x.t.max(axis=0),
            x.t.mean(0, where=x.mask, fill=0),
            x.t.sum(0, weights=x.w),
        ),
        only("nested", lambda x: x.t.var(axis=1, keepdims=True)),
    ],
    "numpy": [
        lambda x: (np.stack([x.t, x.u], -1), np.diff(x.t, 2, x.axis), np.nansum(x.t, x.axis))
    ],
    "bincount": [lambda x: x.ids.bincount(4, x.w)],
    "with_data": [lambda x: x.t.with_data(x.u.data)],
    "astype": [lambda x: x.t.astype(x.u.dtype)],
    "copy": [lambda x: x.t.copy()],
    "to_device": [lambda x: x.t.to_device(x.u.device)],
    "varlen": [lambda x: x.t.varlen()],
    "to_packed_sequence": [one_level(lambda x: x.t[[1, 2, 4]].to_packed_sequence())],
    "to_torch": [one_level(lambda x: x.t.to_torch())],
    "operators": [
        lambda x: (x.t * x.u - 2) / x.t + x.u**2,
        lambda x: x.t - x.t.mean(x.axis, keepdims=True),
        lambda x: np.exp(x.t) + np.where(x.mask, x.t, x.u),
    ],
    "concatenate": [lambda x: ragged.concatenate([x.t, x.u])],
    "expand": [one_level(lambda x: ragged.expand(x.row, x.ids))],
    "ragged.take": [lambda x: ragged.take(x.table, x.ids)],
    "ungroup": [
        one_level(
            lambda x: ragged.ungroup(x.t, x.ids.with_data(x.dense([3, 0, 8, 1, 2, 7, 6, 4, 5])))
        )
    ],
    "embedding_bag": [
        *[
            lambda x, mode=mode: ragged.embedding_bag(x.table, x.ids, mode=mode)
            for mode in ("sum", "mean", "max")
        ],
        lambda x: ragged.embedding_bag(x.table, x.ids, weights=x.w),
        lambda x: ragged.embedding_bag(x.table, x.ids, weights=x.w, mode="mean"),
    ],
    "take_along_axis": [
        scalars(lambda x: np.take_along_axis(x.t, x.t.positions() // 2, x.axis)),
        only("items", lambda x: np.take_along_axis(x.t, x.flags[..., None] * x.dense(1), -1)),
    ],
}

WITHOUT_FLOATS = [
    "all",
    "any",
    "argmax",
    "argmin",
    "argsort",
    "find",
    "isin",
    "run_lengths",
    "searchsorted",
    "plot",
    "positions",
    "row_ids",
    "to_arrow",
    "to_awkward",
    "to_host",
    "to_mask",
    "tolist",
]
