"""Reads a set of Parquet files with one common schema, and writes Parquet files.

A *partition key* is a column whose value comes from a Hive-style folder name, such as
``year=2024``, instead of from the file.
"""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from ..errors import import_extra
from . import fields, structs
from .arrow import pyarrow
from .storage import local_path, replacing

Columns: TypeAlias = str | Sequence[str] | None


def _pyarrow_module(name: str) -> Any:
    return import_extra(f"pyarrow.{name}", "arrow")


def _is_local(path: Any) -> bool:
    return isinstance(path, (str, os.PathLike)) and "://" not in str(path)


def _expand_glob(pattern: str) -> list[str]:
    """Return the sorted matches, except names like ``_SUCCESS``, which pyarrow also skips."""
    found = glob.glob(os.path.expanduser(pattern), recursive=True)
    if not (found := [path for path in found if not os.path.basename(path).startswith("_")]):
        raise FileNotFoundError(f"No file matches {pattern}.")
    return sorted(found)


def _source(path: Any) -> Any:
    """Turn a user's path, glob or list into what pyarrow takes: one path or a list of files.

    URLs and open files are returned unchanged.
    """
    if isinstance(path, (list, tuple)):
        files = []
        for each in map(_source, path):
            if _is_local(each) and os.path.isdir(each):
                each = _pyarrow_module("parquet").ParquetDataset(each, partitioning=None).files
            files += each if isinstance(each, list) else [each]
        return files
    if not _is_local(path):
        return path
    whole = str(Path(os.path.expanduser(path)).absolute())
    if os.path.exists(whole) or not glob.has_magic(os.fspath(path)):
        return whole
    return list(dict.fromkeys(_source(_expand_glob(os.fspath(path)))))  # ** finds files twice


def _has_placeholder_types(file: Any) -> bool:
    """Whether `file` has no rows, and only the types that writers choose for empty columns.

    Such a file is ignored when the common schema is chosen.
    """
    kinds = map(str, file.physical_schema.types)
    return all(kind in ("double", "null") for kind in kinds) and not file.metadata.num_rows


