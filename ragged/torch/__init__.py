"""Ragged tensors, with gradients. Importing this imports PyTorch."""

from . import padded
from .creating import tensor
from .loading import collate, packed_inputs
from .ragged_tensor import RaggedTensor

__all__ = ["RaggedTensor", "collate", "packed_inputs", "padded", "tensor"]
