"""What mypy makes of code that uses the package."""

import doctest
import os
import re
import subprocess
import sys

import pytest
from helpers import ROOT

pytest.importorskip("mypy")

PRELUDE = "import numpy as np\nimport ragged\n"
MISTAKES = [
    "a[1:].revrese()",
    'a.to_padded(padding_side="lfet")',
    "a[0].revrese()",
    "a[a > 2].reshape(2)",
    "(a + 1).revrese()",
    "(-a == a).revrese()",
    "a.sum(axis=1).tolsit()",
    "a.data.tolsit()",
    "a.to_padded().reverse()",
    "ragged.take(a, [0]).tolsit()",
    "ragged.to_device(a).revrese()",
    'ragged.pack([1], 2, strategy="bestfit")',
    'ragged.from_arrow(a, nulls="drop")',
    'a.plot(kind="length")',
]


def tutorial(path):
    """Its examples, but for those that show an error."""
    text = path.read_text(encoding="utf-8").replace("```", "")
    examples = doctest.DocTestParser().get_examples(text)
    return "".join(example.source for example in examples if example.exc_msg is None)


@pytest.fixture(scope="module")
def errors(tmp_path_factory):
    """File, line and message of each."""
    folder = tmp_path_factory.mktemp("typed")
    sources = {path.stem: tutorial(path) for path in (ROOT / "docs/tutorials").glob("*.md")}
    sources["mistakes"] = "\n".join(["a = ragged.array([[2, 7]])", *MISTAKES])
    for name, source in sources.items():
        (folder / f"uses_{name.replace('-', '_')}.py").write_text(PRELUDE + source, "utf-8")
    # The tutorials use a name again, as a session at the prompt does; and other libraries' types
    # are not ours to check.
    (folder / "mypy.ini").write_text(
        "[mypy]\nallow_redefinition = true\nlocal_partial_types = true\n"
        "ignore_missing_imports = true\nfollow_imports = skip\n"
        "[mypy-ragged.*,numpy.*]\nfollow_imports = silent\n"
    )
    settings = {**os.environ, "MYPYPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "."],
        cwd=folder,
        env=settings,
        capture_output=True,
        text=True,
    )
    assert f"checked {len(sources)} source files" in done.stdout, done.stdout + done.stderr
    return re.findall(r"^uses_(\w+)\.py:(\d+): error: (.*)", done.stdout, re.MULTILINE)


def test_mistakes_are_rejected_and_the_tutorials_accepted(errors):
    assert not (wrong := [" ".join(e) for e in errors if e[0] != "mistakes"]), "\n".join(wrong)
    assert sorted({int(line) for _, line, _ in errors}) == list(range(4, 4 + len(MISTAKES)))
