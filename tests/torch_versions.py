"""Skips the tests of features that the oldest supported PyTorch lacks."""

import pytest
import torch

IS_OLDEST = torch.__version__ < "2.6"


def needs_newer_torch(feature):
    """A mark for a test of `feature`, which docs/install.md must list."""
    return pytest.mark.skipif(IS_OLDEST, reason=f"PyTorch 2.5 lacks {feature}")
