"""Reading Parquet with one schema for all its files."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from ..errors import import_extra
from .arrow import pyarrow


def _dataset(path: Any) -> Any:
    return import_extra("pyarrow.parquet", "arrow").ParquetDataset(path)


def column_names(columns: str | Sequence[str], schema: Any, path: Any) -> list[str]:
    names = [columns] if isinstance(columns, str) else list(dict.fromkeys(columns))
    for name in names:
        if name not in schema.names:
            raise ValueError(f"{path} has no column {name!r}. Its columns are {schema.names}.")
    return names


def _files(dataset: Any) -> list[Any]:
    """A file with no rows often has a type that its writer guessed, which should have no say."""
    files = dataset.fragments
    if len(files) == 1:
        return files
    return [file for file in files if file.metadata.num_rows or not _is_guessed(file)] or files


def _is_guessed(file: Any) -> bool:
    return all(kind in ("double", "null") for kind in map(str, file.physical_schema.types))


def common_schema(paths: Iterable[Any], columns: str | Sequence[str]) -> Any:
    """The types that hold these columns of every file. pyarrow would take the first file's."""
    pa = pyarrow()
    common = pa.schema([])
    for path in paths:
        dataset = _dataset(path)
        files = _files(dataset)
        stored = {name for file in dataset.fragments for name in file.physical_schema.names}
        partitions = pa.schema([field for field in dataset.schema if field.name not in stored])
        wanted = [columns] if isinstance(columns, str) else columns
        for schema in (partitions, *(file.physical_schema for file in files)):
            fields = pa.schema([field for field in schema if field.name in wanted])
            try:
                common = pa.unify_schemas([common, fields], promote_options="permissive")
            except pa.ArrowException as error:
                raise TypeError(
                    f"The files of {path} disagree with each other or with earlier ones ({error}). "
                    "Read them one at a time."
                ) from None
        column_names(columns, pa.schema([*common, *dataset.schema]), path)
    return common


def read_table(path: Any, columns: str | Sequence[str], schema: Any = None) -> Any:
    pa, dataset = pyarrow(), _dataset(path)
    schema = common_schema([path], columns) if schema is None else schema
    files, datasets = _files(dataset), import_extra("pyarrow.dataset", "arrow")
    whole = datasets.FileSystemDataset(files, schema, files[0].format, dataset.filesystem)
    try:
        return whole.to_table(column_names(columns, schema, path))
    except pa.ArrowInvalid as error:
        if len(files) == 1 and files[0].physical_schema.equals(schema):
            raise
        raise ValueError(
            f"{path} could not be read with one type for all its files ({error}). Read them one "
            "at a time."
        ) from None
