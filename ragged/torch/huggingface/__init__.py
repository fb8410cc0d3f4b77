"""Runs Hugging Face models on ragged token ids. transformers is imported on first use.

The rows of a batch are *packed* into one long sequence, on which the model's own layers run. Only
attention needs to know where the rows end.
"""

from .wrapper import padding_free

__all__ = ["padding_free"]
