"""The PyTorch functions and tensor methods that accept a `RaggedTensor`.

One rule decides what each does: it gives what PyTorch gives on each row alone, as a dense batch of
one, or it raises an error with correct advice. ``table.py`` holds the table, and every other file
here adds one family of functions to it. To find a function, search this folder for its name.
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
