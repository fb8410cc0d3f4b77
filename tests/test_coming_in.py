"""A value comes in as it is or is refused, and emptiness decides nothing."""

import datetime as dt
import decimal
import itertools
import pickle

import awkward as ak
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import BFLOAT16, EXAMPLE, NESTED, assert_same

import ragged
from ragged import RaggedArray
from ragged import array as A

BIG = 2**53 + 1
FAR, NEAR = np.array(["3000-01-01"], "M8[s]"), np.array(["2020-01-01"], "M8[ns]")

SOURCES = {
    "lists": lambda x: [x.tolist()],
    "scalars": lambda x: [list(x)],
    "rows": lambda x: [x, x[:0]],
    "mixed rows": lambda x: [[], x],
    "a matrix": lambda x: x[None],
    "ragged": lambda x: RaggedArray(x, [0, len(x)]),
    "Arrow": lambda x: pa.array([x]),
    "Polars": lambda x: pl.Series([x]),
    "pandas": lambda x: pd.Series([x]),
    "Awkward": lambda x: ak.unflatten(x, [len(x)]),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (70000, "u2"), (-1, "u8"), (np.uint64(2**63), "i8"), (2, "?"), (BIG, "f8"),
        (2**63 - 1, "f8"), (2**24 + 1, "f4"), (257, BFLOAT16), (70000, "f2"), (1e9, "f2"),
        (np.nan, "i4"), (2.0**63, "i8"), (-1.5, "u1"),
    ],
    ids=str,
)  # fmt: skip
def test_what_does_not_fit_is_refused(source, value, dtype):
    with pytest.raises(ValueError, match="does not fit in"):
        A(SOURCES[source](np.array([1, value], np.array(value).dtype)), dtype)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    ("value", "dtype"),
    [(65535, "u2"), (2**60, "f4"), (-(2**63), "f8"), (0.1, "f2"), (-2.7, "i1"), (np.inf, "f4")],
)
def test_what_fits_or_may_round_comes_in(source, value, dtype):
    x = np.array([1, value])
    assert_same(A(SOURCES[source](x), dtype).data, x.astype(dtype))


def test_conversions_are_checked_on_every_back_end(on):
    a = on.array([[1, 70000, BIG]])
    for dtype, value in [("u2", 70000), ("f8", BIG), ("f2", 70000)]:
        with pytest.raises(ValueError, match=f"{value} does not fit"):
            A(a, dtype)
    assert on.list(A(a.head(2), "f4")) == [[1, 70000]]


@pytest.mark.parametrize(
    "call",
    [
        lambda: A([[BIG, 0.5]]),
        lambda: A([[2**63, -1]]),
        lambda: A([[10**30]], "f8"),
        lambda: A([np.array([BIG]), [0.5]]),
        lambda: A([np.uint64([2**64 - 1]), np.int8([1])]),
        lambda: A([[[BIG, 0.5]]], levels=1),
        lambda: A([[(300, 1.0)]], "u1,f4"),
        lambda: A([np.array([(300, 1.0)], "i4,f4")], "u1,f4"),
        lambda: A([["abc"]], "U2"),
        lambda: A([["300"]], "i1"),
        lambda: A([np.array([1j])], "f4"),
        lambda: A([FAR, NEAR]),
        lambda: A([[FAR[0], NEAR[0]]]),
        lambda: A([["3000-01-01"]], "M8[ns]"),
        lambda: A([[dt.datetime(2020, 1, 1, 12)]], "M8[D]"),
        lambda: A([[dt.timedelta.max]]),
        lambda: A([FAR]).concat(A([NEAR])),
        lambda: RaggedArray([BIG, 0.5], [0, 2]),
        lambda: RaggedArray([FAR[0], NEAR[0]], [0, 2]),
        lambda: RaggedArray.from_padded([[BIG, 0.5]], [1]),
    ],
)
def test_nothing_is_rounded_or_wrapped_to_find_a_dtype(call):
    with pytest.raises(ValueError, match="does not fit in"):
        call()


