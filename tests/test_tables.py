"""Tables, structs and strings: from memory, from other libraries' Parquet, and back."""

import datetime as dt
import decimal
import io
import os

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import BFLOAT16, EXAMPLE, NESTED, assert_same

import ragged

DAY = dt.datetime(2024, 2, 29, 12)
LOG = {
    "user": ["ann", "", "żółw"],
    "score": [0.5, None, 2.0],
    "events": [
        [{"time": DAY, "page": 3}, {"time": None, "page": 4}],
        [],
        [{"time": DAY, "page": 5}],
    ],
    "place": [{"x": 1, "city": "a"}, {"x": 2, "city": "bc"}, {"x": 3, "city": "a"}],
    "tags": [["new", "x"], [], ["y"]],
}
READ = {
    "user": LOG["user"],
    "score": [0.5, np.nan, 2.0],
    "events": {"time": [[DAY, None], [], [DAY]], "page": [[3, 4], [], [5]]},
    "place": {"x": [1, 2, 3], "city": ["a", "bc", "a"]},
    "tags": LOG["tags"],
}


def lists(x):
    return {name: lists(a) for name, a in x.items()} if isinstance(x, dict) else x.tolist()


def hugging_face():
    return pytest.importorskip("datasets").Dataset.from_dict(LOG)


def copy(query, path, options=""):
    with duckdb.connect() as database:
        database.register("log", pa.table(LOG))
        database.execute(f"COPY ({query}) TO '{path}' (FORMAT parquet {options})")


WRITERS = {
    "pyarrow": lambda path: pq.write_table(pa.table(LOG), path, row_group_size=2),
    "pandas": lambda path: pd.DataFrame(LOG).to_parquet(path),
    "Polars": lambda path: pl.DataFrame(LOG).write_parquet(path),
    "DuckDB": lambda path: copy("FROM log", path),
    "datasets": lambda path: hugging_face().to_parquet(path),
}
TABLES = {
    "table": lambda: pa.table(LOG),
    "chunks": lambda: pa.concat_tables([pa.table(LOG)[i : i + 1] for i in range(3)]),
    "batch": lambda: pa.record_batch(LOG),
    "struct": lambda: pa.table(LOG).to_struct_array(),
    "pandas": lambda: pd.DataFrame(LOG),
    "Polars": lambda: pl.DataFrame(LOG),
    "DuckDB": lambda: duckdb.from_arrow(pa.table(LOG)),
    "datasets": hugging_face,
}


def check(x):
    np.testing.assert_equal(lists(x), READ)
    assert x["user"].dtype == "U4" and x["events"]["time"].lod is x["events"]["page"].lod


@pytest.mark.parametrize("writer", WRITERS)
def test_other_libraries_files(writer, tmp_path):
    path = tmp_path / "log.parquet"
    WRITERS[writer](path)
    check(ragged.read_parquet(path))
    check(next(ragged.iter_parquet(path)))
    pages = READ["events"]["page"]
    assert ragged.read_parquet(path, "events.page").tolist() == pages
    both = ragged.read_parquet(path, ["events.page", "events.time"])
    assert both["events.page"].lod is both["events.time"].lod
    batches = ragged.iter_parquet(path, "events.page", 2)
    assert [batch.tolist() for batch in batches] == [pages[:2], pages[2:]]


@pytest.mark.parametrize("table", TABLES)
def test_other_libraries_tables(table):
    check(ragged.from_arrow(TABLES[table]()))


def test_no_rows(tmp_path):
    pq.write_table(pa.table(LOG)[:0], tmp_path / "none")
    x = ragged.read_parquet(tmp_path / "none")
    assert (x["events"]["page"].shape, x["events"]["page"].dtype) == ((0, None), np.int64)
    assert x["user"].dtype.kind == "U" and list(ragged.iter_parquet(tmp_path / "none")) == []


def test_dictionaries_decimals_and_bytes(tmp_path):
    prices = ["0.1", "123456789.123456789", "-7.3"]
    table = {
        "label": pa.array(["b", None, "b"]).dictionary_encode(),
        "code": pa.array([70, 5, 70]).dictionary_encode(),
        "price": pa.array([[decimal.Decimal(price), None] for price in prices]),
        "id": pa.array([b"ab", b"bc", b"\0d"], pa.binary(2)),
    }
    pq.write_table(pa.table(table), tmp_path / "t")
    fill = {"label": "unknown", "price": 0}
    for x in (
        ragged.from_arrow(pa.table(table), fill=fill),
        ragged.read_parquet(tmp_path / "t", fill=fill),
    ):
        assert x["label"].tolist() == ["b", "unknown", "b"] and x["code"].tolist() == [70, 5, 70]
        assert x["price"].tolist() == [[float(price), 0] for price in prices]
        assert x["id"].tobytes() == b"abbc\0d"
    for frame in (
        pd.DataFrame({"c": pd.Categorical(["b", "a"])}),
        pl.DataFrame({"c": pl.Series(["b", "a"], dtype=pl.Categorical)}),
    ):
        assert ragged.from_arrow(frame)["c"].tolist() == ["b", "a"]


