"""Other libraries' columns and tables, and mixed lists, arrive unchanged or are refused."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

import ragged
from ragged import RaggedArray

A = ragged.array
ID = 1234567890123456789


def test_arrays_as_rows_may_differ_in_every_ragged_axis(on):
    first, second = [[1], [2]], [[3, 4, 5]]
    for rows in (
        [on(first), on(second)],
        [on(first), [], on(np.zeros((0, 7), int)), on(second)],
        [on.array([[1], [2]], levels=1), on(second)],
    ):
        expected = [x if isinstance(x, list) else x.tolist() for x in rows]
        assert on.list(A(rows, levels=2)) == expected
    wide = [np.arange(4).reshape(2, 1, 2), np.arange(6).reshape(1, 3, 2)]
    a = A([on(x) for x in wide], levels=2)
    assert (a.shape, a.tolist()) == ((2, None, None, 2), [x.tolist() for x in wide])
    assert A([on(np.zeros((0, 4, 5), int)), on(wide[0])], levels=2).shape == (2, None, None, 2)
    assert A([on([first]), [on(first), on(second)]], levels=3).tolist() == [
        [first],
        [first, second],
    ]
    assert A([[on(first)], [on(second)]], levels=3).tolist() == [[first], [second]]
    assert A([np.array(first), [[3], [4, 5]]], levels=2).tolist() == [first, [[3], [4, 5]]]
    with pytest.raises(ValueError, match="raise levels"):
        A([on(first), on(second)])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_table_is_refused_where_one_dtype_would_change_a_value(make):
    table, indices = make({"id": [ID, 1], "x": [0.5, 1.5]}), A([[0]])
    for call in (lambda x: ragged.take(x, indices), RaggedArray.from_padded, A):
        with pytest.raises(ValueError, match=r"'id' .* in a dict"):
            call(table)
    assert {name: ragged.take(table[name], indices).tolist() for name in ("id", "x")} == {
        "id": [[ID]],
        "x": [[0.5]],
    }
    exact = make({"id": [2**60, 1], "x": [0.5, None]})
    np.testing.assert_equal(ragged.take(exact, [0, 1]), [[2**60, 0.5], [1, np.nan]])
    with pytest.raises(TypeError, match="in a dict"):
        ragged.take(make({"id": [1], "name": ["a"]}), indices)


def test_a_table_of_objects_is_read_as_lists_are():
    table = pd.DataFrame({"seen": [True, False], "x": [0.5, 1.5]})
    assert A(table).tolist() == A([table]).tolist()[0] == [[1, 0.5], [0, 1.5]]


def test_nulls_signs_and_times_do_not_hide_a_changed_value():
    for table in (
        pl.DataFrame({"id": [ID, None], "n": [1, 2]}),
        pl.DataFrame({"id": [Decimal(ID)], "x": [0.5]}),
        pl.DataFrame({"id": np.array(["2024-01-01"], "M8[us]"), "n": [1]}),
        pd.DataFrame({"id": np.array([ID], "u8"), "n": [-1]}),
        pd.Series([ID, None], dtype=pd.CategoricalDtype([ID])),
    ):
        with pytest.raises((TypeError, ValueError), match=r"in a dict|does not fit"):
            ragged.take(table, [0])


@pytest.mark.parametrize("kind", [pa.decimal128(38, 0), pa.decimal256(50, 4)])
def test_whole_decimals_are_not_rounded(kind, tmp_path):
    ids = pa.array([None, Decimal(2**53), Decimal(2**53 + 1)], kind)
    pq.write_table(pa.table({"id": ids}), tmp_path / "t")
    for read in (
        lambda: ragged.read_parquet(tmp_path / "t"),
        lambda: ragged.from_arrow(pa.table({"id": ids.dictionary_encode()})),
        lambda: ragged.from_arrow(pa.ListArray.from_arrays([0, 3], ids)),
    ):
        with pytest.raises(ValueError, match=f"decimal {2**53 + 1}, .* int64"):
            read()
    np.testing.assert_equal(ragged.from_arrow(pa.table({"id": ids[:2]}))["id"], [np.nan, 2**53])
    cast = ragged.from_arrow(pa.table({"id": ids[1:].cast(pa.int64())}))
    assert cast["id"].tolist() == [2**53, 2**53 + 1]


def test_a_final_zero_byte_is_not_dropped():
    values = pa.array([b"a\0", None, b"bc"], pa.binary(2))
    for call in (
        lambda: ragged.from_arrow(pa.table({"id": values}), fill=b"?"),
        lambda: ragged.from_arrow(pa.array([[b"a\0"]], pa.list_(values.type))),
        lambda: ragged.take(values[:1].dictionary_encode(), [0]),
        lambda: A([[b"a\0"]]),
        lambda: A([["a\0"]], "U5"),
        lambda: ragged.group_by(["a", "a\0"]),
        lambda: ragged.group_by(pd.Series(["a", "a\0"])),
        lambda: ragged.group_by(np.array(["a", "a\0"], "T")),
        lambda: A([pl.Series(["a", "a\0"])]),
    ):
        with pytest.raises(ValueError, match="ends in a zero byte"):
            call()
    rest = ragged.from_arrow(pa.table({"id": values[1:]}), fill=b"?")
    assert rest["id"].tolist() == [b"?", b"bc"]
    whole = np.array(values.drop_null().to_pylist(), "V2")
    assert ragged.take(whole, A([[1, 0]])).tolist() == [[b"bc", b"a\0"]]


@pytest.mark.parametrize("values", [[1, "1"], ["nan", np.nan], ["a", b"a"], [b"1", 1]])
def test_strings_do_not_absorb_other_values(values):
    for call in (
        lambda: ragged.group_by(values),
        lambda: ragged.group_by([0, 0], order_by=values),
        lambda: ragged.group_by(np.array(values, object)),
        lambda: RaggedArray(values, [0, 2]),
        lambda: np.isin(A([["1"]]), values),
        lambda: A([values]),
    ):
        with pytest.raises(TypeError, match=r"among strings|no common dtype"):
            call()


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix, sparse.coo_array])
def test_sparse_matrices_are_refused_with_a_recipe(kind):
    matrix = kind(np.array([[0, 2, 7], [0, 0, 0], [5, 0, 0]]))
    for call in (A, lambda x: A([x]), RaggedArray.from_padded, lambda x: ragged.take(x, [0])):
        with pytest.raises(TypeError, match=r"RaggedArray\(m.data, m.indptr\)"):
            call(matrix)
    m = matrix.tocsr()
    assert RaggedArray(m.data, m.indptr).tolist() == [[2, 7], [], [5]]


SIZES = ["small", "medium", "large", "unused"]
WORN = ["large", "small", "medium", "small", "large"]


def ordered_dictionary(values, categories=SIZES):
    codes = [None if x is None else categories.index(x) for x in values]
    return pa.DictionaryArray.from_arrays(pa.array(codes, pa.uint8()), categories, ordered=True)


ORDERED = {
    "pandas": lambda x: pd.Series(pd.Categorical(x, SIZES, ordered=True)),
    "Categorical": lambda x: pd.Categorical(x, SIZES, ordered=True),
    "index": lambda x: pd.CategoricalIndex(x, SIZES, ordered=True),
    "Polars": lambda x: pl.Series(x, dtype=pl.Enum(SIZES)),
    "Arrow": ordered_dictionary,
    "chunks": lambda x: pa.chunked_array(
        [ordered_dictionary(x[:1], SIZES[::2]), ordered_dictionary(x[1:])]
    ),
    "pandas on Arrow": lambda x: pd.Series(pd.arrays.ArrowExtensionArray(ordered_dictionary(x))),
}


@pytest.mark.parametrize("make", ORDERED.values(), ids=ORDERED)
def test_ordered_categories_sort_in_their_own_order(make):
    values = [*WORN[:2], None, *WORN[2:]]
    expected = ORDERED["pandas"](values).sort_values(kind="stable").index.tolist()
    assert ragged.group_by([0] * 6, order_by=make(values))[1].tolist() == [expected]
    keys, plan = ragged.group_by(make(WORN))
    assert (keys.tolist(), plan.tolist()) == (SIZES[:3], [[1, 3], [2], [0, 4]])
    assert ragged.group_by(make([]), order_by=make([]))[1].tolist() == []
    with pytest.raises(ValueError, match="fill_null or fillna"):
        ragged.group_by(make(values))


def test_chunks_whose_orders_disagree():
    chunks = [ordered_dictionary(["small"]), ordered_dictionary(["small"], SIZES[::-1])]
    with pytest.raises(ValueError, match="no one order"):
        ragged.group_by([0, 0], order_by=pa.chunked_array(chunks))


STRINGS = {
    "pandas": pd.Series,
    "objects": lambda x: pd.Series(x, dtype=object),
    "nullable": lambda x: pd.Series(x, dtype="string"),
    "index": pd.Index,
    "category": lambda x: pd.Series(x, dtype="category"),
    "Polars": lambda x: pl.Series(x, dtype=pl.String),
    "Polars Categorical": lambda x: pl.Series(x, dtype=pl.Categorical),
    "Arrow": lambda x: pa.array(x, pa.string()),
    "dictionary": lambda x: pa.array(x, pa.string()).dictionary_encode(),
}


@pytest.mark.parametrize("make", STRINGS.values(), ids=STRINGS)
def test_string_columns(make):
    column = make(WORN)
    keys, plan = ragged.group_by(column)
    assert keys.tolist() == sorted(set(WORN))
    assert ragged.take(column, plan).tolist() == [["large"] * 2, ["medium"], ["small"] * 2]
    assert np.isin(A([["small", "tiny"]]), column).tolist() == [[True, False]]
    assert ragged.take(column[:0], A([[]])).tolist() == [[]]
    with pytest.raises(ValueError, match="fill_null or fillna"):
        ragged.take(make(["a", None]), [0])


def test_columns_with_a_time_zone_become_utc():
    times = pd.Series(pd.to_datetime(["2024-03-01 09:00:00.000000001", None]))
    times = times.dt.tz_localize("Asia/Tokyo")
    utc = np.array(["NaT", "2024-03-01T00:00:00.000000001"], "M8[ns]")
    for column in (times, times.array, pd.Index(times), pl.from_pandas(times)):
        np.testing.assert_equal(ragged.take(column, A([[1, 0]])).data, utc)
        np.testing.assert_equal(ragged.group_by(column)[0], utc[::-1])
