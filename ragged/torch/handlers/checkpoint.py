"""Lets ``torch.utils.checkpoint`` take ragged tensors inside ``torch.compile``.

There, ``checkpoint`` becomes a higher-order operator, which cannot take a `RaggedTensor` as an
argument.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch.utils.checkpoint import checkpoint

from ..wrap_arguments import Parts


def compiled_checkpoint(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Checkpoint `function` with its ragged arguments captured in a closure instead of passed.

    The compiler finds the tensors in a closure by itself.
    """
    ragged = {name: x for name, x in options.items() if isinstance(x, Parts)}
    others = {name: x for name, x in options.items() if name not in ragged}
    return checkpoint(lambda **named: function(*arguments, **ragged, **named), **others)
