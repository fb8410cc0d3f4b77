"""A folder of shards from one run. docs/storage.md says how that is ensured."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..basics.dtypes import DType
from ..core.nested import Nested
from ..ops.checked_cast import common_dtype
from . import dtype_json
from .storage import Saved, reporting_damage, write_batch

_SHARD = re.compile(r"packed-\d{5,}\.arrow")
_STAGING = ".unfinished-shards-"
_KEY = b"ragged.shards"


def shard_path(folder: Path, number: int) -> Path:
    return folder / f"packed-{number:05}.arrow"


def _names(folder: Path) -> list[str]:
    return sorted(filter(_SHARD.fullmatch, os.listdir(folder)))


def _form(saved: Saved) -> Any:
    """Each column's shape, without its number of rows."""
    shapes = {
        name: (*[None] * len(entry["offsets_crc32"]), *entry["shape"][1:])
        for name, entry in saved.entries.items()
    }
    return next(iter(shapes.values())) if saved.single else shapes


class Contents:
    """What the headers of a folder's shards say. It keeps two integers for each."""

    def __init__(self, folder: Path, count: int) -> None:
        self.folder = folder
        self.rows: list[int] = []
        self.checksums: list[int] = []
        self.model = 0  # the first shard that has rows
        form = None
        dtypes: dict[str, dict[DType, bool]] = {}
        for number in range(count):
            saved = Saved(shard_path(folder, number), True)
            self.rows.append(saved.batch.num_rows)
            self.checksums.append(saved.checksum)
            if self.rows[-1] and form is None:
                self.model, form, dtypes = number, _form(saved), {}
            if self.rows[-1] and _form(saved) != form:
                raise ValueError(
                    f"Every shard must have the same columns and axes, but the rows of shard "
                    f"{self.model} have shape {form} and those of shard {number} {_form(saved)}."
                )
            if self.rows[-1] or not number:
                self.single = saved.single
                for name, entry in saved.entries.items():
                    found, dtype = dtypes.setdefault(name, {}), dtype_json.decode(entry["dtype"])
                    found[dtype] = found.get(dtype, False) or entry["shape"][0] > 0
        # A shard with no items has no say.
        self.dtypes = {
            name: common_dtype([dtype for dtype, items in found.items() if items] or list(found))
            for name, found in dtypes.items()
        }

    def columns(self, number: int) -> dict[str, Nested]:
        saved = Saved(shard_path(self.folder, number), True)
        if saved.checksum != self.checksums[number]:
            raise ValueError(f"{self.folder} has been written again. Open it again.")
        return saved.columns()


def read(folder: Path) -> Contents:
    names = _names(folder)
    if not names:
        raise FileNotFoundError(f"{folder} has no shards. Write them with map_shards.")
    mixed = ValueError(
        f"{folder} does not hold the shards of one whole run: some are missing or from another. "
        "Write it again."
    )
    if set(names) != {shard_path(folder, number).name for number in range(len(names))}:
        raise mixed
    contents = Contents(folder, len(names))
    first = Saved(shard_path(folder, 0), True)
    with reporting_damage(shard_path(folder, 0)):
        # The first release listed nothing.
        listed = json.loads(first.batch.schema.metadata.get(_KEY, b"null"))
    if listed not in (None, contents.checksums):
        raise mixed
    return contents


@contextmanager
def writing(folder: Path, count: int) -> Iterator[Path]:
    """A folder to save `count` shards in. They replace those of `folder` once all are written."""
    staging = folder / f"{_STAGING}{os.urandom(6).hex()}"
    staging.mkdir(parents=True)
    try:
        yield staging
        if count:
            _list_in_first(Contents(staging, count))
        # The first shard goes first and comes last, and no folder opens without it.
        for name in _names(folder):
            (folder / name).unlink()
        for number in reversed(range(count)):
            shard_path(staging, number).replace(shard_path(folder, number))
    finally:
        for unfinished in folder.glob(f"{_STAGING}*"):  # those of killed runs too
            shutil.rmtree(unfinished, ignore_errors=True)


def _list_in_first(contents: Contents) -> None:
    """In a shard, and not beside them, so that every file in the folder can be loaded."""
    path = shard_path(contents.folder, 0)
    batch = Saved(path, False).batch
    metadata = {**batch.schema.metadata, _KEY: json.dumps(contents.checksums)}
    write_batch(path, batch.replace_schema_metadata(metadata))
