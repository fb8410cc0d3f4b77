"""The backward rule of each primitive.

A rule has its primitive's name. It takes `g`, the gradient of the result, then the result `out`,
then the primitive's own arguments. It returns a dict from the position of an argument to a function
that computes that argument's gradient, so only the gradients that are needed get computed.

Rules are written with the primitives, which makes them differentiable in turn.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .. import primitives as p
from ..basics.dtypes import INT64, widened
from ..basics.layouts import HUGE, Cut, Grid, Packed, Repeated, Spans, items_in, rows_in
from ..basics.wrapped import Wrapped

Gradients = dict[Any, Callable[[], Any]]
_OPPOSITES = {"to_end": "to_start", "to_start": "to_end"}


class Rule(NamedTuple):
    gradients: Callable[..., Gradients]
    reads: Callable[..., tuple[int | str, ...]]  # see `_rule`


RULES: dict[str, Rule] = {}


def _rule(reads: Any = ()) -> Callable[[Callable[..., Gradients]], None]:
    """Register a rule. `reads` lists the positions of the float arguments whose values it reads.

    It may also hold "result". Only those values are kept for the backward pass: `out` is otherwise
    None, and other float arguments have only a shape, a dtype and a device. `reads` may be a
    function of the arguments that looks only at the name of the operation and at which are None.
    """

    def register(gradients: Callable[..., Gradients]) -> None:
        RULES[gradients.__name__] = Rule(gradients, reads if callable(reads) else lambda *_: reads)

    return register


def _constant(value: float, like: Any) -> np.ndarray:
    return np.array(value, like.dtype)


def _lengths(offsets: Any, like: Any = None) -> Any:
    """The rows' lengths, shaped to broadcast against `like`, which has one item for each row."""
    lengths = offsets[1:] - offsets[:-1]
    return lengths if like is None else lengths.reshape((like.shape[0], *[1] * (like.ndim - 1)))


def _flat(x: Any, axes: int = 2) -> Any:
    """`x` with its leading `axes` merged into one."""
    return x.reshape((prod(x.shape[:axes]), *x.shape[axes:]))


def _scatter_add(g: Any, indices: Any, count: int, distinct: bool) -> Any:
    """`count` items of zero, with ``g[i]`` added at each ``indices[i]`` that is in range."""
    return p.scatter(g, indices, count) if distinct else p.bag_spread(g, None, indices, None, count)


def _item_indices(data: Any) -> Any:
    return p.arange(data.shape[0], data.device)


# Primitives that copy items


@_rule()
def reverse(g: Any, out: Any, data: Any, offsets: Any) -> Gradients:
    return {0: lambda: p.reverse(g, offsets)}


@_rule()
def shift(g: Any, out: Any, data: Any, offsets: Any, by: Any, fill: Any, target: Any) -> Gradients:
    if target is None:
        return {0: lambda: p.shift(g, offsets, -by, _constant(0, g))}
    return {
        0: lambda: p.shift(g, target.offsets, -by, _constant(0, g), Packed(offsets, data.shape[0]))
    }


@_rule()
def windows(g: Any, out: Any, data: Any, offsets: Any, size: int, start: int, _: Any) -> Gradients:
    sources = p.windows(_item_indices(data), offsets, size, start, np.array(-1, INT64))
    return {0: lambda: _scatter_add(_flat(g), _flat(sources), data.shape[0], False)}


@_rule()
def pad(g: Any, out: Any, data: Any, offsets: Any, grid: Grid, fill: Any, cut: Cut) -> Gradients:
    rows, zero = Packed(offsets, data.shape[0]), _constant(0, g)
    if cut.limit == HUGE:
        return {0: lambda: p.unpad(g, grid, rows)}
    slots = Packed(p.arange(grid.rows + 1, g.device, grid.width), grid.rows * grid.width)
    if cut.limit < grid.width:
        flags = p.mask(rows, grid, cut)
        g = np.where(flags.reshape((*flags.shape, *[1] * (g.ndim - 2))), g, zero)
    items = p.unpad(g, grid, slots) if grid.time_major and grid.width > 1 else _flat(g)
    by: Any = 0
    if grid.at_end or cut.keep_end:
        lengths = _lengths(offsets)
        if grid.at_end == cut.keep_end or cut.limit == grid.width == 1:
            by = grid.width - lengths if cut.keep_end else 0
        else:
            kept = np.minimum(lengths, cut.limit)
            by = grid.width - kept if grid.at_end else kept - lengths
    return {0: lambda: p.shift(items, slots.offsets, by, zero, rows)}


