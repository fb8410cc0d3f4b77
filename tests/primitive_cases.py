"""Seeded arguments for each primitive, drawn from the whole of its contract."""

from typing import get_args

import numpy as np
from helpers import ARITHMETIC, BFLOAT16, is_float, random_bytes, random_values

from ragged.basics.dtypes import widened
from ragged.basics.layouts import HUGE, UNCUT, Cut, Fold, Grid, Packed, Repeated, Spans

GAPPED = np.dtype({"names": ["x", "y"], "formats": ["u1", "i4"], "offsets": [0, 4]})
# Every width of access, items that are not a whole number of them, and items of no bytes.
ITEMS = [
    *[(dtype, ()) for dtype in ("u1", "i2", "f4", "f4", "M8[s]", "c16", "S3", GAPPED)],
    *[("f4", (3,)), ("f4", (16,)), ("u1", (2, 4)), ("i8", (0,))],
]
FAR = [HUGE, -HUGE, 2**31, -(2**31) - 1]


class Fill(np.ndarray):
    """Marks an argument that stays on the host."""


class Draw:
    def __init__(self, seed):
        self.seed, self.rng = seed, np.random.default_rng(seed)
        self.dtype, self.item = ITEMS[seed % len(ITEMS)]
        rows = self.one(0, 1, 2, 7, 7, 40, 300)
        self.lengths = self.one(
            self.rng.integers(0, 4, rows),
            self.rng.choice([0, 1, 2, 3, 5, 7, 8, 8, 9, 20], rows),
            self.rng.choice([0, 1, 7, 8, 9, 31, 33, 70], min(rows, 40)),
            self.rng.choice([0, 0, 2, 300, 1100], min(rows, 7)),
            np.zeros(rows, np.int64),
        )
        self.rows, self.longest = len(self.lengths), int(self.lengths.max(initial=0))
        self.offsets = offsets_of(self.lengths)
        self.total = int(self.offsets[-1])
        self.packed = Packed(self.offsets, self.total)

    def one(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def flag(self):
        return self.one(False, True)

    def items(self, *shape):
        data = random_bytes(int(np.prod(shape)), self.dtype, self.item, self.rng.integers(99))
        return data.reshape(shape + self.item)

    def fill(self):
        shape = self.one((), (), self.item, self.item[1:])
        value = random_bytes(1, self.dtype, shape, 7).reshape(shape)
        return self.one(value, value, np.zeros((), self.dtype)).view(Fill)

    def number(self):
        return int(self.one(0, 1, 1, -1, -1, 2, -3, 9, -40, self.longest, self.one(*FAR)))

    def numbers(self):
        return np.array([self.number() for _ in range(self.rows)], np.int64)

    def grid(self, width=None):
        width = self.longest + self.one(0, 0, 1, 40) if width is None else width
        return Grid(self.rows, width, self.flag(), self.flag())

    def cut_and_grid(self):
        if self.flag():
            return self.grid(), UNCUT
        limit = self.one(0, 1, 1, 2, 33, self.longest + 1)
        return self.grid(limit + self.one(0, 0, 1, 5)), Cut(limit, self.flag())

    def values(self, dtypes=ARITHMETIC, item=None):
        """Numbers with ties, and among floats zeros, infinities and NaN."""
        dtype = np.dtype(dtypes[self.seed % len(dtypes)])
        item = self.one((), (), (3,), (0,)) if item is None else item
        data = random_values(self.total, dtype, item, self.seed)
        if self.flag():
            data = self.rng.integers(0, 3, data.shape).astype(dtype)
        if is_float(dtype) and self.flag():
            odd = self.rng.random(data.shape) < 0.03
            data[odd] = self.rng.choice([np.nan, np.inf, -np.inf, -0.0], odd.sum())
        return data


def offsets_of(lengths):
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def copy_spans(d):
    stride = d.one(1, 1, 1, -1, -1, 2, -3)
    reach = (d.lengths - 1) * abs(stride)
    size = int(reach.max(initial=-1)) + d.one(1, 1, 50)
    lows = d.rng.choice([0, 1, d.rng.random()], d.rows) * (size - 1 - reach)
    starts = lows.astype(np.int64) + (reach if stride < 0 else 0)
    starts[d.lengths == 0] = d.rng.choice([-1, 0, size], (d.lengths == 0).sum())
    return d.items(size), Spans(starts, stride), d.packed


def interleave(d):
    def part():
        lengths, width = d.rng.permutation(d.lengths), d.one(0, 1, 3, 9)
        return d.one(
            *[(d.items(d.total), Packed(offsets_of(lengths), d.total))] * 3,
            (d.items(d.rows * width), Grid(d.rows, width)),
            (d.items(width), Repeated(d.rows, width)),
        )

    return ([part() for _ in range(d.one(1, 2, 2, 2, 3, 6))],)


def pad(d):
    grid, cut = d.cut_and_grid()
    return d.items(d.total), d.offsets, grid, d.fill(), cut


def unpad(d):
    grid = d.grid()
    return d.items(*grid.shape), grid, d.packed


def realign(d):
    grid = d.grid()._replace(at_end=False)
    groups = d.one(0, 1, 1, 2, 3) if grid.time_major else 1
    grid = grid._replace(rows=groups * d.rows)
    moves = [d.one("stay", "reverse", "to_end", "to_start") for _ in range(groups)]
    return d.items(*grid.shape), grid, d.offsets, moves


def end_steps(d):
    lasts = [d.flag() for _ in range(d.one(0, 1, 2, 3))]
    return d.items(d.grid().width, len(lasts), d.rows), d.offsets, lasts


def spoiled(d, values, *wrong):
    """Now and then, with one value that breaks a rule."""
    values = np.array(values, np.int64)
    if len(values) and not d.rng.integers(4):
        values[d.rng.integers(len(values))] = d.one(*wrong)
    return values


def plan_rows(d):
    holes, count = d.flag(), d.one(0, 1, 9, 2500)
    if holes:
        return d.offsets, d.rng.integers(-1, d.rows, count), True
    indices = d.rng.integers(-d.rows, max(d.rows, 1), count)
    return d.offsets, spoiled(d, indices, d.rows, -d.rows - 1, 2**63 - 1, -(2**63)), False


def plan_slices(d):
    start, stop = (d.one(d.number(), d.numbers()) for _ in range(2))
    if isinstance(start, np.ndarray):
        start = spoiled(d, start, 2**63 - 1, -(2**63))
    return d.offsets, start, stop, d.number() or 1


def plan_spans(d):
    starts = d.rng.integers(0, 9, d.rows)
    stops, limit = starts + d.lengths, 8 + d.longest
    return spoiled(d, starts, -1, limit + 1), spoiled(d, stops, -1, limit + 1, 2**63 - 1), limit


def nonzero(d):
    flags = d.rng.random(d.total) < d.one(0, 0.1, 0.9, 1)
    return flags, d.one(None, int(flags.sum()))


FLOATS = ["f2", BFLOAT16, "f4", "f8"]


def sum_dtype(dtype):
    return dtype if is_float(dtype) else np.dtype("u8" if dtype.kind == "u" else "i8")


def tamed(op, data):
    """A product that overflows on its way is outside the contract."""
    if op == "prod" and is_float(data.dtype):
        return np.where(np.isfinite(data), np.sign(data), data).astype(data.dtype)
    return data


def reduce(d):
    op = d.one(*["sum", *get_args(Fold)])
    data = tamed(op, d.values(FLOATS if op == "logsumexp" else ARITHMETIC))
    dtype = np.dtype("i8") if op.startswith("arg") else data.dtype
    if op in ("sum", "prod", "any", "all"):
        dtype = sum_dtype(dtype) if op in ("sum", "prod") else np.dtype(bool)
    if op in ("mean", "var", "std") and not is_float(dtype):
        dtype = np.dtype("f8")
    if op == "sum" and d.flag():
        dtype = np.dtype("f4" if is_float(dtype) and dtype.itemsize <= 4 else "f8")
    return op, data, d.offsets, dtype, d.one(None, np.array(1, dtype).view(Fill)), d.one(0, 1, -1.5)


def scan(d):
    op = d.one("sum", "prod", "discounted", "min", "max", "valid")
    data = tamed(op, d.values({"discounted": [*FLOATS, "i4"], "valid": FLOATS}.get(op, ARITHMETIC)))
    factors = d.rng.choice([0.5, -0.75, 1, 0], data.shape).astype(d.one("f4", "f8"))
    discount = d.one(0.5, -0.75, 1.0, factors, factors) if op == "discounted" else 0.0
    dtype = data.dtype if op in ("min", "max") else sum_dtype(data.dtype)
    dtype = np.dtype("f8") if op == "discounted" and not is_float(dtype) else dtype
    return op, data, d.offsets, dtype, discount, d.flag()


def locate(d):
    rows = offsets_of(d.rng.permutation(d.lengths))
    return d.offsets, d.rng.choice([0, 0, 1, 2, 7, -1, -2, -9, *FAR], rows[-1]), rows


def compress(d):
    flags = d.rng.random(d.total) < d.one(0, 0.05, 0.5, 1)
    return (
        random_values(d.total, d.one("u1", "i2", "f4", "i8"), d.one((), (), (3,))),
        flags,
        int(flags.sum()),
    )


def top(d):
    lengths = np.minimum(d.lengths, d.one(0, 1, 4, 10, 100, d.rng.integers(0, 6, d.rows)))
    kept, most = Packed(offsets_of(lengths), int(lengths.sum())), int(lengths.max(initial=0))
    return d.values(item=()), d.offsets, d.longest, kept, most, d.flag()


def search_rows(d):
    data, rows = d.values(item=()), offsets_of(d.rng.integers(0, d.one(4, 4, 40), d.rows))
    keys = d.rng.choice(np.append(data, np.ones(1, data.dtype)), rows[-1])
    order = np.lexsort((data.astype(widened(data.dtype)), np.arange(d.rows).repeat(d.lengths)))
    return data[order], d.offsets, keys, rows, d.flag()


def searchsorted(d):
    keys = d.rng.integers(-2, d.total + 2, d.rows)
    return d.offsets[d.flag() :], d.one(keys, np.sort(keys))


def bag(d, dtypes, ids=None):
    """A table, ids or None, and weights or None."""
    item = d.one((), (3,), (41,), (2, 64), (0,))
    ids = d.rng.integers(0, 9, d.total) if ids or d.flag() else None
    dtype = np.dtype(dtypes[d.seed % len(dtypes)])
    table = random_values(d.total if ids is None else 9, dtype, item, d.seed)
    return table, ids, d.one(None, random_values(d.total, widened(sum_dtype(dtype))))


def bag_sum(d):
    table, ids, weights = bag(d, [*FLOATS, *FLOATS, "i4", "u1"])
    if d.rng.integers(4):
        return table, d.offsets, ids, weights, sum_dtype(table.dtype)
    return table, d.offsets, ids, random_values(d.total, "f8"), np.dtype("f8")


def bag_spread(d):
    table, ids, weights = bag(d, FLOATS)
    offsets = d.offsets if ids is None or d.flag() else None
    totals = random_values(d.total if offsets is None else d.rows, table.dtype, table.shape[1:])
    return totals, offsets, ids if ids is None else spoiled(d, ids, -1, 9), weights, len(table)


def bag_dot(d):
    table, ids, _ = bag(d, FLOATS)
    return random_values(d.rows, table.dtype, table.shape[1:]), table, d.offsets, ids


def softmax_gradient(d):
    g = d.values(["f4", "f8"])
    return g, np.abs(random_values(len(g), g.dtype, g.shape[1:], 1)) / 64, d.offsets


def bag_argmax(d):
    table, ids, _ = bag(d, [*FLOATS, "i4", "?"], ids=True)
    return table, d.offsets, ids


def shift(d):
    target = offsets_of(d.rng.permutation(d.lengths) + d.one(0, 2))
    by = d.one(d.number(), d.number(), d.numbers())
    target = d.one(None, None, Packed(target, int(target[-1])))
    return d.items(d.total), d.offsets, by, d.fill(), target


def scatter(d):
    count = d.total + d.one(0, 5)
    return d.items(d.total), spoiled(d, d.rng.permutation(count)[: d.total], -1, count), count


def bincount(d):
    size = d.one(1, 5, 300)
    return d.rng.integers(0, size, d.total), d.one(None, d.values(["f8"], ())), size


def isin(d):
    data = d.values(item=())
    values = d.rng.choice(data, d.one(0, 1, 9)) if d.total else data
    if data.dtype.kind in "iu":
        values = values.astype(d.one(data.dtype, "i8", "u8", "i1"))
    return data, values, d.flag()


def all_equal(d):
    x = d.values(item=())
    y = x.copy()
    y[d.rng.integers(d.total + 1) :][: d.flag()] = 1
    return x, y, d.flag()


def pick(d):
    rows = d.one(None, offsets_of(np.where(d.lengths, d.rng.permutation(d.lengths), d.flag())))
    lengths = d.lengths if rows is None else d.lengths.repeat(np.diff(rows))
    picks = d.rng.integers(-lengths, np.maximum(lengths, 1))
    picks = spoiled(d, picks, d.longest, -d.longest - 1, 2**63 - 1, -(2**63))
    return d.items(d.total), d.offsets, picks, rows, d.one(None, d.fill())


def find(d):
    data = d.values(item=())
    return data, d.offsets, np.array(d.one(0, 1, *data[:9]), data.dtype).view(Fill)


def fill_gaps(d):
    shape = d.one((d.total,), (d.total,), (d.total, *d.item))
    return d.items(d.total), d.offsets, d.rng.random(shape) < d.one(0.1, 0.9, 0.999), d.flag()


def rolling(d):
    op, data = d.one("sum", "mean", "min", "max"), d.values(["?", "i1", "u8", *FLOATS])
    mean_dtype = data.dtype if is_float(data.dtype) else np.dtype("f8")
    dtype = {"sum": sum_dtype(data.dtype), "mean": mean_dtype}.get(op, data.dtype)
    return data, d.offsets, op, d.one(1, 2, 8, 32, 33, 500, HUGE), dtype


def window_sizes(d):
    edges = [-(2**63), -(2**63) + 1, -1, 0, 2**63 - 2, 2**63 - 1]
    if d.flag():
        pool = np.array(d.one(edges, range(-20, 20), range(3000)), "i8")
        reach = np.array(d.one(0, 1, 7, 900, 2**63 - 1, 2**63, 2**64 - 2, 2**64 - 1), "u8")
    else:
        pool = np.array(d.one([-np.inf, -0.0, 0.0, 0.1, 0.3, 1e300, np.inf], range(40)), "f8")
        reach = np.array(d.one(0.2, 1.0, 7.0, 1e300, np.inf))
    keys = d.rng.choice(pool, d.total)
    keys = keys[np.lexsort((keys, np.arange(d.rows).repeat(d.lengths)))]
    return keys, d.offsets, reach.view(Fill)


def reduce_windows(d):
    data, offsets, op, _, dtype = rolling(d)
    own = np.arange(d.total)
    starts = np.maximum(own - d.rng.integers(0, d.one(1, 4, 70, 9000), d.total), 0)
    sizes = own + 1 - np.maximum.accumulate(np.maximum(starts, offsets[:-1].repeat(d.lengths)))
    return data, offsets, sizes, int(sizes.max(initial=1)), op, dtype


def histograms(d):
    size = d.one(1, 5, 16, 100)
    data = spoiled(d, d.rng.integers(0, size, d.total), -1, size).astype(d.one("i1", "u2", "u8"))
    return data, d.offsets, size, d.one(None, None, random_values(d.total, "f8"))


def sum_across(d):
    data = d.values(["?", "i1", "u4", *FLOATS], d.one((), (), (3,), (20,)))
    return data, d.offsets, d.longest, sum_dtype(data.dtype)


def interpolate(d):
    d.total = d.rows
    return d.values(item=(3,)), d.offsets, d.one(0.0, 0.3, 0.5, 1.0)


COMPOSITES = {
    "plan_flags": lambda d: (d.rng.random(d.total) < d.one(0, 0.5, 1), d.offsets),
    "run_starts": lambda d: (d.values(), d.offsets),
    "ends_in_order": lambda d: (spoiled(d, d.offsets + d.one(0, 3), 0, -1, d.total),),
    "is_permutation": lambda d: (spoiled(d, d.rng.permutation(d.total), 0, -1, d.total),),
    "end_items": lambda d: (d.items(d.total), d.offsets, d.fill(), d.flag()),
    "find": find,
    "pick": pick,
    "fill_gaps": fill_gaps,
    "rolling": rolling,
    "window_sizes": window_sizes,
    "reduce_windows": reduce_windows,
    "histograms": histograms,
    "sum_across": sum_across,
    "interpolate": interpolate,
}
COPYING = {
    "reverse": lambda d: (d.items(d.total), d.offsets),
    "shift": shift,
    "scatter": scatter,
    "windows": lambda d: (d.items(d.total), d.offsets, d.one(0, 1, 2, 9), d.number(), d.fill()),
    "pad": pad,
    "mask": lambda d: (d.packed, *d.cut_and_grid()),
    "unpad": unpad,
    "copy_spans": copy_spans,
    "spread": lambda d: (d.items(d.rows), d.packed),
    "gather": lambda d: (d.items(d.rows + 1), d.rng.integers(0, d.rows + 1, d.total)),
    "interleave": interleave,
    "join": lambda d: ([d.items(n) for n in (d.rows, *d.lengths[:3])],),
    "realign": realign,
    "end_steps": end_steps,
    "full": lambda d: ((d.total, *d.item), d.fill()),
}
PLANNING = {
    "plan_lengths": lambda d: (spoiled(d, d.lengths, -1, -(2**63)),),
    "plan_spans": plan_spans,
    "plan_rows": plan_rows,
    "plan_slices": plan_slices,
}
INDEXING = {
    "arange": lambda d: (d.total, d.number() % 2**32 * d.one(1, -1)),
    "extremes": lambda d: (random_bytes(d.total + 1, "i8", (), d.seed),),
    "nonzero": nonzero,
    "searchsorted": searchsorted,
    "search_rows": search_rows,
    "number": lambda d: (d.packed, d.one(0, 1, 7, d.numbers() % 999), d.one(0, 1, -3)),
    "locate": locate,
    "compress": compress,
    "top": top,
    "bincount": bincount,
    "isin": isin,
    "all_equal": all_equal,
    "sort": lambda d: (d.values(item=()), d.offsets, d.longest, d.flag(), d.flag()),
}
COMPUTING = {
    "reduce": reduce,
    "scan": scan,
    "bag_sum": bag_sum,
    "bag_spread": bag_spread,
    "bag_argmax": bag_argmax,
    "bag_dot": bag_dot,
    "softmax_gradient": softmax_gradient,
    "softmax": lambda d: (d.values(FLOATS), d.offsets, d.flag()),
}
