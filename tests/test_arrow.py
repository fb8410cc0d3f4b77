import datetime
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import BFLOAT16, EXAMPLE, NESTED, assert_same, random_values

import ragged


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list, pa.list_view])
def test_sliced_and_chunked(kind):
    rows = [[1], [2, 3], [4, 5, 6], [7]]
    column = pa.array(rows, kind(pa.int16()))
    assert ragged.from_arrow(column[2:]).tolist() == rows[2:]
    chunks = pa.chunked_array([column[3:], column[:0], column[1:3]])
    assert ragged.from_arrow(chunks).tolist() == [[7], [2, 3], [4, 5, 6]]
    assert ragged.from_arrow(pa.array(NESTED, kind(kind(pa.int8())))[2:]).tolist() == NESTED[2:]


def test_zero_chunks_and_no_items():
    a = ragged.from_arrow(pa.chunked_array([], pa.list_(pa.list_(pa.list_(pa.uint8(), 3)))))
    assert (a.shape, a.dtype) == ((0, None, None, 3), np.uint8)
    assert ragged.from_arrow(pa.array([[], []])).tolist() == [[], []]


@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "M8[us]", "M8[D]", "m8[s]"]
)
@pytest.mark.parametrize("item", [(), (2, 3), (0,)])
def test_round_trip(dtype, item):
    data = random_values(7, "u1", item).astype(dtype)
    a = ragged.array(NESTED).with_data(data)[1:]
    column = a.to_arrow()
    column.validate(full=True)
    back = ragged.from_arrow(column)
    assert back.lod == a.lod and pa.types.is_large_list(column.type)
    assert_same(back.data, a.data)
    if data.size and dtype not in ("?", "M8[D]"):
        assert np.shares_memory(back.data, data)


def test_fixed_size_lists():
    pairs = pa.array([[[1, 2]], [], [[3, 4], [5, 6]]], pa.list_(pa.list_(pa.int8(), 2)))
    a = ragged.from_arrow(pairs[1:])
    assert a.shape == (2, None, 2) and a.tolist() == pairs[1:].to_pylist()
    assert ragged.from_arrow(pairs.values[1:]).tolist() == [[3, 4], [5, 6]]
    outer = pa.array([[[1], []], [[2, 3], [4]]], pa.list_(pa.list_(pa.int8()), 2))
    assert ragged.from_arrow(outer[1:]).tolist() == [[[2, 3], [4]]]


def test_nulls():
    hidden = pa.ListArray.from_arrays(
        [0, 1, 3, 4], [1, None, 99, 2], mask=pa.array([False, True, False])
    )
    with pytest.raises(ValueError, match="nulls='empty'"):
        ragged.from_arrow(hidden)
    assert ragged.from_arrow(hidden, nulls="empty").tolist() == [[1], [], [2]]
    assert ragged.from_arrow(hidden[2:]).tolist() == [[2]]
    big = pa.array([[2**62 + 1, None]])
    with pytest.raises(ValueError, match="fill="):
        ragged.from_arrow(big)
    with pytest.raises(ValueError, match="does not fit"):
        ragged.from_arrow(big, fill=np.nan)
    assert ragged.from_arrow(big, fill=-1).tolist() == [[2**62 + 1, -1]]
    assert ragged.from_arrow(pa.array([[False, None]]), fill=True).tolist() == [[False, True]]
    items = pa.array([[[1, None], None]], pa.list_(pa.list_(pa.int8(), 2)))
    assert ragged.from_arrow(items, fill=[7, 8]).tolist() == [[[1, 8], [7, 8]]]


def test_polars_and_pandas():
    series = pl.concat([pl.Series("ids", NESTED), pl.Series("ids", NESTED)], rechunk=False)
    assert ragged.from_arrow(series[2:6]).tolist() == NESTED[2:] + NESTED[:2]
    assert (
        pl.Series(ragged.array(NESTED)).to_list()
        == pa.array(ragged.array(NESTED)).to_pylist()
        == NESTED
    )
    assert ragged.from_arrow(pl.Series([[datetime.date(2020, 1, 2)]])).dtype == "M8[D]"
    for dtype in (object, pd.ArrowDtype(pa.list_(pa.int64()))):
        assert ragged.from_arrow(pd.Series(EXAMPLE, dtype=dtype)[1:]).tolist() == EXAMPLE[1:]


def test_hugging_face_datasets():
    datasets = pytest.importorskip("datasets")
    dataset = datasets.Dataset.from_dict({"ids": EXAMPLE}).select([2, 0])
    assert ragged.from_arrow(dataset["ids"]).tolist() == [[5, 1, 8], [2, 7]]
    features = datasets.Features({"frames": datasets.Array2D((None, 2), "float32")})
    frames = datasets.Dataset.from_dict({"frames": [[[1, 2]], [[3, 4], [5, 6]]]}, features)
    assert ragged.from_arrow(frames["frames"]).tolist() == [[[1, 2]], [[3, 4], [5, 6]]]


MAPS = [[("a", 1), ("bc", 2)], [], [("a", 3), ("a", 4), ("", 5)], [("d", 6)]]


def pairs(x):
    assert list(x) == ["key", "value"]
    rows = zip(x["key"].tolist(), x["value"].tolist(), strict=True)
    return [list(zip(*row, strict=True)) for row in rows]


