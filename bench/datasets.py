"""The road from a dataset to batches: Python lists, packing, mapped files and Parquet."""

from __future__ import annotations

import ctypes
import importlib
import mmap
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import ragged

from .timing import progress, seconds
from .workloads import workload

CAPACITY = 4096


def _optional(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def _tokens(rows: float) -> ragged.RaggedArray:
    return ragged.RaggedArray(*workload("tokens", rows / 65_536))


def lists(scale: float) -> dict[str, Any]:
    a, ak = ragged.RaggedArray(*workload("events", scale / 2)), _optional("awkward")
    rows = a.tolist()
    if ragged.array(rows).tolist() != rows:
        raise AssertionError("lists do not round-trip")
    result = {
        "rows": len(a),
        "array": seconds(lambda: ragged.array(rows)),
        "tolist": seconds(a.tolist),
    }
    if ak:
        result |= {
            "awkward_array": seconds(lambda: ak.Array(rows)),
            "awkward_tolist": seconds(a.to_awkward().tolist),
        }
    return result


def packing(scale: float) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    lengths = np.clip(rng.lognormal(4.4, 0.8, int(2e6 * scale)), 1, 512).astype(np.int64)
    plan = ragged.pack(lengths, CAPACITY)
    if ragged.take(lengths, plan).sum(1).max() > CAPACITY or len(np.unique(plan.data)) != len(
        lengths
    ):
        raise AssertionError("the packing is wrong")
    result = {
        "rows": len(lengths),
        "pack": seconds(lambda: ragged.pack(lengths, CAPACITY)),
        "argsort": seconds(lambda: lengths.argsort(kind="stable")),
        "fill": lengths.sum() / (len(plan) * CAPACITY),
    }
    if trl := _optional("trl.data_utils"):
        # TRL has no call that only plans, so both sides also move the tokens.
        a = ragged.RaggedArray.from_lengths(np.zeros(lengths.sum(), np.int32), lengths)
        table, start = _optional("pyarrow").table({"input_ids": a.to_arrow()}), time.perf_counter()
        packs = len(trl._pack_bfd(table, CAPACITY))
        result |= {
            "trl": time.perf_counter() - start,
            "trl_fill": lengths.sum() / (packs * CAPACITY),
        }
        result["pack_and_take"] = seconds(
            lambda: a.take(ragged.pack(a.lengths, CAPACITY)).flatten(2)
        )
    return result


_ITERATE = """
import sys, pyarrow.parquet, ragged
rows = sum(len(batch) for batch in ragged.iter_parquet(sys.argv[1], "ids", 8192))
print(rows, *[line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line])
"""


def _cached_bytes(path: Path) -> int:
    """How much of a file is in memory. A process's own count of reads includes its libraries."""
    mapped = np.memmap(path, mode="r")
    pages = np.zeros(-(-len(mapped) // mmap.PAGESIZE), np.uint8)
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.mincore(mapped.ctypes, ctypes.c_size_t(len(mapped)), pages.ctypes):
        raise OSError(ctypes.get_errno(), "mincore failed")
    return int((pages & 1).sum()) * mmap.PAGESIZE


def mapped_file(folder: Path, scale: float) -> dict[str, Any]:
    a, path = _tokens(4.8e6 * scale), folder / "rows.arrow"
    ragged.save(path, a)
    with open(path, "rb") as file:  # so that reading has to go to the disk
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    a = ragged.load(path, mmap=True)
    opening = _cached_bytes(path)
    wanted = a[np.random.default_rng(0).integers(0, len(a), 256)].data.nbytes
    taking = _cached_bytes(path) - opening
    sizes = {"file": path.stat().st_size, "offsets": a.offsets.nbytes, "rows": wanted}
    path.unlink()
    return sizes | {"read_opening": opening, "read_taking": taking}


def parquet(folder: Path, scale: float) -> list[dict[str, Any]]:
    pa, pq = _optional("pyarrow"), _optional("pyarrow.parquet")
    table, path, results = (
        pa.table({"ids": _tokens(2e5 * scale).to_arrow()}),
        folder / "rows.parquet",
        [],
    )
    for copies in (1, 10):
        pq.write_table(pa.concat_tables([table] * copies), path)
        printed = subprocess.check_output([sys.executable, "-c", _ITERATE, path])
        rows, peak = map(int, printed.split())
        results.append({"rows": rows, "file": path.stat().st_size, "peak": peak * 1024})
    return results


def run(scale: float) -> dict[str, Any]:
    progress("lists and packing")
    results = {"lists": lists(scale), "packing": packing(scale)}
    if sys.platform == "linux" and _optional("pyarrow"):
        progress("a mapped file, and Parquet")
        with tempfile.TemporaryDirectory(dir=".") as folder:  # /tmp may be in memory
            results |= {
                "mapped": mapped_file(Path(folder), scale),
                "parquet": parquet(Path(folder), scale),
            }
    return results
