"""Implements `ragged.save` and `ragged.load`. docs/storage.md defines the file format.

A file is an Arrow IPC file with one record batch. Its *header* is JSON in the schema's metadata,
and has an *entry* for each column, with the column's dtype, shape and checksums.
"""

from __future__ import annotations

import json
import mmap
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..basics.dtypes import INT64, DType
from ..basics.layouts import item_bytes
from ..core.nested import Nested
from ..ops.inputs import as_data, require_fixed_size
from ..ops.make_levels import from_offset_lists
from ..primitives import CPU, to_host
from . import dtype_json, fields
from .arrow import nest, over_bytes, pyarrow

VERSION = 1
SINGLE_COLUMN = "data"
_KEY = b"ragged"


def _stored_type(dtype: DType) -> Any:
    """Return the Arrow type in which `dtype` is stored.

    The array's bytes are always stored unchanged, so that a file can be memory-mapped.
    """
    pa = pyarrow()
    if dtype.kind in "iuf" and dtype.itemsize <= 8 and dtype.type.__module__ == "numpy":
        return pa.from_numpy_dtype(dtype.newbyteorder("="))
    return {"b": pa.uint8(), "m": pa.int64(), "M": pa.int64()}.get(
        dtype.kind, pa.binary(dtype.itemsize)
    )


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(array.reshape(-1).view(np.uint8).data) if array.nbytes else 0


def unfinished(path: Path) -> str:
    """Return the prefix of the names of the temporary files that are used to write `path`."""
    # File systems limit the length of a name in bytes, not in characters.
    return f".{os.fsencode(path.name)[:100].decode(errors='ignore')}.saving-"