def test_strings_that_numpy_cannot_hold():
    with pytest.raises(ValueError, match="'s' has a string that ends in a zero"):
        ragged.from_arrow(pa.table({"s": ["a\0"]}))
    short, long = pa.array([""] * 10**5), pa.array(["x" * 10**5])
    for text in (pa.chunked_array([short, long]), pa.concat_arrays([short, long])):
        with pytest.raises(ValueError, match="'text' has 100001 strings.*Leave it out"):
            ragged.from_arrow(pa.table({"text": text}))


def test_fills_by_column():
    hits = [[{"n": 1, "x": 0.5, "more": [1]}, None], None]
    table = pa.table({"hits": hits, "ok": [None, True], "blank": [None, None]})
    for fill in ({"hits.n": -1, "ok": False}, {"hits": {"n": -1}, "ok": False}):
        np.testing.assert_equal(
            lists(ragged.from_arrow(table, nulls="empty", fill=fill)),
            {
                "hits": {"n": [[1, -1], []], "x": [[0.5, np.nan], []], "more": [[[1], []], []]},
                "ok": [False, True],
                "blank": [np.nan, np.nan],
            },
        )
    whole = ragged.from_arrow(table, nulls="empty", fill={"hits": 7, "hits.n": 8, "ok": True})
    assert (whole["hits"]["x"][0, 1], whole["hits"]["n"][0, 1]) == (7, 8)
    for fill, message in [
        (None, "'hits.n' has null items"),
        ({"hits": 0}, "'ok' has null items"),
        (-1, "'ok' cannot be filled"),
        ({"hit": 0}, "fill names 'hit'"),
    ]:
        with pytest.raises(ValueError, match=message):
            ragged.from_arrow(table, nulls="empty", fill=fill)
    with pytest.raises(ValueError, match="'hits' has null rows"):
        ragged.from_arrow(table, fill=0)


def test_duckdb_maps_and_times_of_day(tmp_path):
    copy("SELECT [{'at': TIME '01:00'}] AS e, MAP {'a': 1, 'b': 2} AS m", tmp_path / "t")
    table = ragged.read_parquet(tmp_path / "t")
    assert lists(table["m"]) == {"key": [["a", "b"]], "value": [[1, 2]]}
    assert list(table["e"]["at"][0]) == [np.timedelta64(1, "h")]


def test_a_column_that_cannot_be_read_is_named(tmp_path):
    path, months = tmp_path / "t", pa.array(pd.Series([pd.Period("2024-01")]))
    events = pa.ListArray.from_arrays(
        [0, 1], pa.StructArray.from_arrays([[1], months], ["n", "at"])
    )
    pq.write_table(pa.table({"e": events, "m": months, "e.x": [2]}), path)
    for columns, message in [(None, "'e.at' has type .*period"), ("m", "'m' has type .*Select")]:
        with pytest.raises(TypeError, match=message):
            ragged.read_parquet(path, columns)
    assert lists(ragged.read_parquet(path, ["e.n", "e.x"])) == {"e.n": [[1]], "e.x": [2]}
    with pytest.raises(ValueError, match="no column 'e.m'.*'e.n'"):
        ragged.read_parquet(path, "e.m")
    with pytest.raises(TypeError, match="'mixed' has type object.*astype"):
        ragged.from_arrow(pd.DataFrame({"mixed": [1, "x"]}))


def test_folders_globs_lists_and_open_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.makedirs("d/inner")
    names = ["d/0.parquet", "d/1[a].parquet", "d/inner/2.parquet"]
    for name, rows in zip(names, ([[1], []], [[2.5]], [[3], [4], [5]]), strict=True):
        pq.write_table(pa.table({"x": rows}), name)
    (tmp_path / "d/_SUCCESS").touch()
    rows = [[1], [], [2.5], [3], [4], [5]]
    for path in (
        "d",
        "d/*",
        "d/**",
        tmp_path / "d/**/*.parquet",
        names,
        ["d/*.parquet", "d/inner"],
    ):
        assert ragged.read_parquet(path, "x").tolist() == rows
        batches = list(ragged.iter_parquet(path, "x", 4))
        assert [x.tolist() for x in batches] == [rows[:4], rows[4:]]
        assert batches[-1].dtype == np.float64
    file = io.BytesIO((tmp_path / names[1]).read_bytes())
    for path in (names[1], file, (tmp_path / names[0]).with_name("1[a].parquet")):
        assert next(ragged.iter_parquet(path, "x")).tolist() == [[2.5]]
        assert ragged.read_parquet(path, "x").tolist() == [[2.5]]
    os.mkdir("empty")
    for path in ("d/*.csv", "absent", "empty", []):
        with pytest.raises(FileNotFoundError):
            ragged.read_parquet(path)


