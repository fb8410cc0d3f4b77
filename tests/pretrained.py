"""Loads real Hugging Face models by name."""

import pytest


def downloaded(loader, name):
    """``loader.from_pretrained(name)``. The test is skipped if the files cannot be had."""
    try:
        return loader.from_pretrained(name)
    except OSError as error:
        pytest.skip(f"{name} cannot be downloaded: {error}")
