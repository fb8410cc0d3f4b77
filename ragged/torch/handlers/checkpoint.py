"""``torch.utils.checkpoint`` inside ``torch.compile``, where it is a higher-order operator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch.utils.checkpoint import checkpoint

from ..wrap_arguments import Parts


def compiled_checkpoint(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Pass the ragged arguments in a closure, whose tensors the compiler finds by itself."""
    ragged = {name: x for name, x in options.items() if isinstance(x, Parts)}
    others = {name: x for name, x in options.items() if name not in ragged}
    return checkpoint(lambda **named: function(*arguments, **ragged, **named), **others)
