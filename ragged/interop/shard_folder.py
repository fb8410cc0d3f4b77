"""Reads and writes a folder of shards: the numbered files that together hold one dataset.

Each shard is a file in the format of `ragged.save`. A *run* is one call that writes all of a
folder's shards. Shard 0 lists the checksums of every shard in its run, so a folder that is
incomplete or mixes runs is refused. docs/storage.md has the details.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..basics.dtypes import DType
from ..core.nested import Nested
from ..ops.checked_cast import common_dtype
from . import dtype_json
from .folder_lock import locked
from .storage import Saved, reporting_damage, write_batch

_SHARD = re.compile(r"packed-\d{5,}\.arrow")
_STAGING = ".unfinished-shards-"
_REPLACED = ".replaced-shards-"
_KEY = b"ragged.shards"


def shard_path(folder: Path, number: int) -> Path:
    return folder / f"packed-{number:05}.arrow"


def _shard_names(folder: Path) -> list[str]:
    return sorted(filter(_SHARD.fullmatch, os.listdir(folder)))


def _row_shapes(saved: Saved) -> Any:
    """Return the shape of one row of each column, with None for a ragged axis.

    The result is a dict by column name, unless the shard holds a single array.
    """
    shapes = {
        name: (*[None] * len(entry["offsets_crc32"]), *entry["shape"][1:])
        for name, entry in saved.entries.items()
    }
    return next(iter(shapes.values())) if saved.single else shapes


def rewritten_error(folder: Path) -> ValueError:
    return ValueError(f"{folder} has been written again. Open it again.")


@dataclass(frozen=True)
class Shard:
    """One shard of an opened folder. It is small, so it can be sent to a Dask worker."""

    path: Path
    checksum: int  # of its header, when the folder was opened

    def columns(self, mapped: bool, names: Iterable[str] | None = None) -> dict[str, Nested]:
        """Return the columns with these `names`, or all. Raise if the shard has been rewritten.

        The data's checksums are verified too, unless the file is `mapped`.
        """
        try:
            saved = Saved(self.path, mapped)
        except FileNotFoundError as error:  # the new run has fewer shards
            raise rewritten_error(self.path.parent) from error
        if saved.checksum != self.checksum:
            raise rewritten_error(self.path.parent)
        return saved.columns(names)


class Contents:
    """The row counts, checksums and common dtypes of a folder's shards, read from their headers.

    Only two integers are kept for each shard. The constructor raises if the shards differ in their
    columns or axes.
    """

    def __init__(self, folder: Path, count: int) -> None:
        self.folder = folder
        self.rows: list[int] = []
        self.checksums: list[int] = []
        self.model = 0  # the number of the first shard with rows, which the others must match
        form = None
        dtypes: dict[str, dict[DType, bool]] = {}
        for number in range(count):
            saved = Saved(shard_path(folder, number), True)
            self.rows.append(saved.batch.num_rows)
            self.checksums.append(saved.checksum)
            if self.rows[-1] and form is None:
                self.model, form, dtypes = number, _row_shapes(saved), {}
            if self.rows[-1] and _row_shapes(saved) != form:
                raise ValueError(
                    f"Every shard must have the same columns and axes, but the rows of shard "
                    f"{self.model} have shape {form} and those of shard {number} "
                    f"{_row_shapes(saved)}."
                )
            if self.rows[-1] or not number:
                self.single = saved.single
                self.ragged = [name for name, x in saved.entries.items() if x["offsets_crc32"]]
                for name, entry in saved.entries.items():
                    found, dtype = dtypes.setdefault(name, {}), dtype_json.decode(entry["dtype"])
                    found[dtype] = found.get(dtype, False) or entry["shape"][0] > 0
        # The dtype of a shard with no items is ignored in dtype promotion, unless no shard has any.
        self.dtypes = {
            name: common_dtype([dtype for dtype, items in found.items() if items] or list(found))
            for name, found in dtypes.items()
        }

    @property
    def fingerprint(self) -> bytes:
        """A short hash of the contents of all the shards."""
        return hashlib.blake2b(json.dumps(self.checksums).encode(), digest_size=8).digest()

    def shard(self, number: int) -> Shard:
        return Shard(shard_path(self.folder, number), self.checksums[number])

    def require_columns(self, names: Iterable[str]) -> None:
        for name in names:
            if self.single:
                raise ValueError(
                    f"{self.folder} holds one array, so it has no column {name!r}. Pass None."
                )
            if name not in self.dtypes:
                raise ValueError(
                    f"{self.folder} has no column {name!r}. Its columns are {list(self.dtypes)}."
                )

    def verify(self) -> None:
        """Read every shard, one at a time, and raise if any checksum fails."""
        for number in range(len(self.rows)):
            self.shard(number).columns(mapped=False)


def read(folder: Path) -> Contents:
    """Return the contents of `folder`, after checking that it holds exactly one complete run."""
    names = _shard_names(folder)
    if not names:
        raise FileNotFoundError(f"{folder} has no shards. Write them with map_shards or save.")
    mixed = ValueError(
        f"{folder} does not hold the shards of one whole run: some are missing or from another. "
        "Write it again."
    )
    if set(names) != {shard_path(folder, number).name for number in range(len(names))}:
        raise mixed
    contents = Contents(folder, len(names))
    first = Saved(shard_path(folder, 0), True)
    with reporting_damage(shard_path(folder, 0)):
        # Folders written by the first release have no list of checksums.
        listed = json.loads(first.batch.schema.metadata.get(_KEY, b"null"))
    if listed not in (None, contents.checksums):
        raise mixed
    return contents


@dataclass
class Run:
    """The shards that are being saved in `staging`, and will replace those in `folder`."""

    folder: Path
    staging: Path
    count: int = 0

    def add_shard(self) -> Path:
        """Return the path at which to save the next shard."""
        self.count += 1
        return shard_path(self.staging, self.count - 1)

    def final_paths(self) -> list[Path]:
        return [shard_path(self.folder, number) for number in range(self.count)]


@contextmanager
def writing(folder: Path) -> Iterator[Run]:
    """Yield a `Run`, which names the files in which the caller must save one or more shards.

    If the block succeeds, the new shards replace those in `folder`. The folder is locked meanwhile.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        _remove(folder, _STAGING)  # left by killed runs
        # The name is new each time, because a killed run's Dask tasks may still be saving.
        run = Run(folder, _new_folder(folder, _STAGING))
        try:
            yield run
            _record_checksums(Contents(run.staging, run.count))
            _replace_shards(folder, run.staging, run.count)
        finally:
            _remove(folder, _STAGING)