@pytest.mark.parametrize(
    "column",
    [pa.array([BIG, None]), pl.Series([BIG, None]), pd.Series([BIG, None], dtype="Int64")],
    ids=["Arrow", "Polars", "pandas"],
)
def test_nulls_are_refused_by_every_constructor(column):
    for call in (
        lambda: A([column]),
        lambda: RaggedArray(column, [0, 2]),
        lambda: ragged.take(column, [0]),
        lambda: A([[1], [2]]).with_data(column),
        lambda: ragged.to_device(column, "cpu"),
    ):
        with pytest.raises(ValueError, match="null"):
            call()


def test_columns_take_the_columnar_path(monkeypatch):
    monkeypatch.setattr(ragged.ops.lists, "from_lists", None)
    with pytest.raises(ValueError, match="null items"):
        A(pl.Series([[BIG, None], [3]]))
    arrow = pa.array(NESTED)
    for column in (
        arrow,
        pl.Series(arrow),
        arrow.to_pandas(types_mapper=pd.ArrowDtype),
        ak.Array(arrow),
    ):
        assert (
            A(column).tolist()
            == RaggedArray(column if type(column) is not ak.Array else arrow, [0, 4]).tolist()[0]
            == NESTED
        )
    assert np.shares_memory(A(arrow).data, arrow.values.values.to_numpy())
    assert A(pa.array([[[1, 2]], []]), levels=1).shape == (2, None, 2)


def test_other_kinds_of_row():
    class Boastful:
        def __len__(self):
            return 5

        def __iter__(self):
            return iter([1, 2])

    assert A([Boastful(), [7, 8]]).tolist() == [[1, 2], [7, 8]]
    assert A([pa.array([1, 2]), pa.array([]), pa.chunked_array([[3]])]).tolist() == [
        [1, 2],
        [],
        [3],
    ]
    assert A([{1}, set(), frozenset([2]), {3: 0}.keys()]).tolist() == [[1], [], [2], [3]]
    assert A([[decimal.Decimal("0.5")]], "f4").tolist() == [[0.5]]
    assert A(pl.Series([["a", "bc"], []])).tolist() == [["a", "bc"], []]
    nested = A([A([], "i2"), A([[1], []], "i1")])
    assert (nested.dtype, nested.tolist()) == (np.int16, [[], [[1], []]])


@pytest.mark.parametrize("dtype", ["M8[D]", "M8[s]", "M8[ns]", "m8[us]"])
def test_times_come_back(dtype):
    t = RaggedArray(np.array([1, "NaT", 3], dtype), [0, 2, 2, 3])
    assert_same(A(t.tolist(), dtype).data, t.data)
    assert_same(ragged.from_arrow(t.to_arrow()).data, t.data)
    assert dtype == "M8[ns]" or A(t.tolist()).astype(dtype).tolist() == t.tolist()


def test_times_from_python_and_pandas():
    zoned = dt.datetime(2020, 1, 1, 2, tzinfo=dt.timezone(dt.timedelta(hours=2)))
    rows = [[zoned, pd.NaT], [pd.Timestamp("2020-01-01 00:00:00.000000001")]]
    wanted = np.array(["2020-01-01", "NaT", "2020-01-01T00:00:00.000000001"], "M8[ns]")
    assert_same(A(rows).data, wanted)
    series = pd.Series([[pd.NaT], None, rows[1]])
    assert_same(ragged.from_arrow(series, nulls="empty").data, wanted[1:])


def test_nan_in_pandas_is_a_value_unless_there_is_a_fill():
    series = pd.Series([[1.5, np.nan], np.nan, [2.0]])
    assert repr(ragged.from_arrow(series, nulls="empty").tolist()) == "[[1.5, nan], [], [2.0]]"
    assert ragged.from_arrow(series, nulls="empty", fill=0).tolist() == [[1.5, 0], [], [2]]


@pytest.mark.parametrize("width", [2, 10_000])
def test_a_list_that_holds_itself(width):
    x = [[]]
    x += [x] * width
    with pytest.raises(ValueError, match="hold itself"):
        A(x)


def test_an_array_of_empty_lists_has_no_say(on):
    a, blank = on.array([[BIG], [8]]), on.array([[], []])
    for empty in (blank, blank.reverse()[::-1], pickle.loads(pickle.dumps(blank))):
        for joined in (a.concat(empty), empty.concat(a), ragged.concatenate([empty, a])[2:]):
            assert (joined.dtype, joined.tolist()) == (np.int64, [[BIG], [8]])
    assert blank.concat(BIG).tolist() == [[BIG]] * 2
    assert blank.concat(on.array([[[1]], []]), axis=1).tolist() == [[[1]], []]
    assert ragged.take(a.data, blank).tolist() == a.take(blank).tolist() == [[], []]
    assert on.list(blank.bincount(2)) == [[0, 0]] * 2
    assert (a.head(0) & blank).dtype == np.int64 and (~blank).dtype == bool
    assert len(a[np.array([])]) == 0