class Files:
    """The Parquet files at a path.

    `files` holds pyarrow's fragments for them, `stored` the schema fields of every file, and `keys`
    the schema of the partition keys.
    """

    def __init__(self, path: Any) -> None:
        source = _source(path)
        # pyarrow's own partitioning refuses a partition key that is also stored in the files, which
        # is how Polars writes them. So `_add_keys` finds the keys instead.
        dataset = source != [] and _pyarrow_module("parquet").ParquetDataset(
            source, partitioning=None
        )
        if not dataset or not (found := dataset.fragments):
            raise FileNotFoundError(f"There are no Parquet files in {path}.")
        # pyarrow crashes if it is asked for the filesystem of an open file.
        named = isinstance(source, (str, list))
        self.path, self.filesystem = path, dataset.filesystem if named else None
        self.stored = [field for file in found for field in file.physical_schema]
        self.files = [file for file in found if not _has_placeholder_types(file)] or found
        self.keys = pyarrow().schema([])
        base = source.split("://")[-1] if isinstance(source, str) else ""
        if named and any("=" in file.path.removeprefix(base) for file in found):
            self._add_keys(base)

    def _add_keys(self, base: str) -> None:
        """Find the partition keys in the folder names below `base`, and add them to the files."""
        datasets, form = _pyarrow_module("dataset"), self.files[0].format
        options = datasets.FileSystemFactoryOptions(base, datasets.HivePartitioning.discover())
        paths = [file.path for file in self.files]
        factory = datasets.FileSystemDatasetFactory(self.filesystem, paths, form, options)
        stored = {field.name for field in self.stored}
        keys = [key for key in factory.inspect_schemas()[-1] if key.name not in stored]
        self.keys = pyarrow().schema(keys)
        hive = datasets.HivePartitioning(self.keys)
        self.files = [
            form.make_fragment(path, self.filesystem, hive.parse(path.removeprefix(base)))
            for path in paths
        ]

    def require_known_fills(self, fill: Any) -> None:
        names = structs.field_names([*self.stored, *self.keys])
        fields.require_known_fills(fill, list(dict.fromkeys(names)))

    def schema(self, columns: Columns, earlier: Iterable[Any] = ()) -> Any:
        """Return a schema whose types can hold the values of `columns` in every file.

        By default pyarrow would use the first file's types. `earlier` is the schema of files at
        other paths, whose values the result must hold too.
        """
        pa = pyarrow()
        common, wanted = pa.schema(earlier), None
        if columns is not None:
            known = list(dict.fromkeys([*self.stored, *self.keys, *common]))
            names = [columns] if isinstance(columns, str) else columns
            wanted = {self._column_of(name, known) for name in names}
        for schema in (*(file.physical_schema for file in self.files), self.keys):
            chosen = pa.schema([each for each in schema if wanted is None or each.name in wanted])
            try:
                common = pa.unify_schemas([common, chosen], promote_options="permissive")
            except pa.ArrowException as error:
                raise TypeError(
                    f"The files of {self.path} disagree with each other or with earlier ones "
                    f"({error}). Read them one at a time."
                ) from None
        absent = {each.name: each for each in self.stored if each.name in (wanted or ())}
        return pa.schema([*common, *(x for name, x in absent.items() if name not in common.names)])

    def _column_of(self, name: str, known: list[Any]) -> str:
        """Return the top-level column that holds `name`, which may be a dotted field name."""
        if (route := structs.route(name, known)) is None:
            names = list(dict.fromkeys(structs.field_names(known)))
            raise ValueError(f"{self.path} has no column {name!r}. Its columns are {names}.")
        return route[0]

    def _no_common_type_error(self, error: Exception) -> ValueError:
        return ValueError(
            f"{self.path} could not be read with one type for all its files ({error}). Read them "
            "one at a time."
        )

    def table(self, schema: Any) -> Any:
        first = self.files[0]
        whole = _pyarrow_module("dataset").FileSystemDataset(
            self.files, schema, first.format, self.filesystem
        )
        try:
            return whole.to_table()
        except pyarrow().ArrowInvalid as error:
            if len(self.files) == 1 and set(schema) <= set(first.physical_schema):
                raise
            raise self._no_common_type_error(error) from None

    def _file_batches(self, file: Any, schema: Any, size: int) -> Iterator[Any]:
        """Yield one file as tables of at most `size` rows, cast to `schema`.

        A column that the file does not store is filled with its partition key, or with nulls.
        """
        pa = pyarrow()
        keys = _pyarrow_module("dataset").get_partition_keys(file.partition_expression)
        source = self.path if self.filesystem is None else file.open()
        # By default pyarrow reads whole column chunks ahead, and keeps them.
        reader = _pyarrow_module("parquet").ParquetFile(
            source, pre_buffer=False, buffer_size=1 << 20
        )
        stored = [name for name in schema.names if name in file.physical_schema.names]
        for batch in reader.iter_batches(size, columns=stored):
            columns = [
                batch[each.name]
                if each.name in stored
                else pa.repeat(pa.scalar(keys.get(each.name), each.type), len(batch))
                for each in schema
            ]
            try:
                yield pa.Table.from_arrays(columns, schema=schema)
            except pa.ArrowInvalid as error:
                raise self._no_common_type_error(error) from None

    def batches(self, schema: Any, size: int) -> Iterator[Any]:
        """Yield tables of `size` rows, which may span files. Only the last may be shorter."""
        held = None
        for file in self.files:
            for piece in self._file_batches(file, schema, size):
                held = pyarrow().concat_tables([held, piece]) if held else piece
                if len(held) >= size:
                    yield held.slice(0, size)
                    held = held.slice(size)
        if held:
            yield held


def common_schema(paths: Iterable[Any], columns: Columns) -> Any:
    common = pyarrow().schema([])
    for path in paths:
        common = Files(path).schema(columns, common)
    return common


def write(path: Any, columns: dict[str, fields.Fields]) -> None:
    table = structs.to_table(columns)
    with replacing(local_path(path)) as file:
        _pyarrow_module("parquet").write_table(table, file)
