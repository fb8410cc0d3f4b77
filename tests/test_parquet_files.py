"""Parquet files as other writers leave them: damaged, unfinished, partitioned, old or wide."""

import cProfile
import io
import pstats
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ragged

readers = pytest.mark.parametrize(
    "read",
    [ragged.read_parquet, lambda *given, **options: next(ragged.iter_parquet(*given, **options))],
    ids=["read", "iter"],
)


def write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


@readers
@pytest.mark.parametrize("writer", ["ragged", "pyarrow"])
def test_a_flipped_bit_is_refused(read, writer, tmp_path):
    values = np.random.default_rng(0).integers(0, 2**62, 50)
    files = [write(tmp_path / f"k={i}/a.parquet", {"x": values}) for i in range(3)]
    if writer == "ragged":
        ragged.write_parquet(files[1], {"x": values})
    else:
        write(files[1], {"x": values}, write_page_checksum=True)
    raw = bytearray(files[1].read_bytes())
    raw[raw.index(values[20].tobytes())] ^= 1
    files[1].write_bytes(raw)
    for path in (files[1], files, tmp_path):
        with pytest.raises(ValueError, match="k=1/a.parquet is damaged"):
            read(path)
    with pytest.raises(ValueError, match="is damaged"):
        read(io.BytesIO(raw))
    with pytest.raises(ValueError, match="is damaged"):
        ragged.shards.map_shards(lambda x: x, files, tmp_path / "out")


@readers
@pytest.mark.parametrize("far", [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(1600, 1, 1)])
def test_int96_times_that_would_wrap_are_refused(read, far, tmp_path):
    near = [datetime(1960, 1, 1, 5, 0, 0, 123456), datetime(2262, 4, 11, 23)]
    events = [[{"n": 1, "end": far}], [{"n": 2, "end": None}]]
    columns = {"near": near, "far": [None, far], "lists": [[], [far]], "events": events}
    path = write(tmp_path / "t", columns, use_deprecated_int96_timestamps=True)
    for name in (None, "far", "lists", "events", ["near", "events.end"]):
        with pytest.raises(ValueError, match=f"INT96 time {far.date()}.*coerce_int96"):
            read(path, name)
    for source in (path, io.BytesIO(path.read_bytes())):
        others = read(source, ["near", "events.n"])
        assert others["near"].dtype == "M8[ns]" and others["near"].astype("M8[us]").tolist() == near
        assert others["events.n"].tolist() == [[1], [2]]
    advised = ragged.from_arrow(pq.read_table(path, coerce_int96_timestamp_unit="us"))
    assert advised["far"].tolist() == [None, far]


@readers
@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["007", "07"], ["007", "07"]),
        (["-0", "0"], ["-0", "0"]),
        (["0x10", "16"], ["0x10", "16"]),
        (["01", "02"], [1, 2]),
        (["1", "__HIVE_DEFAULT_PARTITION__"], [1, -1]),
        (["__HIVE_DEFAULT_PARTITION__"], [-1]),
        (["12345678901", "a%2Fb=c"], ["12345678901", "a/b=c"]),
    ],
    ids=str,
)
def test_different_folders_are_different_keys(read, texts, expected, tmp_path):
    files = [write(tmp_path / f"code={text}/a.parquet", {"x": [1]}) for text in texts]
    for path in (files, tmp_path / "*/*.parquet"):
        assert read(path, "code", fill=-1 if -1 in expected else None).tolist() == expected


@readers
def test_a_glob_skips_unfinished_files(read, tmp_path):
    out = tmp_path / "_work/out"
    names = ["a", "sub/b", "_temporary/0/task/c", "sub/_temporary/d", ".staging/e", "_f"]
    for number, name in enumerate(names):
        write(out / f"{name}.parquet", {"x": [number]})
    for path in (out, out / "**/*.parquet", out / "**", [out / "*"], tmp_path / "_w*/**/*.parquet"):
        assert read(path, "x").tolist() == [0, 1]
    assert read(out / "_temporary/**/*.parquet", "x").tolist() == [2]
    assert read(out / "*/_temporary/*.parquet", "x").tolist() == [3]
    write(tmp_path / "keyed/_id=3/a.parquet", {"x": [0]})
    assert read(tmp_path / "keyed/*/*.parquet", "_id").tolist() == [3]


def test_parquet_keeps_a_dotted_name_apart_from_a_structs_field(tmp_path):
    ragged.write_parquet(tmp_path / "t", {"a.b": np.array([1]), "a": {"b": np.array([2])}})
    read = ragged.read_parquet(tmp_path / "t")
    assert (read["a.b"].tolist(), read["a"]["b"].tolist()) == ([1], [2])


def test_names_that_clash_are_refused(tmp_path):
    path, x = write(tmp_path / "t", {"x": [1.0]}), np.arange(2)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="same number of rows"):
        ragged.write_parquet(path, {"a.b": x[:1], "a": {"b": x}})
    with pytest.raises(ValueError, match="is a dict, but save takes arrays"):
        ragged.save(path, {"a.b": x, "a": {"b": x}})
    assert path.read_bytes() == before
    with pytest.raises(ValueError, match="Two fields have the name"):
        ragged.from_arrow(pa.table({"a": [{"b": 1}]}), fill={"a.b": 1, "a": {"b": 2}})
    with pytest.raises(ValueError, match="2 columns have the name 'x'"):
        ragged.from_arrow(pa.table([x, x], ["x", "x"]))


@readers
def test_work_is_linear_in_the_columns(read, tmp_path):
    def calls(count):
        # Every column has the same number of rows and of items, but its own row lengths.
        rows = {f"c{i}": [[i] * i, [i] * (200 - i)] for i in range(count)}
        path = write(tmp_path / "wide", rows)
        with cProfile.Profile() as profile:
            found = read(path, list(rows), fill=dict.fromkeys(rows, 0))
        assert {name: x.tolist() for name, x in found.items()} == rows
        return pstats.Stats(profile).total_calls

    calls(2)
    assert calls(160) < 4.2 * calls(40)
