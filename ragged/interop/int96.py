"""Detects Parquet INT96 timestamps, which Spark and Hive write, that overflow in nanoseconds.

pyarrow reads INT96 as int64 nanoseconds, and silently wraps a time outside the years 1677 to 2262.
INT96 columns have no minimum and maximum in the file's metadata. So the check reads them again in
milliseconds, which never wrap, and compares the two readings.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from . import arrow, fields
from .arrow import pyarrow

_MILLION = 10**6
_WRAP = 2**64 // _MILLION  # in milliseconds, about 584 years


def _has_negative_clock_times(file: Any) -> bool:
    """Whether `file` was written by a pyarrow older than version 23.

    Those versions stored a time before 1970 with a negative time of day. Such a time reads
    correctly in nanoseconds, but `_WRAP` too late in milliseconds.
    """
    writer = re.match(r"parquet-cpp\S* version (\d+)", file.metadata.created_by or "")
    return writer is not None and int(writer[1]) < 23


def _times(array: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the dotted name and the non-null values, as integers, of each time field in `array`."""
    pa = pyarrow()
    if pa.types.is_timestamp(array.type):
        yield name, array.drop_null().cast(pa.int64()).to_numpy()
    elif pa.types.is_struct(array.type):
        for member, child in zip(array.type, array.flatten(), strict=True):
            yield from _times(child, fields.dotted(name, member.name))
    elif arrow.leaf_of(array.type) != array.type:
        yield from _times(arrow.as_lists(array).flatten(), name)


def require_in_range(
    file: Any, reader: Callable[..., Any], stored: Sequence[str], names: Sequence[str]
) -> None:
    """Raise if a field in `names` holds an INT96 time that overflows in nanoseconds.

    `names` are dotted names, and `stored` are the file's columns that hold them. `file` is
    pyarrow's fragment, and `reader` opens it as a ``ParquetFile`` with given options.
    """
    columns, wanted = set(stored), set(names)
    paths = [
        leaf.path
        for leaf in file.metadata.schema
        if leaf.physical_type == "INT96" and columns.intersection(fields.enclosing(leaf.path))
    ]
    if not paths:
        return

    def read(unit: str) -> Iterator[tuple[str, np.ndarray]]:
        for batch in reader(coerce_int96_timestamp_unit=unit).iter_batches(columns=paths):
            for name, column in zip(batch.schema.names, batch.columns, strict=True):
                yield from _times(column, name)

    for (name, fine), (_, coarse) in zip(read("ns"), read("ms"), strict=True):
        error = coarse - fine // _MILLION
        wrapped = error != 0
        if _has_negative_clock_times(file):
            wrapped &= (fine >= 0) | (abs(error - _WRAP) > 1)
        if wrapped.any() and wanted.intersection(fields.enclosing(name)):
            raise ValueError(
                f"{fields.label(name)} of {file.path} has the INT96 time "
                f"{coarse[wrapped][0].astype('M8[ms]')}, which nanoseconds cannot hold. Select "
                "the other columns, or give from_arrow the table from "
                "pyarrow.parquet.read_table(path, coerce_int96_timestamp_unit='us')."
            )