PARTS = {"year": [2023, 2024, 2024], "site": ["a b", "a b", "c/d"], "x": EXAMPLE}
PARTITIONERS = {
    "pandas": lambda path: pd.DataFrame(PARTS).to_parquet(path, partition_cols=["year", "site"]),
    "Polars": lambda path: pl.DataFrame(PARTS).write_parquet(path, partition_by=["year", "site"]),
    "DuckDB": lambda path: duckdb.from_arrow(pa.table(PARTS)).write_parquet(
        str(path), partition_by=["year", "site"]
    ),
}


@pytest.mark.parametrize("writer", PARTITIONERS)
def test_hive_partitions(writer, tmp_path):
    folder = tmp_path / "parts"
    PARTITIONERS[writer](folder)
    for path in (folder, f"{folder}/", folder / "*/*/*.parquet"):
        assert lists(ragged.read_parquet(path)) == lists(next(ragged.iter_parquet(path))) == PARTS
    assert ragged.read_parquet(folder, "year").tolist() == PARTS["year"]
    assert [x.tolist() for x in ragged.iter_parquet(folder, "year", 2)] == [[2023, 2024], [2024]]
    assert ragged.read_parquet(folder / "year=2024", "site").tolist() == PARTS["site"][1:]


@pytest.mark.parametrize(
    ("dtype", "in_polars"),
    [
        ("?", pl.Boolean), ("i1", pl.Int8), ("u2", pl.UInt16), ("u4", pl.UInt32), ("u8", pl.UInt64),
        ("f2", None), ("f4", pl.Float32), ("f8", pl.Float64), ("M8[D]", pl.Date),
        ("M8[ms]", pl.Datetime("ms")), ("M8[ns]", pl.Datetime("ns")), ("m8[s]", None),
        ("m8[us]", pl.Duration("us")), ("U1", pl.String), ("S1", pl.Binary),
    ],
    ids=str,
)  # fmt: skip
def test_round_trip(dtype, in_polars, tmp_path):
    data = (np.arange(14) % 5).astype(dtype).reshape(7, 2)
    if data.dtype.kind in "fmM":
        data[3, 1] = "nan" if data.dtype.kind == "f" else "NaT"
    deep = ragged.array(NESTED).with_data(data)
    ragged.write_parquet(tmp_path / "t", {"deep": deep, "flat": data[:4, 1], "wide": data[:4]})
    back = ragged.read_parquet(tmp_path / "t")
    assert back["deep"].lod == deep.lod
    for ours, given in [
        (back["deep"].data, data),
        (back["flat"], data[:4, 1]),
        (back["wide"], data[:4]),
    ]:
        assert_same(ours, np.ascontiguousarray(given))
    if in_polars:
        wide = pl.Array(in_polars, 2)
        kinds = [pl.List(pl.List(wide)), in_polars, wide]
        assert pl.read_parquet(tmp_path / "t").dtypes == kinds


def test_structs_round_trip(tmp_path):
    x = ragged.from_arrow(pa.table(LOG))
    ragged.write_parquet(tmp_path / "t", x)
    check(ragged.read_parquet(tmp_path / "t"))
    assert pl.read_parquet(tmp_path / "t").schema == pl.DataFrame(pa.table(LOG)).schema
    uneven = {"s": {"a": ragged.array([[1], []]), "b": ragged.array([[], [2]]), "c": ["x\0y", ""]}}
    ragged.write_parquet(tmp_path / "t", uneven)
    assert lists(ragged.read_parquet(tmp_path / "t"))["s"] == {
        "a": [[1], []],
        "b": [[], [2]],
        "c": ["x\0y", ""],
    }


def test_seconds_become_milliseconds(tmp_path):
    times = np.array(["2024-02-29T12:00:01", "NaT"], "M8[s]")
    ragged.write_parquet(tmp_path / "t", {"t": times})
    assert_same(ragged.read_parquet(tmp_path / "t", "t"), times.astype("M8[ms]"))


def test_writing_from_any_place(on, tmp_path):
    ragged.write_parquet(tmp_path / "t", {"a": on.array(EXAMPLE), "n": on(np.arange(3))})
    assert lists(ragged.read_parquet(tmp_path / "t")) == {"a": EXAMPLE, "n": [0, 1, 2]}


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    path, a = tmp_path / "t", ragged.array(EXAMPLE)
    ragged.write_parquet(path, {"a": a})

    def full(_):
        raise OSError("No space left")

    monkeypatch.setattr(os, "fsync", full)
    for columns, message in [
        ({"b": a}, "No space"),
        (a, "takes a dict"),
        ({"a": a, "s": {"b": a[:2]}}, "'a' has 3, 's.b' has 2"),
        ({"b": a.astype(BFLOAT16)}, "'b' cannot be written.*astype"),
        ({"b": [None]}, "'b' cannot be written"),
        ({"b": np.zeros((3, 0))}, "no type for 'b'"),
    ]:
        with pytest.raises((OSError, TypeError, ValueError), match=message):
            ragged.write_parquet(path, columns)
    assert os.listdir(tmp_path) == ["t"] and lists(ragged.read_parquet(path)) == {"a": EXAMPLE}
