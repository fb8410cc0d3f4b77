"""The README's example runs, and the reference has an example for every public name."""

import doctest
import inspect
import re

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


def test_the_readme():
    text = (ROOT / "README.md").read_text(encoding="utf-8").replace("```", "")
    results = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(text, {}, "README", None, 0)
    )
    assert results.attempted >= 5 and not results.failed
