"""Reading Parquet with one schema for all its files, and writing it."""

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


def _module(name: str) -> Any:
    return import_extra(f"pyarrow.{name}", "arrow")


def _is_local(path: Any) -> bool:
    return isinstance(path, (str, os.PathLike)) and "://" not in str(path)


def _matches(pattern: str) -> list[str]:
    """Names such as ``_SUCCESS`` are skipped, as pyarrow skips them in a folder."""
    found = glob.glob(os.path.expanduser(pattern), recursive=True)
    if not (found := [path for path in found if not os.path.basename(path).startswith("_")]):
        raise FileNotFoundError(f"No file matches {pattern}.")
    return sorted(found)


def _source(path: Any) -> Any:
    """What pyarrow takes: one file or folder, or a list of files."""
    if isinstance(path, (list, tuple)):
        files = []
        for each in map(_source, path):
            if _is_local(each) and os.path.isdir(each):
                each = _module("parquet").ParquetDataset(each, partitioning=None).files
            files += each if isinstance(each, list) else [each]
        return files
    if not _is_local(path):
        return path
    whole = str(Path(os.path.expanduser(path)).absolute())
    if os.path.exists(whole) or not glob.has_magic(os.fspath(path)):
        return whole
    return list(dict.fromkeys(_source(_matches(os.fspath(path)))))  # ** finds files twice


def _is_guessed(file: Any) -> bool:
    """A file with no rows often has a type that its writer guessed, which should have no say."""
    kinds = map(str, file.physical_schema.types)
    return all(kind in ("double", "null") for kind in kinds) and not file.metadata.num_rows


class Files:
    """The files at a path, and the columns that the names of Hive's folders add to them."""

    def __init__(self, path: Any) -> None:
        source = _source(path)
        # pyarrow's own partitioning refuses keys that the files hold too, as Polars writes them.
        dataset = source != [] and _module("parquet").ParquetDataset(source, partitioning=None)
        if not dataset or not (found := dataset.fragments):
            raise FileNotFoundError(f"There are no Parquet files in {path}.")
        named = isinstance(source, (str, list))  # pyarrow crashes if asked where an open file is
        self.path, self.filesystem = path, dataset.filesystem if named else None
        self.stored = [field for file in found for field in file.physical_schema]
        self.files = [file for file in found if not _is_guessed(file)] or found
        self.keys = pyarrow().schema([])
        base = source.split("://")[-1] if isinstance(source, str) else ""
        if named and any("=" in file.path.removeprefix(base) for file in found):
            self._add_keys(base)

    def _add_keys(self, base: str) -> None:
        datasets, form = _module("dataset"), self.files[0].format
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
        """The types that hold these columns of every file. pyarrow would take the first file's."""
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
        if (route := structs.route(name, known)) is None:
            names = list(dict.fromkeys(structs.field_names(known)))
            raise ValueError(f"{self.path} has no column {name!r}. Its columns are {names}.")
        return route[0]

    def _no_one_type(self, error: Exception) -> ValueError:
        return ValueError(
            f"{self.path} could not be read with one type for all its files ({error}). Read them "
            "one at a time."
        )

    def table(self, schema: Any) -> Any:
        first = self.files[0]
        whole = _module("dataset").FileSystemDataset(
            self.files, schema, first.format, self.filesystem
        )
        try:
            return whole.to_table()
        except pyarrow().ArrowInvalid as error:
            if len(self.files) == 1 and set(schema) <= set(first.physical_schema):
                raise
            raise self._no_one_type(error) from None

    def _pieces(self, file: Any, schema: Any, size: int) -> Iterator[Any]:
        pa = pyarrow()
        keys = _module("dataset").get_partition_keys(file.partition_expression)
        source = self.path if self.filesystem is None else file.open()
        # By default pyarrow reads whole column chunks ahead, and keeps them.
        reader = _module("parquet").ParquetFile(source, pre_buffer=False, buffer_size=1 << 20)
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
                raise self._no_one_type(error) from None

    def batches(self, schema: Any, size: int) -> Iterator[Any]:
        """Tables of `size` rows, but for the last, wherever the files end."""
        held = None
        for file in self.files:
            for piece in self._pieces(file, schema, size):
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
        _module("parquet").write_table(table, file)