def test_maps():
    kind = pa.map_(pa.field("k", pa.string(), nullable=False), pa.field("v", pa.int16()))
    column = pa.array(MAPS, kind)
    for given in (
        column,
        column[2:],
        column[:0],
        pa.chunked_array([], kind),
        pa.chunked_array([column[3:], column[:0], column[1:3]]),
        pa.MapArray.from_arrays([1, 2, 3], column.keys[2:], column.items[2:]),
    ):
        x = ragged.from_arrow(given)
        assert pairs(x) == given.to_pylist()
        assert x["key"].lod is x["value"].lod and x["value"].dtype == np.int16
    assert pairs(ragged.from_arrow(pd.Series(column, dtype=pd.ArrowDtype(kind))[1:])) == MAPS[1:]


def test_maps_with_nulls_and_nesting():
    column = pa.array([[(9, 9)], None, [(1, None), (2, 7)]], pa.map_(pa.int8(), pa.int8()))[1:]
    with pytest.raises(ValueError, match="nulls='empty'"):
        ragged.from_arrow(column)
    with pytest.raises(ValueError, match="'value' has null items"):
        ragged.from_arrow(column, nulls="empty")
    assert pairs(ragged.from_arrow(column, nulls="empty", fill={"value": 0})) == [
        [],
        [(1, 0), (2, 7)],
    ]
    inner = pa.map_(pa.int8(), pa.list_(pa.int8()))
    rows = [[], [[("a", [(1, [2, 3])]), ("b", [])], []]]
    x = ragged.from_arrow(pa.array(rows, pa.list_(pa.map_(pa.string(), inner)))[1:])
    assert x["key"].tolist() == [[["a", "b"], []]]
    assert x["value"]["value"].tolist() == [[[[[2, 3]], []], []]]


def test_maps_in_parquet(tmp_path):
    for name, kind in (("a", pa.int8()), ("b", pa.int32())):
        table = pa.table({"m": pa.array(MAPS, pa.map_(pa.string(), kind))})
        pq.write_table(table, tmp_path / f"{name}.parquet", row_group_size=3)
    x = ragged.read_parquet(tmp_path, "m")
    assert pairs(x) == MAPS * 2 and x["value"].dtype == np.int32
    assert [row for x in ragged.iter_parquet(tmp_path, "m", 3) for row in pairs(x)] == MAPS * 2
    assert ragged.read_parquet(tmp_path, "m.value").tolist() == x["value"].tolist()
    assert pairs(ragged.from_arrow(pl.read_parquet(tmp_path / "a.parquet")[[0, 1, 3]])["m"]) == [
        MAPS[i] for i in (0, 1, 3)
    ]


def test_int96_times_in_maps_do_not_wrap(tmp_path):
    def read(year):
        column = pa.array([[(1, datetime.datetime(year, 1, 1))]], kind)
        pq.write_table(pa.table({"m": column}), path, use_deprecated_int96_timestamps=True)
        return ragged.read_parquet(path, "m.value").data

    kind, path = pa.map_(pa.int8(), pa.timestamp("us")), tmp_path / "spark.parquet"
    assert read(2020) == np.datetime64("2020")
    with pytest.raises(ValueError, match="'m.value' .* INT96 time 9999"):
        read(9999)


@pytest.mark.parametrize(
    "kind", [pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns")], ids=str
)
def test_times_of_day(kind, tmp_path):
    rows = [[datetime.time(1)], [], [datetime.time(0), None, datetime.time(23, 59, 59)]]
    wanted = np.array([0, "NaT", 86399], "m8[s]")
    column = pa.array(rows, pa.list_(kind))[1:]
    assert ragged.from_arrow(column).dtype == f"m8[{kind.unit}]"
    pq.write_table(pa.table({"clock": column}), tmp_path / "a.parquet")
    for a in (
        ragged.from_arrow(pa.chunked_array([column[:1], column[1:]])),
        ragged.array(pl.Series(column)),
        ragged.from_arrow(pd.Series(rows[1:])),
        ragged.read_parquet(tmp_path / "a.parquet", "clock"),
    ):
        assert a.lengths.tolist() == [0, 3]
        np.testing.assert_array_equal(a.data, wanted)


def test_unsupported_types(monkeypatch):
    interval = pa.MonthDayNano([1, 2, 3])
    for column, message in [
        (pa.table({"gap": [[interval]]}), "'gap' has type .*interval.*Select the other"),
        (pa.array([[{"x": 1, "y": interval}]]), "'y' has type month_day_nano_interval"),
        (pa.array([1]), "type int64"),
        ([[1]], "ragged.array"),
    ]:
        with pytest.raises(TypeError, match=message):
            ragged.from_arrow(column)
    with pytest.raises(TypeError, match="no type for bfloat16"):
        ragged.array(EXAMPLE, BFLOAT16).to_arrow()
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ImportError, match="'arrow' extra"):
        ragged.array(EXAMPLE).to_arrow()


def test_parquet(tmp_path):
    path, rows = tmp_path / "rows.parquet", EXAMPLE * 5
    table = {"ids": rows, "label": range(15), "holes": [None, [None], [1]] * 5}
    pq.write_table(pa.table(table), path, row_group_size=4)
    assert (
        ragged.read_parquet(path, "ids").tolist()
        == ragged.read_parquet(tmp_path, "ids").tolist()
        == rows
    )
    both = ragged.read_parquet(path, ["label", "holes"], nulls="empty", fill=9)
    assert (
        both["label"].tolist() == list(range(15)) and both["holes"].tolist() == [[], [9], [1]] * 5
    )
    batches = [batch["ids"].tolist() for batch in ragged.iter_parquet(path, ["ids"], 6)]
    assert batches == [rows[:6], rows[6:12], rows[12:]]
    for read in (ragged.read_parquet, lambda *arguments: list(ragged.iter_parquet(*arguments, 6))):
        with pytest.raises(ValueError, match="no column 'id'.*'ids'"):
            read(path, "id")
        with pytest.raises(ValueError, match="'holes' has null rows"):
            read(path, "holes")