def _new_folder(folder: Path, prefix: str) -> Path:
    path = folder / f"{prefix}{os.urandom(6).hex()}"
    path.mkdir()
    return path


def _remove(folder: Path, prefix: str) -> None:
    for path in folder.glob(f"{prefix}*"):
        shutil.rmtree(path, ignore_errors=True)


def _replace_shards(folder: Path, staging: Path, count: int) -> None:
    """Move the old shards aside and the new ones in. After an error or Ctrl-C, move them back."""
    aside = _new_folder(folder, _REPLACED)
    # Shard 0 leaves first and its replacement arrives last, so that a partial folder never opens.
    moves = [(folder / name, aside / name) for name in _shard_names(folder)]
    moves += [(shard_path(staging, i), shard_path(folder, i)) for i in reversed(range(count))]
    begun = []
    try:
        for origin, target in moves:
            begun.append((origin, target))
            origin.replace(target)
    except BaseException:
        for origin, target in reversed(begun):
            if not os.path.lexists(origin):  # the last move may not have happened
                target.replace(origin)
        aside.rmdir()
        raise
    _remove(folder, _REPLACED)


def _record_checksums(contents: Contents) -> None:
    """Add the checksums of all the shards to the metadata of shard 0.

    They are not kept in a separate file, so that `ragged.load` can read every file in the folder.
    """
    path = shard_path(contents.folder, 0)
    batch = Saved(path, False).batch
    metadata = {**batch.schema.metadata, _KEY: json.dumps(contents.checksums)}
    write_batch(path, batch.replace_schema_metadata(metadata))
