"""Choosing the part of an array to show, and fetching only that."""

from __future__ import annotations

from typing import Any

from ..core.nested import Nested
from ..primitives import CPU, Buffer, to_host

_MOST_SHOWN = 5000  # deep nesting multiplies the edges; past this many entries the rest is dots


def abridge(x: Nested, edge: int | None, row_edge: int | None = None) -> list[Any]:
    """Nested lists of NumPy scalars, with ``...`` for all but `edge` entries at each end.

    `row_edge`, if given, is used on axis 0. With no `edge`, everything is kept.
    """
    if edge is None:
        x = x.to(CPU)
    budget = _MOST_SHOWN

    def pieces(start: int, stop: int, edge: int | None) -> list[Any]:
        if edge is None or stop - start <= 2 * edge:
            return [range(start, stop)]
        return [range(start, start + edge), ..., range(stop - edge, stop)]

    def walk(data: Buffer, levels: Any, start: int, stop: int, ends: int | None) -> list[Any]:
        nonlocal budget
        shown: list[Any] = []
        for piece in pieces(start, stop, ends):
            if piece is ... or (edge is not None and budget < 0 and piece):
                shown += [] if shown and shown[-1] is ... else [...]
                continue
            budget -= len(piece)
            if levels:
                spans = [levels[0].bounds(i, i + 1) for i in piece]
                shown += [walk(data, levels[1:], low, high, edge) for low, high in spans]
            elif len(data.shape) > 1:
                shown += [walk(data[i], (), 0, data.shape[1], edge) for i in piece]
            else:
                shown += list(to_host(data[piece.start : piece.stop]))
        return shown

    return walk(x.data, x.levels, 0, x.rows, edge if row_edge is None else row_edge)
