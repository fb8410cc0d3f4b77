"""Chooses the entries of a large array to display, and copies only those to the host."""

from __future__ import annotations

from typing import Any

from ..core.nested import Nested
from ..primitives import CPU, Buffer, to_host

# Each axis multiplies the number of entries shown, so a deeply nested array needs an overall limit.
# Entries beyond it are replaced by an ellipsis.
_MAX_ENTRIES = 5000


def abridge(x: Nested, edge: int | None, row_edge: int | None = None) -> list[Any]:
    """Return `x` as nested lists of NumPy scalars, with the middle of each long list left out.

    A list keeps `edge` entries at each end, with ``...`` between them. `row_edge`, if given,
    replaces `edge` on axis 0. If `edge` is None, everything is kept.
    """
    if edge is None:
        x = x.to(CPU)
    budget = _MAX_ENTRIES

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
