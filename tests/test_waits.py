"""Runs the tables of docs/waits.md."""

import re

import numpy as np
import pytest
from helpers import EXAMPLE, ROOT

import ragged
from ragged.backends.cuda.runtime.work_queue import Runtime

PAGE = (ROOT / "docs/waits.md").read_text(encoding="utf-8")
LINES = re.findall(r"^\| `(.*)` \| (\d) \|$", PAGE, re.MULTILINE)


def test_every_line_of_the_tables_is_read():
    assert len(LINES) == len(re.findall(r"\d \|$", PAGE, re.MULTILINE)) > 40


@pytest.mark.cuda
@pytest.mark.parametrize(("call", "waits"), LINES)
def test_waits(gpu, monkeypatch, call, waits):
    h, n = gpu.array(EXAMPLE, "i4"), np.array([2, 0, 1])
    names = {"a": h.concat(1), "b": h.concat(2), "h": h, "n": n, "dn": gpu(n)}
    names |= {"x": gpu(np.ones((4, 3), "i4")), "y": gpu(np.ones((4, 2, 3), "i4"))}
    names |= {
        "np": np,
        "ragged": ragged,
        "RaggedArray": ragged.RaggedArray,
        "padded": ragged.padded,
    }
    ragged.release_memory()
    counted = []
    for name in ("download", "synchronize"):
        original = getattr(Runtime, name)
        monkeypatch.setattr(Runtime, name, lambda *args, f=original: counted.append(f(*args)))
    eval(call, names)
    assert len(counted) == int(waits)
