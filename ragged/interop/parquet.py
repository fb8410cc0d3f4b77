"""Reads a set of Parquet files with one common schema, and writes Parquet files.

`parquet_paths` finds the files, and explains partition keys.
"""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, TypeAlias

from ..errors import import_extra
from . import fields, int96, parquet_paths, structs
from .arrow import pyarrow
from .storage import local_path, replacing

Columns: TypeAlias = str | Sequence[str] | None


def _pyarrow_module(name: str) -> Any:
    return import_extra(f"pyarrow.{name}", "arrow")


def _names(columns: str | Sequence[str]) -> Sequence[str]:
    return [columns] if isinstance(columns, str) else columns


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

    If `path` is one of several that are read separately, `key_types` has the types of the partition
    keys of them all. Every folder in `path` then counts as a key, as it does for a list of paths.
    """

    def __init__(self, path: Any, key_types: dict[str, Any] | None = None) -> None:
        source = parquet_paths.source(path)
        # pyarrow's own partitioning refuses a partition key that is also stored in the files, which
        # is how Polars writes them. So `_add_keys` finds the keys instead.
        dataset = source != [] and _pyarrow_module("parquet").ParquetDataset(
            source, partitioning=None, page_checksum_verification=True
        )
        if not dataset or not (found := dataset.fragments):
            raise FileNotFoundError(f"There are no Parquet files in {path}.")
        # pyarrow crashes if it is asked for the filesystem of an open file.
        named = isinstance(source, (str, list))
        self.path, self.filesystem = path, dataset.filesystem if named else None
        self.stored = [field for file in found for field in file.physical_schema]
        self.files = [file for file in found if not _has_placeholder_types(file)] or found
        self.keys = pyarrow().schema([])
        if named:
            below = isinstance(source, str) and key_types is None
            self._add_keys(source.split("://")[-1] if below else "", key_types or {})

    def _add_keys(self, base: str, given: dict[str, Any]) -> None:
        """Find the partition keys in the folder names below `base`, and add them to the files."""
        pa, paths = pyarrow(), [file.path.removeprefix(base) for file in self.files]
        stored = {field.name for field in self.stored}
        types = {
            name: given.get(name, kind)
            for name, kind in parquet_paths.key_types(paths).items()
            if name not in stored
        }
        if not types:
            return
        self.keys, datasets = pa.schema(types), _pyarrow_module("dataset")

        def with_keys(file: Any, path: str) -> Any:
            facts = [
                datasets.field(name) == pa.scalar(text).cast(types[name])
                for name, text in parquet_paths.keys_of(path).items()
                if name in types and text is not None  # a key that is left out is read as null
            ]
            known = reduce(operator.and_, facts) if facts else None
            return file.format.make_fragment(file.path, self.filesystem, known)

        self.files = list(map(with_keys, self.files, paths))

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
            wanted = self._columns_of(_names(columns), known)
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
        for name in common.names:
            absent.pop(name, None)
        return pa.schema([*common, *absent.values()])

    def _columns_of(self, names: Sequence[str], known: list[Any]) -> set[str]:
        """Return the top-level columns that hold `names`, which may be dotted field names."""
        routes = structs.routes(known)
        for name in names:
            if name not in routes:
                found = list(dict.fromkeys(structs.field_names(known)))
                raise ValueError(f"{self.path} has no column {name!r}. Its columns are {found}.")
        return {routes[name][0] for name in names}

    def _no_common_type_error(self, error: Exception) -> ValueError:
        return ValueError(
            f"{self.path} could not be read with one type for all its files ({error}). Read them "
            "one at a time."
        )

    @contextmanager
    def _reporting_damage(self, files: list[Any], schema: Any) -> Iterator[None]:
        """Turn a failed page checksum in one of `files` into a ValueError that names the file."""
        try:
            yield
        except OSError as error:
            if "checksum" not in str(error):
                raise
            # pyarrow does not say which file failed, so each but the last is read by itself.
            for file in files[:-1]:
                with self._reporting_damage([file], schema):
                    file.to_table(schema)
            raise ValueError(
                f"{files[-1].path} is damaged ({error}). Use a backup, or write it again."
            ) from None

    def _reader(self, file: Any, **options: Any) -> Any:
        # By default pyarrow reads whole column chunks ahead, and keeps them.
        return _pyarrow_module("parquet").ParquetFile(
            self.path if self.filesystem is None else file.open(),
            pre_buffer=False,
            buffer_size=1 << 20,
            page_checksum_verification=True,
            **options,
        )

    def _require_times_in_range(self, file: Any, schema: Any, columns: Columns) -> None:
        names = schema.names if columns is None else _names(columns)
        int96.require_in_range(file, partial(self._reader, file), schema.names, names)

    def _table(self, schema: Any, columns: Columns) -> Any:
        """Read all the files as `schema`, which was chosen for `columns`."""
        first = self.files[0]
        whole = _pyarrow_module("dataset").FileSystemDataset(
            self.files, schema, first.format, self.filesystem
        )
        try:
            with self._reporting_damage(self.files, schema):
                for file in self.files:
                    self._require_times_in_range(file, schema, columns)
                return whole.to_table()
        except pyarrow().ArrowInvalid as error:
            if len(self.files) == 1 and set(schema) <= set(first.physical_schema):
                raise
            raise self._no_common_type_error(error) from None

    def read(self, columns: Columns, nulls: str, fill: Any, schema: Any = None) -> fields.Fields:
        """Read `columns` as arrays, with the types in `schema` if it is given."""
        self.require_known_fills(fill)
        table = self._table(self.schema(columns) if schema is None else schema, columns)
        return structs.from_table(table, columns, nulls, fill)

    def _file_batches(self, file: Any, schema: Any, size: int) -> Iterator[Any]:
        """Yield one file as tables of at most `size` rows, cast to `schema`.

        A column that the file does not store is filled with its partition key, or with nulls.
        """
        pa = pyarrow()
        keys = _pyarrow_module("dataset").get_partition_keys(file.partition_expression)
        stored = set(file.physical_schema.names)
        names = [name for name in schema.names if name in stored]
        for batch in self._reader(file).iter_batches(size, columns=names):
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

    def batches(self, schema: Any, columns: Columns, size: int) -> Iterator[Any]:
        """Yield tables of `size` rows, which may span files. Only the last may be shorter."""
        held = None
        for file in self.files:
            with self._reporting_damage([file], schema):
                self._require_times_in_range(file, schema, columns)
                for piece in self._file_batches(file, schema, size):
                    held = pyarrow().concat_tables([held, piece]) if held else piece
                    if len(held) >= size:
                        yield held.slice(0, size)
                        held = held.slice(size)
        if held:
            yield held


def common_key_types(paths: list[Any]) -> dict[str, Any]:
    return parquet_paths.key_types(map(str, parquet_paths.source(paths)))


def common_schema(paths: Iterable[Any], columns: Columns, key_types: dict[str, Any]) -> Any:
    common = pyarrow().schema([])
    for path in paths:
        common = Files(path, key_types).schema(columns, common)
    return common


def write(path: Any, columns: dict[str, fields.Fields]) -> None:
    table = structs.to_table(columns)
    with replacing(local_path(path)) as file:
        _pyarrow_module("parquet").write_table(table, file, write_page_checksum=True)
