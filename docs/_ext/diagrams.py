"""Diagrams that the manual's ``drawing`` directives can call."""

from itertools import pairwise

import numpy as np

COLOURS = ["#9ec5e8", "#f5c38b", "#b5dcae"]


def draw_levels(array, row_names):
    """Draw the flat data of `array` and, above it, the rows and offsets of each level.

    `row_names` says what to call a row of each level, outermost first.
    """
    from matplotlib import pyplot

    depth, items = len(row_names), len(array.data)
    _, ax = pyplot.subplots(figsize=(6.4, 0.7 + 0.9 * depth), layout="constrained")

    def box(start, stop, y, label, colour):
        ax.broken_barh([(start, stop - start)], (y, 0.5), facecolor=colour, edgecolor="white", lw=2)
        ax.text((start + stop) / 2, y + 0.25, label, ha="center", va="center")

    for i, item in enumerate(array.data):
        box(i, i + 1, 0, item, "#e4e4e4")
    ax.text(-0.3, 0.25, "data", ha="right", va="center")
    edges = np.arange(items + 1)
    for height, level in enumerate(reversed(range(depth)), 1):
        offsets, name, y = array.lod[level], row_names[level], 1.2 * height
        edges = edges[offsets]
        for row, (start, stop) in enumerate(pairwise(edges)):
            if stop > start:
                box(start, stop, y, f"{name} {row}", COLOURS[row % len(COLOURS)])
            else:
                ax.text(start, y + 0.6, f"{name} {row} is empty", ha="center", fontsize=9)
        for x in np.unique(edges):
            label = ", ".join(str(offset) for offset in offsets[edges == x])
            ax.text(x, y - 0.2, label, ha="center", va="center", weight="bold")
            ax.vlines(x, y - 0.7, y - 0.38, color="grey", linewidth=1)
        ax.text(
            -0.3, y - 0.2, f"level {level}" if depth > 1 else "offsets", ha="right", va="center"
        )
    ax.set(xlim=(-1.2, items + 0.2), ylim=(-0.05, 1.2 * depth + 0.85))
    ax.axis("off")
