"""Runs an ONNX ``ReverseSequence`` node with this package's implementation of the operator."""

from __future__ import annotations

from typing import Any

from .errors import import_extra
from .padded import reverse_sequence

__all__ = ["run_node"]


def run_node(node: Any, *inputs: Any) -> Any:
    """Run a ``ReverseSequence`` node on host or device inputs, and return its output.

    ``sequence_lens`` is the second input or else, as MIGraphX allows, an attribute.

    >>> from onnx.helper import make_node
    >>> node = make_node("ReverseSequence", ["x", "lens"], ["y"], batch_axis=0, time_axis=1)
    >>> ragged.onnx.run_node(node, np.array([[1, 2, 3], [4, 5, 6]]), np.array([2, 3]))
    array([[2, 1, 3],
           [6, 5, 4]])
    """
    if node.op_type != "ReverseSequence" or node.domain not in ("", "ai.onnx"):
        name = f"{node.domain}.{node.op_type}".lstrip(".")
        raise ValueError(f"run_node runs only ONNX's ReverseSequence, not {name}.")
    if not 1 <= len(inputs) <= 2:
        raise ValueError(
            f"ReverseSequence takes input and sequence_lens, not {len(inputs)} inputs."
        )
    onnx = import_extra("onnx", "onnx")
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    lengths = inputs[1] if len(inputs) == 2 else None
    if lengths is None:
        lengths = attributes.get("sequence_lens")
    if lengths is None:
        raise ValueError(
            "ReverseSequence needs sequence_lens, as its second input or an attribute."
        )
    if isinstance(lengths, onnx.TensorProto):
        lengths = onnx.numpy_helper.to_array(lengths)
    batch_axis, time_axis = attributes.get("batch_axis", 1), attributes.get("time_axis", 0)
    return reverse_sequence(inputs[0], lengths, batch_axis=batch_axis, time_axis=time_axis)
