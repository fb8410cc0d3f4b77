"""Every kernel compiles for old and new GPUs within its registers, and its rarer paths work."""

import re
import shutil
import subprocess

import numpy as np
import pytest

import ragged
from ragged import primitives
from ragged.backends.cuda import elementwise, flags
from ragged.backends.cuda.bags import _DOT
from ragged.backends.cuda.constants import CONSTANT
from ragged.backends.cuda.dense_primitives import _SCATTER, RANGE
from ragged.backends.cuda.flags import PACK
from ragged.backends.cuda.interleave import _INTERLEAVE
from ragged.backends.cuda.numbering import _NUMBER
from ragged.backends.cuda.plan import _SEARCH, PLAN
from ragged.backends.cuda.remap import _REMAP_COLUMNS, _REMAP_ROWS
from ragged.backends.cuda.rolling import _NEIGHBOURS
from ragged.backends.cuda.runtime import launch
from ragged.backends.cuda.segments import REDUCE, SCAN, SOFTMAX
from ragged.backends.cuda.selecting import _TOP, compress
from ragged.backends.cuda.sort import COUNT, SORT
from ragged.backends.cuda.strided import STRIDED

# The commonest variant of each kernel, and those that need the most registers.
VARIANTS = [
    (_REMAP_ROWS, ("int", 4, False, "OWN", "NONE", False, True, -1)),
    (_REMAP_ROWS, ("i64", 16, True, "PACKED", "ITEM_FILL", True, True, 0)),
    (_REMAP_ROWS, ("i64", 1, True, "GRID", "KEEP", True, False, 0)),
    (_REMAP_COLUMNS, ("i64", 8, False, "PACKED", "WORD_FILL", True, True)),
    (_REMAP_COLUMNS, ("i64", 16, True, "GRID", "KEEP", True, False)),
    (_INTERLEAVE, ("int", 4, 2)),
    (_INTERLEAVE, ("i64", 16, 4)),
    (STRIDED, (16,)),
    (RANGE, ()),
    (CONSTANT, ()),
    (COUNT, ()),
    (_SCATTER, (16,)),
    (_DOT, ("float",)),
    (REDUCE, ("VAR", "float", "float", 1, "PLAIN")),
    (REDUCE, ("SUM", "float", "float", 32, "BAGS")),
    (REDUCE, ("Paired<VAR>", "float", "float", 32, "PLAIN")),
    (REDUCE, ("Paired<SUM>", "float", "float", 32, "BAGS")),
    (_SEARCH, ("double",)),
    (PLAN, ("SLICES",)),
    (PACK, (16,)),
    (_NUMBER, ("i64",)),
    (_NEIGHBOURS, ("i64", 8, "int", "double", "MEAN")),
    (_NEIGHBOURS, ("int", 1, "Half", "float", "DIFFERS")),
    (_TOP, (8,)),
    (SORT, (4,)),
    (SORT, (8,)),
    (REDUCE, ("ARGMAX", "double", "double", 4, "BAGS")),
    (SCAN, ("SUM", "int", "u64", 1, "PLAIN")),
    (SCAN, ("DISCOUNTED", "double", "double", 32, "REVERSED")),
    (SOFTMAX, ("SOFTMAX", "float", "float", 1, "PLAIN")),
    (SOFTMAX, ("SUM", "double", "double", 32, "PRODUCTS")),
    (SOFTMAX, ("SOFTMAX", "double", "double", 1, "PLAIN")),
    *[
        (elementwise._MAP, elementwise._variant(f, "double")[0])
        for f in ("add", "power", "exp", "sin", "where")
    ],
    (elementwise._MAP, elementwise._variant("power", "i64")[0]),
    (elementwise._MAP, elementwise._variant("sin", "float")[0]),
    *[(elementwise._MAP, elementwise._variant(f, "int", True)[0]) for f in ("add", "where")],
    *[(elementwise._MAP, elementwise._variant(f, "float", True)[0]) for f in ("add", "where")],
]


