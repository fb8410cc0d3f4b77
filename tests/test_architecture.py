"""Imports point one way, and operations know nothing of back ends or allocation."""

import ast
import graphlib
import re

import numpy as np
import pytest
from helpers import NESTED, ROOT

import ragged
from ragged.ops.indexing import by_index, by_mask

MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "ragged").rglob("*.py")
}
LAYERS = ["errors", "basics", "backends", "primitives", "core", "ops", "interop", "display"]


def imports(name):
    """The package's modules that this one names anywhere, inside functions too."""
    package = name.split(".")[: None if MODULES[name].name == "__init__.py" else -1]
    for node in ast.walk(ast.parse(MODULES[name].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom):
            parts = package[: len(package) + 1 - node.level] if node.level else []
            base = ".".join([*parts, *filter(None, [node.module])])
            for alias in node.names:
                inner = f"{base}.{alias.name}"
                yield from [each for each in (inner, base) if each in MODULES][:1]


def layer(name):
    part = f"{name}.".split(".")[1]
    return LAYERS.index(part) if part in LAYERS else len(LAYERS)


def test_nothing_imports_in_a_circle():
    graph = {name: set(imports(name)) for name in MODULES}
    assert "ragged.backends.cuda.strided" in graph["ragged.backends.cuda.array"]
    graphlib.TopologicalSorter(graph).prepare()


def test_imports_point_down():
    upward = [(a, b) for a in MODULES for b in imports(a) if layer(b) > layer(a)]
    assert upward == []


@pytest.mark.parametrize(
    "name", [m for m in MODULES if m.startswith(("ragged.ops", "ragged.core"))]
)
def test_operations_name_no_back_end_or_allocator(name):
    assert not [m for m in imports(name) if m.startswith(("ragged.backends", "ragged.primitives."))]
    text = MODULES[name].read_text(encoding="utf-8")
    assert not re.findall(
        r"DeviceArray|backend|numba|\bcuda\b|host_memory|\bempty(?:_like|_items)?\(", text
    )


@pytest.mark.parametrize(
    ("plan", "call"),
    [
        (lambda x: by_index.take(x, [2, 0, 2]), lambda a: a.take([2, 0, 2])),
        (lambda x: by_index.repeat(x, 2), lambda a: a.repeat(2)),
        (lambda x: by_mask.keep_rows(x, np.arange(4) != 1), lambda a: a[np.arange(4) != 1]),
    ],
)
def test_one_plan_applies_to_many_buffers(on, plan, call):
    a = on.array(NESTED)
    fields = [a, a.with_data(on(np.random.default_rng(0).random((7, 3))))]
    selection = plan(a._nested)
    results = [ragged.RaggedArray._of(selection.apply(field.data)) for field in fields]
    assert [x.tolist() for x in results] == [call(field).tolist() for field in fields]
    assert results[0]._nested.levels == results[1]._nested.levels
