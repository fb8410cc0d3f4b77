"""Skips the tests of features that the oldest supported PyTorch lacks."""

import pytest
import torch

IS_OLDEST = torch.__version__ < "2.6"


def needs_newer_torch(feature):
    """A mark that skips a test on PyTorch 2.5. docs/install.md lists what users go without."""
    return pytest.mark.skipif(IS_OLDEST, reason=f"PyTorch 2.5 lacks {feature}")