@_rule()
def unpad(g: Any, out: Any, padded: Any, grid: Grid, rows: Any) -> Gradients:
    return {0: lambda: p.pad(g, rows.offsets, grid, _constant(0, g))}


@_rule()
def copy_spans(g: Any, out: Any, data: Any, spans: Any, rows: Any) -> Gradients:
    count, starts, device = data.shape[0], spans.starts, g.device
    if spans.in_order and starts.size:
        # Treat each span with the gap after it as one row. The gradient is then a shift.
        zero, end = p.arange(1, device), p.arange(2, device, count)[1:]
        edges = p.join([zero, starts[1:], end])
        target = Packed(edges, count)
        return {0: lambda: p.shift(g, rows.offsets, edges[:-1] - starts, _constant(0, g), target)}
    indices = p.number(rows, starts, spans.stride)
    return {0: lambda: _scatter_add(g, indices, count, spans.distinct)}


@_rule()
def spread(g: Any, out: Any, values: Any, rows: Any) -> Gradients:
    return {0: lambda: p.reduce("sum", g, rows.offsets, g.dtype)}


@_rule()
def gather(g: Any, out: Any, data: Any, indices: Any, distinct: bool) -> Gradients:
    return {0: lambda: _scatter_add(g, indices, data.shape[0], distinct)}


def _gather_or_zero(g: Any, indices: Any) -> Any:
    """``g[indices]``, with zero where an index is out of range."""
    count = g.shape[0]
    padded = p.join([g, p.full((1, *g.shape[1:]), _constant(0, g), g.device)])
    return p.gather(padded, np.where((indices >= 0) & (indices < count), indices, count))


@_rule()
def scatter(g: Any, out: Any, values: Any, indices: Any, count: int) -> Gradients:
    return {0: lambda: _gather_or_zero(g, indices)}


@_rule()
def interleave(g: Any, out: Any, parts: Any) -> Gradients:
    def offsets_of(layout: Any) -> Any:
        packed = isinstance(layout, Packed)
        return layout.offsets if packed else p.arange(layout.rows + 1, g.device, layout.width)

    own = [offsets_of(layout) for _, layout in parts]

    def of_part(i: int) -> Any:
        data, layout = parts[i]
        ends = [offsets[1:] for offsets in own[:i]] + [offsets[:-1] for offsets in own[i:]]
        spans = Spans(sum(ends[1:], ends[0]), 1, True, True)
        items = p.copy_spans(g, spans, Packed(own[i], items_in(layout)))
        if not isinstance(layout, Repeated):
            return items
        rows, each = rows_in(layout), items.reshape((rows_in(layout), *data.shape))
        return p.reduce("sum", each, p.arange(2, g.device, rows), g.dtype).reshape(data.shape)

    return {(0, i, 0): lambda i=i: of_part(i) for i in range(len(parts))}  # type: ignore[misc]


@_rule()
def join(g: Any, out: Any, buffers: Any) -> Gradients:
    gradients: Gradients = {}
    start = 0
    for i, buffer in enumerate(buffers):
        gradients[0, i] = g[start : start + buffer.shape[0]].copy
        start += buffer.shape[0]
    return gradients


@_rule()
def realign(g: Any, out: Any, padded: Any, grid: Grid, offsets: Any, moves: Any) -> Gradients:
    return {0: lambda: p.realign(g, grid, offsets, [_OPPOSITES.get(m, m) for m in moves])}  # type: ignore[misc]


@_rule()
def end_steps(g: Any, out: Any, padded: Any, offsets: Any, lasts: Any) -> Gradients:
    count = prod(padded.shape[:3])
    # Run the primitive on positions, counted from 1 because an empty row gives 0.
    numbers = (p.arange(count, g.device) + 1).reshape(padded.shape[:3])
    sources = _flat(p.end_steps(numbers, offsets, lasts)) - 1
    return {0: lambda: p.scatter(_flat(g), sources, count).reshape(padded.shape)}


# Primitives that compute


def _per_item(values: Any, offsets: Any, like: Any) -> Any:
    """Each row's value, repeated for every item that the row has in `like`."""
    return p.spread(values, Packed(offsets, like.shape[0]))


