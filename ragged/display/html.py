"""Renders an array as HTML for notebooks, with each row as a line of cells."""

from __future__ import annotations

from html import escape
from typing import Any

from ..core.nested import Nested
from .abridge import abridge
from .text import format_scalar

# These give the number of entries shown at each end of a list. _EDGE is for a row of a 2-D array,
# _ROW_EDGE for the list of rows, and _DEEP_EDGE for the inner axes of an array with more axes.
_EDGE, _ROW_EDGE, _DEEP_EDGE = 6, 5, 2
_LONGEST_TEXT = 24  # characters in a cell

# The styles are inline, so that no style sheet is needed. The colours are translucent, so that they
# suit both light and dark themes.
_CELL = (
    "padding:1px 6px;min-width:1.2em;text-align:right;border-radius:3px;white-space:pre;"
    "background:rgba(70,130,200,.22)"
)
_LINE = "display:flex;flex-wrap:wrap;gap:2px;align-items:center"
_GROUP = (
    f"{_LINE};padding:2px;margin-right:6px;min-width:.6em;min-height:1.2em;border-radius:4px;"
    "border:1px solid rgb(128,128,128)"
)
_GRID = "display:grid;grid-template-columns:max-content 1fr;gap:3px;margin-top:4px"
_FAINT = "opacity:.6"
_NUMBER = f"{_FAINT};text-align:right;padding-right:6px"


def _span(style: str, content: str) -> str:
    return f'<span style="{style}">{content}</span>'


def _cells(entry: Any) -> str:
    """Return the HTML for a scalar, an ellipsis, or a nested list of those."""
    if isinstance(entry, list):
        return _span(_GROUP, "".join(map(_cells, entry)))
    if entry is ...:
        return _span(_FAINT, "…")
    text = format_scalar(entry)
    return _span(_CELL, escape(text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"))


def to_html(x: Nested) -> str:
    rows = abridge(x, _EDGE if x.ndim == 2 else _DEEP_EDGE, _ROW_EDGE)
    lines, number = [], 0
    for i, row in enumerate(rows):
        if row is ...:
            lines += [_span(_NUMBER, "⋮"), "<span></span>"]
            number = x.rows - (len(rows) - 1 - i)
            continue
        lines += [
            _span(_NUMBER, str(number)),
            _span(_LINE, "".join(map(_cells, row)) or _span(_FAINT, "empty")),
        ]
        number += 1
    title = f"RaggedArray {x.shape}, {x.data.dtype}, {len(x.data):,} items, {x.data.device}"
    return (
        f'<div style="font-family:monospace;font-size:.9em;margin:.6em 0">{escape(title)}'
        f'<div style="{_GRID}">{"".join(lines)}</div></div>'
    )
