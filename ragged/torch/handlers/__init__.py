"""The PyTorch functions and tensor methods that accept a `RaggedTensor`.

A *handler* implements one PyTorch function for ragged tensors. Every handler follows one rule: it
returns what PyTorch would return for each row alone, as a dense batch of one, or it raises an error
that says what to do instead. ``table.py`` holds the table of handlers, and most other files here
add one family of functions to it. To find a function, search this folder for its name.

In a shape such as ``(B, None, C)``, ``B`` is the number of rows and None is a ragged axis. The
fixed axes of each item, here ``C``, are *item axes*. The *flat data*, ``t._values``, holds the
items of all rows on its axis 0. `Parts` is the base class of `RaggedTensor`, so
``isinstance(x, Parts)`` tests whether `x` is ragged.
"""

from . import (  # noqa: F401
    activations,
    attention,
    batch_norms,
    convolutions,
    ctc,
    einsum,
    embeddings,
    gathering,
    indexing,
    joining,
    linear,
    losses,
    moving,
    multi_head,
    norms,
    ordering,
    pointwise,
    pooling,
    products,
    queries,
    recurrent,
    reductions,
    same_names,
    scans,
    shapes,
    splitting,
    transposes,
)
from .table import HANDLERS

__all__ = ["HANDLERS"]