def _products_before(data: Any, offsets: Any, reverse: bool) -> Any:
    """For each item, the product of the items before it in its row or, with `reverse`, after."""
    products = p.scan("prod", data, offsets, data.dtype, 0.0, reverse)
    return p.shift(products, offsets, 1 if reverse else -1, _constant(1, data))


def _min_max_gradient(op: Any, g: Any, data: Any, offsets: Any) -> Any:
    """All of a row's gradient goes to the item that argmin or argmax names."""
    width = prod(data.shape[1:])
    found = p.reduce(f"arg{op}", data, offsets, INT64).reshape((g.shape[0], width))  # type: ignore[arg-type]
    places = (offsets[:-1][:, None] + found) * width + p.arange(width, g.device)
    places = np.where(_lengths(offsets, found) > 0, places, -1)
    return p.scatter(g.reshape(g.size), places.reshape(g.size), data.size).reshape(data.shape)


def _variance_gradient(op: str, g: Any, out: Any, data: Any, offsets: Any, ddof: float) -> Any:
    working = widened(data.dtype)
    g, data, one = (
        g.astype(working, copy=False),
        data.astype(working, copy=False),
        np.ones((), working),
    )
    lengths = _lengths(offsets, g)
    freedom = np.where(lengths > 0, np.maximum(lengths - ddof, 0).astype(working), one)
    if op == "var":
        scales = 2 * g / freedom
    else:  # where the standard deviation is zero its gradient is too, as in PyTorch
        roots = out.astype(working, copy=False)
        scales = g / (freedom * np.where(roots > 0, roots, one))
    means = p.reduce("mean", data, offsets, working, np.zeros((), working))
    return _per_item(scales, offsets, data) * (data - _per_item(means, offsets, data))


@_rule(
    lambda op, *_: {"sum": (), "mean": (), "std": (1, "result"), "logsumexp": (1, "result")}.get(
        op, (1,)
    )
)
def reduce(
    g: Any, out: Any, op: str, data: Any, offsets: Any, dtype: Any, fill: Any, ddof: float
) -> Gradients:
    def gradient() -> Any:
        if op == "sum":
            return _per_item(g.astype(data.dtype, copy=False), offsets, data)
        if op == "mean":
            counts = np.maximum(_lengths(offsets, g), 1).astype(widened(dtype))
            return _per_item((g / counts).astype(data.dtype, copy=False), offsets, data)
        if op in ("min", "max"):
            return _min_max_gradient(op, g, data, offsets)
        if op in ("var", "std"):
            return _variance_gradient(op, g, out, data, offsets, ddof)
        if op == "prod":  # dividing the product by each item would fail for an item of zero
            others = _products_before(data, offsets, False) * _products_before(data, offsets, True)
            return _per_item(g, offsets, data) * others
        totals = np.where(out > _constant(-np.inf, out), out, _constant(0, out))
        return _per_item(g, offsets, data) * np.exp(data - _per_item(totals, offsets, data))

    return {1: gradient}


def _selecting_scan_gradient(
    op: str, g: Any, out: Any, data: Any, offsets: Any, reverse: bool
) -> Any:
    """For a scan in which each result is either the item at that position or the previous result.

    An item gets the summed gradient of the run of results that are copies of it.
    """
    step = -1 if reverse else 1
    if op == "valid":
        own = data == data
    else:
        own = out != p.shift(out, offsets, -step, _constant(np.nan, out))
    factors = p.shift(
        (~own).astype(widened(g.dtype)), offsets, step, np.zeros((), widened(g.dtype))
    )
    carried = p.scan("discounted", g, offsets, g.dtype, factors, not reverse)
    return np.where(own, carried, _constant(0, g))


