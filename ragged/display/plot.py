"""Plots an array with Matplotlib.

A *layout* plot draws each row as a bar, followed by the padding that it would need. A *lengths*
plot is a histogram of the row lengths, and suits arrays with many rows.
"""

from __future__ import annotations

from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from ..core.nested import Nested
from ..errors import import_extra
from ..ops.split_merge import flatten
from ..primitives import CPU, to_host
from .text import format_scalar

_MAX_LAYOUT_ROWS = 40
_MAX_CELLS = 32  # if a row is longer, the bars are not divided into a cell for each item
_MAX_SUB_ROWS = 2000  # if there are more, sub-rows are not coloured separately
_COLOURS = ("#9ec5e8", "#f5c38b")
_PADDING = "#8888882e"


def plot(x: Nested, ax: Any, kind: str | None) -> Any:
    """Draw `x` on the axes `ax`, or in a new figure if that is None, and return the axes.

    If `kind` is None, the number of rows decides between the two kinds of plot.
    """
    if kind not in (None, "layout", "lengths"):
        raise ValueError(f"kind must be 'layout' or 'lengths', not {kind!r}.")
    if kind == "layout" and x.rows > _MAX_LAYOUT_ROWS:
        raise ValueError(
            f"A layout shows at most {_MAX_LAYOUT_ROWS} rows, not {x.rows}. Plot a slice."
        )
    while len(x.levels) > 2:
        x = flatten(x, len(x.levels))
    lengths = (flatten(x, 2) if len(x.levels) == 2 else x).levels[0].host_lengths()
    layout = kind == "layout" or (kind is None and x.rows <= _MAX_LAYOUT_ROWS)
    if ax is None:
        size = (6.4, min(1.2 + 0.32 * x.rows, 6) if layout else 3)
        pyplot = import_extra("matplotlib.pyplot", "plot")
        _, ax = pyplot.subplots(figsize=size, layout="constrained")
    longest, total = int(lengths.max(initial=0)), int(lengths.sum())
    if layout:
        _draw_layout(ax, x, lengths, longest)
    else:
        _draw_lengths(ax, lengths, longest)
    waste = 1 - total / (x.rows * longest) if total else 0
    ax.set_title(
        f"{x.rows:,} rows, {total:,} items; padding to {longest:,} would waste {waste:.0%}",
        fontsize=10,
    )
    ax.spines[["top", "right"]].set_visible(False)
    ax.locator_params(integer=True)
    return ax


def _draw_layout(ax: Any, x: Nested, lengths: np.ndarray, longest: int) -> None:
    """Draw each row as a bar. With two ragged axes, a row's sub-rows alternate in colour."""
    rows, inner = np.arange(x.rows), x.levels[-1].on(CPU)
    outer = x.levels[0].on(CPU) if len(x.levels) == 2 and len(inner) <= _MAX_SUB_ROWS else None
    starts = lengths.cumsum() - lengths
    ax.barh(rows, longest - lengths, 0.8, lengths, color=_PADDING)
    for row, start, length in zip(rows, starts, lengths, strict=True):
        edges = [0, length] if outer is None else inner[outer[row] : outer[row + 1] + 1] - start
        pieces = [(low, high - low) for low, high in pairwise(edges) if high > low]
        ax.broken_barh(pieces, (row - 0.4, 0.8), facecolors=_COLOURS)
    if longest <= _MAX_CELLS // 2 and prod(x.data.shape[1:]) == 1:
        _write_values(ax, to_host(x.data).reshape(-1), starts, lengths)
    if longest <= _MAX_CELLS:
        ax.vlines(range(1, longest), -0.5, x.rows - 0.5, color=ax.get_facecolor(), linewidth=1.5)
    ax.set(
        xlabel="position",
        ylabel="row",
        xlim=(0, max(longest, 1)),
        ylim=(max(x.rows, 1) - 0.5, -0.5),
    )


def _write_values(ax: Any, values: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> None:
    style = {"ha": "center", "va": "center", "fontsize": 8, "color": "black", "parse_math": False}
    for row, (start, length) in enumerate(zip(starts, lengths, strict=True)):
        for t in range(length):
            text = format_scalar(values[start + t])
            ax.text(t + 0.5, row, text if len(text) <= 5 else text[:4] + "…", **style)


def _draw_lengths(ax: Any, lengths: np.ndarray, longest: int) -> None:
    width = longest // 60 + 1
    counts = np.bincount(lengths // width, minlength=1)
    ax.stairs(counts, np.arange(len(counts) + 1) * width - 0.5, fill=True, color=_COLOURS[0])
    if len(lengths):
        ax.axvline(lengths.mean(), color="0.3", linestyle="--", label=f"mean {lengths.mean():,.1f}")
        ax.legend(frameon=False)
    ax.set(xlabel="items in a row", ylabel="rows")