def test_no_kernel_is_left_out():
    assert {kernel.file for kernel, _ in VARIANTS} == {
        path.name for path in launch._FOLDER.glob("*.cu")
    }


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90"])
@pytest.mark.parametrize(
    ("kernel", "values"), VARIANTS, ids=lambda x: getattr(x, "file", "variant")
)
def test_compiles_without_spills(tmp_path, architecture, kernel, values):
    (tmp_path / "k.cu").write_text(launch.source_of(kernel, values))
    command = ["nvcc", "--cubin", f"-arch={architecture}", "-Xptxas=-v", *launch.OPTIONS, "k.cu"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    assert set(re.findall(r"(\d+) bytes spill", done.stderr)) == {"0"}
    assert set(re.findall(r"(\d+) bytes stack frame", done.stderr)) == {"0"}


@pytest.mark.cuda
def test_rows_that_cross_groups_of_tiles(gpu):
    lengths = [5, 100, 0, 3, 300, 540_000, 2]  # a group of wide items is 262,144 of them
    x = np.random.default_rng(0).integers(-9, 9, (sum(lengths), 9)).astype("f4")
    offsets = np.cumsum([0, *lengths])
    a, rows = ragged.RaggedArray(x, offsets).to_device(), np.split(x, offsets[1:-1])
    assert a.sum(axis=1).tolist() == [row.sum(0).tolist() for row in rows]
    running = np.concatenate([row.cumsum(0) for row in rows])
    np.testing.assert_array_equal(a.cumsum(axis=1).to_host().data, running)


@pytest.mark.cuda
@pytest.mark.parametrize("few_tiles", [1, 1024])
@pytest.mark.parametrize("skip", [0, 3])
def test_flags_in_many_tiles(gpu, monkeypatch, few_tiles, skip):
    monkeypatch.setattr(flags, "_FEW_TILES", few_tiles)
    raw = np.random.default_rng(0).choice(np.uint8([0, 0, 0, 1, 2, 128, 255]), 30_001)
    x, mask = np.arange(len(raw) - skip, dtype="i4"), ragged.to_device(raw).view(bool)[skip:]
    wanted = np.flatnonzero(raw[skip:]).tolist()
    assert flags.nonzero(mask, None).tolist() == wanted
    offsets = np.array([0, 0, 5, 8192, 8193, 16384, len(x)])
    plan = flags.plan_flags(mask, ragged.to_device(offsets))
    assert plan.offsets.tolist() == np.searchsorted(wanted, offsets).tolist()
    assert compress(ragged.to_device(x), mask, len(wanted)).tolist() == wanted


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_angles_of_every_size(gpu, dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    sizes = np.ldexp(rng.uniform(-1, 1, 4000), rng.integers(limits.minexp - 9, limits.maxexp, 4000))
    nearest = 6381956970095103 * 2.0**797 * (dtype == "f8")  # of all float64, to a quarter turn
    odd = [0, -0.0, np.inf, -np.inf, np.nan, limits.max, nearest]
    x = np.concatenate([sizes, rng.normal(0, 3, 999), np.arange(-99, 99) * np.pi / 2, odd])
    x = x.astype(dtype)
    for function in (np.sin, np.cos, np.tan):
        with np.errstate(invalid="ignore"):
            got, wanted = function(gpu(x)).to_host(), function(x.astype("f8")).astype(dtype)
        np.testing.assert_allclose(got, wanted, 8 * limits.eps)  # the host's own error at `nearest`
        assert np.signbit(got[wanted == 0]).tolist() == np.signbit(wanted[wanted == 0]).tolist()


@pytest.mark.cuda
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8"])
def test_bytes_sixteen_at_a_time(gpu, dtype):
    x, y = np.random.default_rng(0).integers(0, 256, (2, 5003), "u1")
    x, y = (x % 2 == 0, y % 2 == 0) if dtype == "bool" else (x.view(dtype), (y // 4).view(dtype))
    binary = [np.add, np.multiply, np.maximum, np.less, np.bitwise_xor, np.logical_and]
    binary += [np.left_shift, np.right_shift, lambda a, b: np.where(a > b, a, b)]
    binary += [lambda a, b: ~a, lambda a, b: a < 200, lambda a, b: a.astype("i1")]
    for skip in (0, 1):  # the second is not aligned
        a, b = (ragged.to_device(z)[skip:] for z in (x, y))
        for function in binary:
            got, wanted = function(a, b).to_host(), function(x[skip:], y[skip:])
            np.testing.assert_array_equal(got, wanted, strict=True)


@pytest.mark.cuda
@pytest.mark.parametrize("size", [1, 7, 2048, 2049, 9000])  # a block's window has 2048 bins
def test_counts_inside_and_outside_the_shared_window(gpu, size):
    keys = np.random.default_rng(0).integers(0, size, 9001)
    keys[:2] = 0, size - 1
    for each in (keys, np.sort(keys), keys[:1], keys[:0]):
        got = primitives.bincount(ragged.to_device(each), None, size)
        assert got.tolist() == np.bincount(each, minlength=size).tolist()
