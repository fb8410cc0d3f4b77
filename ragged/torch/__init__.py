"""Ragged tensors, with gradients. Importing this package imports PyTorch."""

from .. import former_modules
from . import padded
from .collation import collate, packed_inputs
from .from_rows import tensor
from .grouping import group_by
from .huggingface import padding_free
from .padded_layers import map_padded
from .ragged_tensor import RaggedTensor

__all__ = [
    "RaggedTensor",
    "collate",
    "group_by",
    "map_padded",
    "packed_inputs",
    "padded",
    "padding_free",
    "tensor",
]

former_modules.register(__name__)
