"""Finds the Parquet files that a path names, and the partition keys in their folders' names.

A *partition key* is a column whose value comes from a Hive-style folder name, such as
``year=2024``, instead of from the file.
"""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable
from fnmatch import fnmatch
from itertools import dropwhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ..errors import import_extra
from .arrow import pyarrow

_NULL_KEY = "__HIVE_DEFAULT_PARTITION__"


def _is_local(path: Any) -> bool:
    return isinstance(path, (str, os.PathLike)) and "://" not in str(path)


def _expand_glob(pattern: str) -> list[str]:
    """Return the sorted matches, without marker files such as ``_SUCCESS`` or ``_temporary``.

    As when pyarrow lists a folder, a name that starts with an underscore is skipped with all that
    is below it, unless the pattern spells out the underscore or the name is a partition key. `glob`
    itself treats a leading dot in this way.
    """
    expanded = os.path.expanduser(pattern)
    parts = Path(expanded).parts
    variable = list(dropwhile(lambda part: not glob.has_magic(part), parts))
    spelled = [part for part in variable if part.startswith("_")]

    def skipped(name: str) -> bool:
        asked_for = "=" in name or any(fnmatch(name, part) for part in spelled)
        return name.startswith("_") and not asked_for

    found = [
        path
        for path in glob.glob(expanded, recursive=True)
        if not any(map(skipped, Path(path).parts[len(parts) - len(variable) :]))
    ]
    if not found:
        raise FileNotFoundError(f"No file matches {pattern}.")
    return sorted(found)


def source(path: Any) -> Any:
    """Turn a user's path, glob or list into what pyarrow takes: one path or a list of files.

    URLs and open files are returned unchanged.
    """
    if isinstance(path, (list, tuple)):
        files = []
        for each in map(source, path):
            if _is_local(each) and os.path.isdir(each):
                reader = import_extra("pyarrow.parquet", "arrow")
                each = reader.ParquetDataset(each, partitioning=None).files
            files += each if isinstance(each, list) else [each]
        return files
    if not _is_local(path):
        return path
    whole = str(Path(os.path.expanduser(path)).absolute())
    if os.path.exists(whole) or not glob.has_magic(os.fspath(path)):
        return whole
    return list(dict.fromkeys(source(_expand_glob(os.fspath(path)))))  # ** finds files twice


def keys_of(path: str) -> dict[str, str | None]:
    """Return the text of each partition key in a file's path.

    If a key appears in several folders' names, the innermost folder gives its value.
    """
    folders = path.replace(os.sep, "/").split("/")[:-1]
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder)
    return {name: None if text == _NULL_KEY else text for name, text in pairs}


def key_types(paths: Iterable[str]) -> dict[str, Any]:
    """Return the Arrow type of each partition key in the paths of some files."""
    texts: dict[str, set[str | None]] = {}
    for path in paths:
        for name, text in keys_of(path).items():
            texts.setdefault(name, set()).add(text)
    return {name: _key_type(found) for name, found in texts.items()}


def _key_type(texts: set[str | None]) -> Any:
    """Return int32 if the texts parse as distinct integers (007 and 07 do not), or else string."""
    pa = pyarrow()
    try:
        numbers = pa.array(list(texts), pa.string()).cast(pa.int32())
    except pa.ArrowInvalid:
        return pa.string()
    return pa.int32() if len(numbers.unique()) == len(texts) else pa.string()
