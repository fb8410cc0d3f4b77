"""Running while a stream is *captured*, that is, while its work is recorded as a CUDA graph.

Captured work does not run until the graph is replayed. A wait would spoil the capture, and so would
an allocation from the driver. A replay also reuses every address that the recorded work had.
"""

from __future__ import annotations

import sys
from typing import Any

from ....basics.call_sites import public_call
from ....errors import DeviceError
from .streams import Memory, Stream


def _capturing_pytorch() -> Any:
    """The ``torch`` module if its current stream is being captured, or else None."""
    torch: Any = sys.modules.get("torch")
    cuda = getattr(torch, "cuda", None)
    return torch if cuda and cuda.is_initialized() and cuda.is_current_stream_capturing() else None


def is_underway(stream: Stream) -> bool:
    """Whether this thread is capturing: on `stream`, or on PyTorch's current stream."""
    return stream.is_captured() or _capturing_pytorch() is not None


def refusal(
    reason: str = "waits for the GPU",
    remedy: str = "Call it outside the capture, or use a form that never waits (docs/waits.md).",
) -> DeviceError:
    """The error for a call that cannot be captured. The call's name is found on the stack."""
    return DeviceError(f"{public_call()} {reason}, so a CUDA graph cannot capture it. {remedy}")


class _GraphMemory(Memory):
    """A tensor from the memory that PyTorch keeps for a graph for as long as the graph lives."""

    __slots__ = ("tensor",)

    def __init__(self, home: Stream, tensor: Any) -> None:
        super().__init__(home)
        self.tensor = tensor


def allocate(size: int, stream: Stream) -> tuple[int, Memory]:
    """Allocate during a capture. The pool cannot, as it would reuse the memory between replays."""
    torch = _capturing_pytorch()
    if torch is None:
        raise refusal("needs memory that the graph owns", "Capture with torch.cuda.graph.")
    if not stream.is_captured():
        raise refusal(
            "on a RaggedArray or DeviceArray would run on another stream",
            "Use a RaggedTensor, or call it inside ragged.stream(torch.cuda.current_stream()).",
        )
    tensor = torch.empty(size, dtype=torch.uint8, device=stream.gpu.device)
    return tensor.data_ptr(), _GraphMemory(stream, tensor)