def local_path(path: Any) -> Path:
    if "://" in os.fsdecode(path):
        raise ValueError(
            f"{path} is a URL. Write to a local or mounted path, and upload from there."
        )
    return Path(os.fsdecode(path))


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file to write, which atomically replaces `path` once it is on disk."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise (IsADirectoryError if path.is_dir() else ValueError)(
            f"{path} is not a regular file, and saving would replace it. Choose another name."
        )
    temporary = path.with_name(unfinished(path) + os.urandom(6).hex())
    try:
        with open(temporary, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def save(path: Any, columns: dict[str, Nested], single: bool) -> None:
    """Write `columns`. `single` records that the user saved one array instead of a dict."""
    pa = pyarrow()
    fields.require_one_length(columns.items())
    arrays, entries = {}, {}
    for name, column in columns.items():
        data, levels = to_host(column.data), column.levels
        # Polars cannot read lists of size 0, so an item with no bytes is stored as one zero.
        stored = data if item_bytes(data) else np.zeros(len(data), np.uint8)
        arrays[name] = nest(over_bytes(_stored_type(stored.dtype), stored), stored.shape, levels)
        entries[name] = {
            "dtype": dtype_json.encode(data.dtype),
            "shape": list(data.shape),
            "offsets_crc32": [_checksum(level.on_host()) for level in levels],
            "data_crc32": _checksum(data),
        }
    contents = json.dumps({"single": single, "columns": entries})
    header = {
        "version": VERSION,
        "contents": contents,
        "contents_crc32": zlib.crc32(contents.encode()),
    }
    write_batch(path, pa.record_batch(arrays, metadata={_KEY: json.dumps(header)}))


def write_batch(path: Any, batch: Any) -> None:
    pa = pyarrow()
    options = pa.ipc.IpcWriteOptions(allow_64bit=True)
    with (
        replacing(local_path(path)) as file,
        pa.ipc.new_file(file, batch.schema, options=options) as writer,
    ):
        writer.write_batch(batch)


class _UnsupportedFile(ValueError):
    """The file is not damaged, but was written by another program or by a newer release."""


class Saved:
    """An opened file: memory-mapped if `mapped`, and otherwise read into memory.

    The constructor checks the header, and `columns` checks the columns.
    """

    def __init__(self, path: Any, mapped: bool) -> None:
        pa = pyarrow()
        with open(path, "rb") as file:
            empty = not os.fstat(file.fileno()).st_size  # an empty file cannot be mapped
            raw: Any = (
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                if mapped and not empty
                else np.fromfile(file, np.uint8)
            )
        if isinstance(raw, mmap.mmap) and hasattr(mmap, "MADV_RANDOM"):
            # Turn off read-ahead, which would load megabytes of other rows for each row read.
            raw.madvise(mmap.MADV_RANDOM)
        if bytes(raw[:4]) == b"PAR1":
            raise ValueError(f"{path} is a Parquet file. Use ragged.read_parquet.")
        self._path, self._raw = path, raw
        with reporting_damage(path):
            reader = pa.ipc.open_file(pa.py_buffer(raw))
            contents = _parse_header(reader.schema.metadata or {})
            self.single: bool = contents["single"]
            self.entries: dict[str, Any] = contents["columns"]
            self.batch = reader.get_batch(0)
            self.batch.validate()
            if reader.num_record_batches != 1 or self.batch.schema.names != list(self.entries):
                raise ValueError("its columns are not the ones listed")

    @property
    def checksum(self) -> int:
        """The header's checksum, which covers the checksums of all the columns too."""
        return json.loads(self.batch.schema.metadata[_KEY])["contents_crc32"]

    def columns(self, names: Iterable[str] | None = None) -> dict[str, Nested]:
        """Check and return the columns with these `names`, or all columns."""
        with reporting_damage(self._path):
            return {
                name: _column(self.batch[name], self.entries[name], self._raw)
                for name in (self.entries if names is None else names)
            }


@contextmanager
def reporting_damage(path: Any) -> Iterator[None]:
    """Turn any error from parsing the file into a ValueError that names `path`."""
    pa = pyarrow()
    try:
        yield
    except _UnsupportedFile as error:
        raise ValueError(f"{path} {error}") from None
    except (
        pa.ArrowException,
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        raise ValueError(
            f"{path} is damaged, or was not written by ragged.save ({error}). Use a backup."
        ) from error


def _parse_header(metadata: dict[bytes, bytes]) -> Any:
    """Check the header's version and checksum, and return its contents."""
    if _KEY not in metadata:
        raise _UnsupportedFile(
            "was not written by ragged.save. Give from_arrow a column of "
            "pyarrow.ipc.open_file(path).read_all()."
        )
    header = json.loads(metadata[_KEY])
    if header["version"] > VERSION:
        raise _UnsupportedFile(
            f"has format version {header['version']}, and this release reads up to {VERSION}. "
            "Upgrade ragged-lod."
        )
    if header["version"] < 1 or zlib.crc32(header["contents"].encode()) != header["contents_crc32"]:
        raise ValueError("its header fails its checksum")
    return json.loads(header["contents"])


def _view(array: Any, dtype: DType, count: int) -> np.ndarray:
    """Return the first `count` values or offsets in an Arrow array's buffer, without a copy."""
    if not count * dtype.itemsize:
        return np.empty(count, dtype)
    return np.frombuffer(array.buffers()[1], dtype, count)


def _column(array: Any, entry: Any, raw: Any) -> Nested:
    """Check a stored column against its header `entry`, and return it without copying the data.

    `raw` is the whole file. If it is memory-mapped, the data's checksum is not verified, because
    that would read every page.
    """
    dtype, shape, lod = dtype_json.decode(entry["dtype"]), entry["shape"], []
    require_fixed_size(dtype)
    for checksum in entry["offsets_crc32"]:
        lod.append(_view(array, INT64, len(array) + 1) if len(array) else np.zeros(1, INT64))
        _read_ahead(raw, lod[-1])
        if _checksum(lod[-1]) != checksum:
            raise ValueError("its offsets fail their checksum")
        array = array.values
    if dtype.itemsize * prod(shape[1:]):
        for _ in shape[1:]:
            array = array.values
        if array.type != _stored_type(dtype) or len(array) != prod(shape):
            raise ValueError("its items are not the ones listed")
    data = _view(array, dtype, prod(shape)).reshape(shape)
    if not isinstance(raw, mmap.mmap) and _checksum(data) != entry["data_crc32"]:
        raise ValueError("its data fails its checksum")
    return Nested(as_data(data), from_offset_lists(lod, len(data), CPU) if lod else ())


def _read_ahead(raw: Any, part: np.ndarray) -> None:
    """If the file `raw` is memory-mapped, prefetch `part` instead of faulting in each page."""
    if (
        isinstance(raw, mmap.mmap)
        and hasattr(mmap, "MADV_WILLNEED")
        and part.nbytes > mmap.PAGESIZE
    ):
        start = part.ctypes.data - np.frombuffer(raw, np.uint8).ctypes.data
        for at in range(start - start % mmap.PAGESIZE, start + part.nbytes, 1 << 17):
            raw.madvise(mmap.MADV_WILLNEED, at, 1 << 17)  # the OS limits the size of a request
