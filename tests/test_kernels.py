"""Every kernel compiles for old and new GPUs without spilling registers. Needs only nvcc."""

import re
import shutil
import subprocess

import pytest

from ragged.backends.cuda import elementwise, launch, segments
from ragged.backends.cuda.bags import _DOT
from ragged.backends.cuda.dense import _STRIDED
from ragged.backends.cuda.interleave import _INTERLEAVE
from ragged.backends.cuda.plan import _PLAN, _SEARCH
from ragged.backends.cuda.remap import _REMAP_COLUMNS, _REMAP_ROWS
from ragged.backends.cuda.sort import _COUNT, _SORT
from ragged.backends.cuda.whole import _SCATTER, RANGE

REDUCE, SCAN, SOFTMAX = (
    segments.kernels(f"{name}.cu")[0] for name in ("reduce", "scan", "softmax")
)

# The commonest variant of each kernel, and those that need the most registers.
VARIANTS = [
    (_REMAP_ROWS, ("int", 4, False, "OWN", "NONE", False, True, -1)),
    (_REMAP_ROWS, ("i64", 16, True, "PACKED", "ITEM_FILL", True, True, 0)),
    (_REMAP_ROWS, ("i64", 1, True, "GRID", "KEEP", True, False, 0)),
    (_REMAP_COLUMNS, ("i64", 8, False, "PACKED", "WORD_FILL", True, True)),
    (_REMAP_COLUMNS, ("i64", 16, True, "GRID", "KEEP", True, False)),
    (_INTERLEAVE, ("int", 4, 2)),
    (_INTERLEAVE, ("i64", 16, 4)),
    (_STRIDED, (16,)),
    (RANGE, ()),
    (_COUNT, ()),
    (_SCATTER, (16,)),
    (_DOT, ("float",)),
    (REDUCE, ("VAR", "float", "float", 1, "PLAIN")),
    (REDUCE, ("SUM", "float", "float", 32, "BAGS")),
    (_SEARCH, ("double",)),
    (_PLAN, ("SLICES",)),
    (_PLAN, ("FLAGS",)),
    (_SORT, (8,)),
    (REDUCE, ("ARGMAX", "double", "double", 4, "BAGS")),
    (SCAN, ("SUM", "int", "u64", 1, "PLAIN")),
    (SCAN, ("DISCOUNTED", "double", "double", 32, "REVERSED")),
    (SOFTMAX, ("SOFTMAX", "double", "double", 1, "PLAIN")),
    *[
        (elementwise._MAP, elementwise._variant(f, "double")[0])
        for f in ("add", "power", "exp", "sin", "where")
    ],
    (elementwise._MAP, elementwise._variant("power", "i64")[0]),
]


def test_no_kernel_is_left_out():
    assert {kernel.file for kernel, _ in VARIANTS} == {
        path.name for path in launch._FOLDER.glob("*.cu")
    }


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize(
    ("kernel", "values"), VARIANTS, ids=lambda x: getattr(x, "file", "variant")
)
def test_compiles_without_spills(tmp_path, architecture, kernel, values):
    (tmp_path / "k.cu").write_text(launch.source_of(kernel, values))
    command = ["nvcc", "--cubin", f"-arch={architecture}", "-Xptxas=-v", *launch.OPTIONS, "k.cu"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    assert set(re.findall(r"(\d+) bytes spill", done.stderr)) == {"0"}
