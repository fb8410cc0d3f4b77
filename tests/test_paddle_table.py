"""Runs the table of PaddlePaddle's operators in docs/coming-from.md."""

import re

import numpy as np
import pytest
from helpers import EXAMPLE, ROOT

import ragged

PAGE = (ROOT / "docs/coming-from.md").read_text(encoding="utf-8")
LINES = re.findall(r"^\| `sequence_(\w+)`.*? \| `(.*)` \| `(.*)` \|$", PAGE, re.MULTILINE)


def test_every_operator_is_listed():
    assert {name for name, _, _ in LINES} == {
        "pool", "first_step", "last_step", "softmax", "slice", "expand", "expand_as", "enumerate",
        "conv", "erase", "scatter", "mask", "pad", "unpad", "reshape", "reverse", "concat",
    }  # fmt: skip


@pytest.mark.parametrize(("name", "call", "result"), LINES, ids=[line[0] for line in LINES])
def test_line(on, name, call, result):
    names = {
        "a": on.array(EXAMPLE),
        "b": on.array([[1], [], [0, 2]]),
        "pairs": on.array([[[1, 2], [3, 4]], [], [[5, 6]]], levels=1),
        "kernel": on([1, 10, 100]),
        "dense": on(np.ones((3, 3))),
    }
    got = eval(call, {"np": np, "ragged": ragged, "RaggedArray": ragged.RaggedArray, **names})
    assert on.list(got) == eval(result)
