"""The README's and the docstrings' examples run, and every public name has one."""

import doctest
import importlib
import inspect
import pkgutil
import re
from importlib.util import find_spec

import numpy as np
import pytest
from helpers import ROOT

import ragged

REFERENCE = "".join(
    path.read_text(encoding="utf-8") for path in (ROOT / "docs/reference").glob("*.md")
)


def public_names():
    for name in ragged.__all__:
        thing = getattr(ragged, name)
        if inspect.ismodule(thing):
            yield from (f"{name}.{inner}" for inner in thing.__all__)
        else:
            yield name
    for owner in ("RaggedArray", "LoD"):
        yield from (f"{owner}.{name}" for name in dir(getattr(ragged, owner)) if name[0] != "_")


@pytest.mark.parametrize("name", list(public_names()))
def test_is_in_the_reference_with_an_example(name):
    assert ">>> " in eval(f"ragged.{name}").__doc__
    assert name.startswith(("padded.", "LoD.")) or re.search(rf":: ragged\.{name}\n", REFERENCE)


def test_ragged_torch_is_in_the_reference():
    pytest.importorskip("torch")
    assert all(f":: ragged.torch.{name}\n" in REFERENCE for name in ragged.torch.__all__)


def docstrings():
    found = {}
    for module in pkgutil.walk_packages(ragged.__path__, "ragged."):
        if ".numba" not in module.name and (
            ".torch." not in f"{module.name}." or find_spec("torch")
        ):
            for owner in vars(importlib.import_module(module.name)).values():
                for thing in [owner, *(vars(owner).values() if inspect.isclass(owner) else [])]:
                    thing = getattr(thing, "__func__", getattr(thing, "fget", thing))
                    ours = str(getattr(thing, "__module__", "")).startswith("ragged")
                    if ours and hasattr(thing, "__qualname__") and ">>> " in (thing.__doc__ or ""):
                        found[f"{thing.__module__}.{thing.__qualname__}"] = thing.__doc__
    for name, text in sorted(found.items()):
        marks = [pytest.mark.cuda] if re.search(r">>> .*\bto_device\(", text) else []
        yield pytest.param(text, id=name, marks=marks)


@pytest.mark.parametrize("text", list(docstrings()))
def test_the_docstrings_examples(text, tmp_path, monkeypatch):
    if re.search("torch|packed_sequence", "".join(re.findall(">>> .*", text))):
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(text, {"np": np, "ragged": ragged}, "", None, 0)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    results = doctest.DocTestRunner(optionflags=flags).run(examples)
    assert results.attempted and not results.failed


def test_the_readme():
    pytest.importorskip("torch")
    text = (ROOT / "README.md").read_text(encoding="utf-8").replace("```", "")
    results = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(text, {}, "README", None, 0)
    )
    assert results.attempted >= 5 and not results.failed
