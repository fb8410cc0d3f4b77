"""The primitives that compute. They take the arithmetic dtypes."""

from __future__ import annotations

from ..basics.dtypes import DType, is_float
from ..basics.layouts import Fold, Scan
from .place import Buffer, run, run_floats


def reduce(op: Fold, data: Buffer, offsets: Buffer, dtype: DType) -> Buffer:
    """One item of `dtype` for each row.

    For an empty row, sum, prod and logsumexp give their identity, and the rest any value. `dtype`
    is NumPy's result type for `op`; for sum it may also be float64 for integers, or float32 for
    the half types. logsumexp takes only floats.
    """
    runner = run_floats if is_float(dtype) else run
    return runner("reduce", data.device, data.size + len(offsets), op, data, offsets, dtype)


def scan(op: Scan, data: Buffer, offsets: Buffer, dtype: DType, discount: float) -> Buffer:
    """Running results in each row, in NumPy's `dtype` for a sum. Only floats are discounted."""
    runner, work = run_floats if is_float(dtype) else run, data.size + len(offsets)
    return runner("scan", data.device, work, op, data, offsets, dtype, discount)


def softmax(data: Buffer, offsets: Buffer, log: bool) -> Buffer:
    """Of each row of floats."""
    return run_floats("softmax", data.device, data.size + len(offsets), data, offsets, log)


def sort(data: Buffer, offsets: Buffer, longest: int, descending: bool, indices: bool) -> Buffer:
    """Each row of scalars in stable order with NaN last, or the `indices` that make it so."""
    work = len(data) + len(offsets)
    return run("sort", data.device, work, data, offsets, longest, descending, indices)


def bincount(keys: Buffer, weights: Buffer | None, size: int) -> Buffer:
    """How often each of ``0 .. size - 1`` is among the int64 `keys`, or its float64 weight."""
    return run("bincount", keys.device, 0, keys, weights, size)


def isin(data: Buffer, values: Buffer, invert: bool) -> Buffer:
    """Whether each element equals one of the 1-D `values`. Integers compare exactly."""
    return run("isin", data.device, 0, data, values, invert)


def all_equal(x: Buffer, y: Buffer, equal_nan: bool) -> bool:
    """Whether buffers of one shape hold equal elements. This one takes any dtype."""
    return run("all_equal", x.device, 0, x, y, equal_nan)
