"""Inputs and comparisons that many tests share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

import ragged

ROOT = Path(__file__).parent.parent
EXAMPLE = [[2, 7], [], [5, 1, 8]]
NESTED = [[[1, 2], [3]], [], [[4], [], [5, 6, 7]], [[]]]
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)

# Empty rows first, last and everywhere; and rows on either side of tile and block boundaries.
SHAPES = {
    "no rows": [],
    "only empty rows": [0, 0, 0],
    "small": [0, 3, 1, 0, 0, 9, 2, 0],
    "tiny rows": np.random.default_rng(0).poisson(2, 3000).tolist(),
    "tile edges": [8152, 1, 0, 8160, 31, 33, 4092, 4096, 1023, 1025, 0],
    "empty stretch": [5, *[0] * 2500, 7, *[0] * 1100],
    "giant": [3, 0, 40_000, 2],
}

lengths_strategy = st.lists(
    st.one_of(st.just(0), st.integers(0, 5), st.integers(0, 70)), max_size=12
)


def nested_lists(depth):
    strategy = st.integers(-99, 99)
    for _ in range(depth + 1):
        strategy = st.lists(strategy, max_size=4)
    return strategy


def random_bytes(count, dtype, item=(), seed=0):
    """Items of arbitrary bits, for operations that only move them."""
    dtype = np.dtype(dtype)
    raw = np.random.default_rng(seed).integers(1, 256, (count, *item, dtype.itemsize), np.uint8)
    return raw.view(dtype).reshape((count, *item))


def split(data, lengths):
    stops = np.cumsum(lengths, dtype=np.int64)
    return [data[stop - length : stop] for length, stop in zip(lengths, stops, strict=True)]


def assert_same(got, wanted):
    """Equal in dtype, shape and bytes."""
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    assert got.tobytes() == wanted.tobytes()


def assert_rows(got, rows, like):
    """A one-level host array holds exactly these rows, with the dtype and item shape of `like`."""
    assert got.lod.lengths().tolist() == [len(row) for row in rows]
    assert (got.dtype, got.data.shape[1:]) == (like.dtype, like.shape[1:])
    assert got.data.tobytes() == b"".join(np.asarray(row, like.dtype).tobytes() for row in rows)


def at_axis(function, rows, axis):
    """Apply `function` to each list on a ragged axis."""
    return [function(row) if axis == 1 else at_axis(function, row, axis - 1) for row in rows]


def run_python(code, cwd=None, **environment):
    """Run a fresh interpreter, which must exit cleanly and warn of nothing. Returns its output."""
    paths = [str(Path(ragged.__file__).parent.parent), os.environ.get("PYTHONPATH", "")]
    settings = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), **environment}
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", textwrap.dedent(code)]
    done = subprocess.run(
        command, env=settings, cwd=cwd, capture_output=True, text=True, timeout=300
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


ARITHMETIC = [*["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2"], BFLOAT16, "f4", "f8"]


def is_float(dtype):
    return np.dtype(dtype).kind in "fV"


def random_values(count, dtype, item=(), seed=0):
    """Integers over their whole range; floats near 1, so that long products stay finite."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(seed)
    if is_float(dtype):
        return (
            rng.choice([-1, 1, 1], (count, *item)) * np.exp(rng.normal(0, 0.1, (count, *item)))
        ).astype(dtype)
    return (
        rng.random((count, *item)) < 0.7
        if dtype.kind == "b"
        else random_bytes(count, dtype, item, seed)
    )


def assert_close(got, wanted, scale=0.0):
    """Equal in dtype and shape; floats within the documented tolerance, relative to `scale` too."""
    got, wanted = np.asarray(got), np.asarray(wanted)
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    if not is_float(got.dtype):
        np.testing.assert_array_equal(got, wanted)
        return
    tolerance = {2: 1e-2 if got.dtype == BFLOAT16 else 2e-3, 4: 1e-5, 8: 1e-12}[got.itemsize]
    np.testing.assert_allclose(
        got.astype(float), wanted.astype(float), tolerance, tolerance * scale
    )