@_rule(lambda op, *_: {"sum": (), "discounted": (4, "result")}.get(op, (1, "result")))
def scan(
    g: Any, out: Any, op: str, data: Any, offsets: Any, dtype: Any, discount: Any, reverse: bool
) -> Gradients:
    """A running product shares the rule of a discounted sum, with the items as the discounts."""
    if op == "sum":
        return {1: lambda: p.scan("sum", g, offsets, dtype, 0.0, not reverse)}
    if op in ("min", "max", "valid"):
        return {1: lambda: _selecting_scan_gradient(op, g, out, data, offsets, reverse)}
    step, factors = -1 if reverse else 1, data if op == "prod" else discount
    if not isinstance(factors, float):
        factors = factors.astype(widened(dtype), copy=False)
        factors = p.shift(factors, offsets, step, _constant(0, factors))
    carried = p.scan("discounted", g, offsets, dtype, factors, not reverse)

    def factor_gradient() -> Any:
        return carried * p.shift(out, offsets, -step, _constant(op == "prod", out))

    return {1: factor_gradient} if op == "prod" else {1: lambda: carried, 4: factor_gradient}


@_rule(("result",))
def softmax(g: Any, out: Any, data: Any, offsets: Any, log: bool) -> Gradients:
    if log:
        totals = p.reduce("sum", g, offsets, g.dtype)
        return {0: lambda: g - np.exp(out) * _per_item(totals, offsets, g)}
    # The fused kernel has no gradient of its own, and takes only float32 and float64.
    if not isinstance(g, Wrapped) and g.dtype == widened(g.dtype):
        return {0: lambda: p.softmax_gradient(g, out, offsets)}
    totals = p.reduce("sum", g * out, offsets, g.dtype)
    return {0: lambda: out * (g - _per_item(totals, offsets, g))}


@_rule((0,))
def sort(
    g: Any, out: Any, data: Any, offsets: Any, longest: int, descending: bool, indices: bool
) -> Gradients:
    order = p.sort(data, offsets, longest, descending, True) + _per_item(offsets[:-1], offsets, g)
    return {0: lambda: p.scatter(g, order, data.shape[0])}


@_rule((0,))
def ranked(g: Any, out: Any, data: Any, offsets: Any, longest: int, q: float) -> Gradients:
    order = p.sort(data, offsets, longest, False, True) + _per_item(offsets[:-1], offsets, data)
    last, column = _lengths(offsets)[:, None] - 1, p.arange(3, g.device)
    ranks = np.where(
        column < 2, np.minimum((last.astype(float) * q).astype(INT64) + column, last), last
    )
    sources = _flat(np.where(last < 0, -1, offsets[:-1][:, None] + ranks))
    return {
        0: lambda: p.scatter(
            _scatter_add(_flat(g), sources, data.shape[0], False), order, data.shape[0]
        )
    }


@_rule()
def compress(g: Any, out: Any, data: Any, flags: Any, count: int) -> Gradients:
    return {0: lambda: p.scatter(g, p.nonzero(flags, count), data.shape[0])}


@_rule()
def where(g: Any, out: Any, flags: Any, x: Any, constant: Any) -> Gradients:
    """Only large CPU tensors come here. For others, `Tracked` calls ``torch.where``."""
    return {1: lambda: p.apply(np.where, flags, g, _constant(0, g))}


@_rule()
def bincount(g: Any, out: Any, keys: Any, weights: Any, size: int) -> Gradients:
    return {1: lambda: p.gather(g, keys)}


# Embedding bags


@_rule(lambda table, offsets, ids, weights, _: () if weights is None else (0, 3))
def bag_sum(
    g: Any, out: Any, table: Any, offsets: Any, ids: Any, weights: Any, dtype: Any
) -> Gradients:
    return {
        0: lambda: p.bag_spread(g, offsets, ids, weights, table.shape[0]),
        3: lambda: p.bag_dot(g, table.astype(g.dtype, copy=False), offsets, ids),
    }


@_rule(lambda totals, offsets, ids, weights, _: () if weights is None else (0, 3))
def bag_spread(
    g: Any, out: Any, totals: Any, offsets: Any, ids: Any, weights: Any, count: int
) -> Gradients:
    if offsets is None:  # the call was the gradient of a gather, so it has no weights
        return {0: lambda: _gather_or_zero(g, ids)}
    return {
        0: lambda: p.bag_sum(g, offsets, ids, weights, g.dtype),
        3: lambda: p.bag_dot(totals, g, offsets, ids),
    }


@_rule((0, 1))
def bag_dot(g: Any, out: Any, totals: Any, table: Any, offsets: Any, ids: Any) -> Gradients:
    return {
        0: lambda: p.bag_sum(table, offsets, ids, g, totals.dtype),
        1: lambda: p.bag_spread(totals, offsets, ids, g, table.shape[0]),
    }