def test_a_chosen_dtype_has_its_say_with_no_items(on):
    ints, floats = on.array([[1], [8]], "i1"), on.array([[0.5], []])
    for empty in (floats[floats > 9], on.array([[], []], "f8"), on.array([[], []]).astype("f8")):
        assert ints.concat(empty).dtype == np.float64
    assert A([np.int8([1]), np.zeros(0, "i4"), np.array([])]).dtype == np.int32


def write(folder, *columns):
    for i, column in enumerate(columns):
        pq.write_table(
            pa.table({"x": column, "other": [str(i) if i else 0] * len(column)}),
            folder / f"{i}.parquet",
        )
    return folder


def test_shards_are_read_in_a_type_that_holds_them_all(tmp_path):
    narrow = pa.array([[1.5]], pa.list_(pa.float32()))
    a = ragged.read_parquet(write(tmp_path, narrow, [[1700000001.0]], [[]]), "x")
    assert a.tolist() == [[1.5], [1700000001.0], []]
    write(tmp_path, [[]], [[BIG]], [[2]])
    pd.DataFrame({"x": np.zeros(0)}).to_parquet(tmp_path / "3.parquet")
    assert ragged.read_parquet(tmp_path, "x").tolist() == [[], [BIG], [2]]


@pytest.mark.parametrize(
    "columns", [([[0.5]], [[BIG]]), ([FAR.astype("M8[ms]")], [NEAR]), ([[1]], [1])]
)
def test_shards_that_no_type_holds(tmp_path, columns):
    with pytest.raises((ValueError, TypeError), match="one at a time"):
        ragged.read_parquet(write(tmp_path, *columns), "x")


@pytest.mark.parametrize("order", [None, *itertools.permutations(range(3))][::2])
def test_arrow_tensors_have_their_shape_and_order(order):
    stored = np.arange(72).reshape(3, 2, 3, 4)
    kind = pa.fixed_shape_tensor(pa.int64(), [2, 3, 4], permutation=order)
    tensors = pa.ExtensionArray.from_storage(
        kind, pa.FixedSizeListArray.from_arrays(stored.ravel(), 24)
    )
    wanted = stored.transpose(0, *[axis + 1 for axis in order or range(3)])
    assert ragged.from_arrow(tensors[1:]).tolist() == wanted[1:].tolist()
    rows = ragged.from_arrow(pa.ListArray.from_arrays([0, 1, 3], tensors))
    assert rows.lengths.tolist() == [1, 2]
    assert_same(rows.data, np.ascontiguousarray(wanted))


def test_arrow_offsets_that_fall():
    offsets = pa.py_buffer(np.int32([0, 1, 3]))
    column = pa.Array.from_buffers(
        pa.list_(pa.int8()), 2, [None, offsets], children=[pa.array([1, 2, 3], "i1")]
    )
    np.frombuffer(offsets, np.int32)[:] = [3, 2, 1]
    with pytest.raises(ValueError, match="not valid Arrow"):
        ragged.from_arrow(column)


def test_hugging_face_columns_are_what_their_dataset_shows():
    datasets = pytest.importorskip("datasets")
    data = datasets.Dataset.from_dict({"x": EXAMPLE, "s": [{"a": row} for row in EXAMPLE]})
    assert ragged.from_arrow(data.select([2, 1])["s"]["a"]).tolist() == [[5, 1, 8], []]
    backwards = data.with_transform(lambda batch: {"x": [row[::-1] for row in batch["x"]]})
    streamed = data.to_iterable_dataset()
    for column, rows in (
        (backwards["x"], [row[::-1] for row in EXAMPLE]),
        (streamed["x"], EXAMPLE),
    ):
        with pytest.raises(TypeError, match=r"ragged.array\(column\)"):
            ragged.from_arrow(column)
        assert A(column).tolist() == rows
