import pickle

import numpy as np
import pytest
from helpers import EXAMPLE, NESTED, nested_lists
from hypothesis import given

import ragged
from ragged import LoD, RaggedArray

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]


def test_attributes(on):
    a = on.array(EXAMPLE, "int32")
    assert (a.shape, a.ndim, a.dtype, len(a), a.max_length) == ((3, None), 2, np.int32, 3, 3)
    assert (a.nbytes, a.device) == (5 * 4 + 4 * 8, on.device)
    assert on.list(a.data) == [2, 7, 5, 1, 8]
    assert on.list(a.offsets) == [0, 2, 2, 5] and a.offsets.dtype == np.int64
    assert on.list(a.lengths) == [2, 0, 3]
    assert [on.list(row) for row in a] == EXAMPLE


@given(rows=nested_lists(3))
def test_lists_round_trip(on, rows):
    a = on.array(rows, levels=3)
    assert a.tolist() == rows
    assert [row.tolist() for row in a] == rows
    assert a[1:3].tolist() == rows[1:3] and a[3:1].tolist() == []


@pytest.mark.parametrize(
    ("rows", "options", "shape", "dtype"),
    [
        ([], {}, (0, None), "float64"),
        ([[], []], {}, (2, None), "float64"),
        ([[], [1]], {}, (2, None), "int64"),
        ([[], [[]]], {}, (2, None, None), "float64"),
        ([[True], []], {}, (2, None), "bool"),
        ([["ab"], ["c"]], {}, (2, None), "U2"),
        ([[[1, 2]], []], {"levels": 1}, (2, None, 2), "int64"),
        ([[], np.ones((2, 3), "f4")], {}, (2, None, 3), "float32"),
        ([np.ones(0, "i2"), []], {}, (2, None), "int16"),
        ([[np.ones((2, 3), "i1")], []], {}, (2, None, None, 3), "int8"),
        ([[np.ones(3), np.ones(3)]], {"levels": 1}, (1, None, 3), "float64"),
        ([np.ones((2, 3))], {"levels": 2}, (1, None, None), "float64"),
        (np.ones((0, 4, 2), "u1"), {}, (0, None, 2), "uint8"),
        (((n for n in range(k)) for k in (2, 0)), {}, (2, None), "int64"),
        ([[(1, 2.5)], []], {"dtype": "i4,f4"}, (2, None), "i4,f4"),
    ],
)
def test_shape_and_dtype_inference(rows, options, shape, dtype):
    a = ragged.array(rows, **options)
    assert (a.shape, a.dtype) == (shape, np.dtype(dtype))


@pytest.mark.parametrize(
    ("rows", "options", "error", "message"),
    [
        ([[1, None]], {}, TypeError, "None"),
        ([[1.0, None]], {"dtype": float}, TypeError, "None"),
        ([[[1.0, None]]], {"dtype": float, "levels": 1}, TypeError, "fixed-size"),
        ([None], {}, TypeError, "None"),
        ([[{}]], {}, TypeError, "fixed-size"),
        ([1, 2], {}, ValueError, "Expected a row"),
        ([[1, [2]]], {}, ValueError, "same depth"),
        ([[[1], [2, 3]]], {"levels": 1}, ValueError, "one shape"),
        ([np.ones((1, 2)), np.ones((1, 3))], {}, ValueError, "first axis"),
        ([[300]], {"dtype": "uint8"}, ValueError, "wider dtype"),
        ([], {"levels": 33}, ValueError, "at most 32"),
        (5, {}, TypeError, "list of rows"),
    ],
)
def test_bad_lists(rows, options, error, message):
    with pytest.raises(error, match=message):
        ragged.array(rows, **options)


def test_a_list_that_holds_itself_is_refused():
    rows = []
    rows.append(rows)
    with pytest.raises(ValueError, match="at most 32"):
        ragged.array(rows)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_row_arguments_of_any_integer_dtype(on, dtype):
    data = on([2, 7, 5, 1, 8])
    for place in (on, np.array):
        assert RaggedArray(data, place([0, 2, 2, 5], dtype)).tolist() == EXAMPLE
        assert RaggedArray.from_lengths(data, place([2, 0, 3], dtype)).tolist() == EXAMPLE
        assert RaggedArray.from_row_ids(data, place([0, 0, 2, 2, 2], dtype)).tolist() == EXAMPLE
        spans = place([0, 4, 2], dtype), place([2, 4, 5], dtype)
        assert RaggedArray.from_spans(data, *spans).tolist() == EXAMPLE


def test_narrow_lengths_do_not_overflow(on):
    a = RaggedArray.from_lengths(on(np.zeros(600)), on([200] * 3, "uint8"))
    assert a.lod.tolist() == [[0, 200, 400, 600]]


def test_many_lengths_are_scanned_across_blocks(on):
    lengths = np.random.default_rng(0).integers(0, 4, 5000)
    a = RaggedArray.from_lengths(on(np.zeros(lengths.sum())), on(lengths))
    assert a.lod.lengths().tolist() == lengths.tolist() and a.max_length == 3


def test_constructors_add_a_level_to_ragged_data(on):
    a = on.array(EXAMPLE)
    wanted = [[[2, 7], []], [], [[5, 1, 8]]]
    assert RaggedArray(a, [0, 2, 2, 3]).tolist() == wanted
    assert RaggedArray.from_lengths(a, [2, 0, 1]).tolist() == wanted
    assert RaggedArray.from_row_ids(a, [0, 0, 2]).tolist() == wanted
    assert RaggedArray.from_spans(a, [0, 1, 2], [2, 1, 3]).tolist() == wanted
    assert RaggedArray.from_lod(a.data, [[0, 2, 2, 3], [0, 2, 2, 5]]).tolist() == wanted


def test_zero_rows(on):
    data = on(np.zeros((0, 3), "f4"))
    for a in (
        RaggedArray(data, on([0])),
        RaggedArray.from_lengths(data, []),
        RaggedArray.from_row_ids(data, []),
        RaggedArray.from_spans(data, [], []),
    ):
        assert (a.shape, a.max_length, a.tolist()) == ((0, None, 3), 0, [])
    assert RaggedArray.from_row_ids(data, [], 2).tolist() == [[], []]


@pytest.mark.parametrize(
    ("make", "argument", "message"),
    [
        (RaggedArray, [0, 2, 5, 4, 5], r"offsets\[2\] is 5 and offsets\[3\] is 4.\n.*from_lengths"),
        (RaggedArray, [1, 5], "(?s)start at 0, not 1.*from_spans"),
        (RaggedArray, [0, 4], "end at len.data., which is 5, not 4"),
        (RaggedArray, [0, 6], "which is 5, not 6"),
        (RaggedArray, [0], "which is 5, not 0"),
        (RaggedArray, np.zeros(0, int), "one more entry"),
        (RaggedArray, [[0, 5]], "one-dimensional"),
        (RaggedArray, np.array([0, 2**64 - 1, 5], "u8"), f"is {2**64 - 1}"),
        (RaggedArray.from_lengths, [6, -1], r"lengths\[1\] is -1"),
        (RaggedArray.from_lengths, [2, 2], "which is 5, not 4"),
        (RaggedArray.from_lengths, [2**62] * 4 + [5], f"not {2**64 + 5}"),
        (RaggedArray.from_row_ids, [0, 1, 0, 1, 1], r"row_ids\[2\] is 0"),
        (RaggedArray.from_row_ids, [-1, 0, 0, 1, 1], r"row_ids\[0\] is -1"),
        (RaggedArray.from_row_ids, [0, 1], "each of 5 items"),
        (lambda d, ids: RaggedArray.from_row_ids(d, ids, 2), [0, 0, 0, 1, 2], "n_rows"),
        (lambda d, stops: RaggedArray.from_spans(d, [0, 3], stops), [1, 2], "span 1 is 3:2"),
        (lambda d, stops: RaggedArray.from_spans(d, [0, 3], stops), [6, 4], "span 0 is 0:6"),
        (lambda d, starts: RaggedArray.from_spans(d, starts, [1]), [-1], "span 0 is -1:1"),
        (lambda d, offsets: RaggedArray.from_lod(d, [offsets, [0, 5]]), [0, 2], "level 0"),
    ],
)
def test_bad_structure(on, make, argument, message):
    for place in (on, np.asarray):
        with pytest.raises(ValueError, match=message):
            make(on(np.arange(5)), place(argument))


@pytest.mark.parametrize("offsets", [[0.0, 5.0], [False, True]])
def test_offsets_must_be_integers(on, offsets):
    with pytest.raises(TypeError, match="must be integers"):
        RaggedArray(on(np.arange(5)), on(offsets))


def test_data_is_copied_only_when_it_must_be():
    data = np.arange(6, dtype="i4")
    assert np.shares_memory(RaggedArray(data, [0, 6]).data, data)
    misaligned = np.frombuffer(b"\0" + data.tobytes(), "i4", offset=1)
    for odd in (data[::-1].copy()[::-1], data.astype(">i4"), misaligned):
        a = RaggedArray(odd, [0, 6])
        assert a.tolist() == [data.tolist()] and a.dtype == np.int32
        assert a.data.flags.c_contiguous and a.data.flags.aligned


def test_negative_strides(on):
    assert on.rows(np.array([1, 2, 3])[::-1], [1, 2]).tolist() == [[3], [2, 1]]


def test_masked_and_object_data_are_refused():
    with pytest.raises(TypeError, match="Masked"):
        RaggedArray(np.ma.array([1, 2], mask=[0, 1]), [0, 2])
    with pytest.raises(TypeError, match="fixed-size"):
        RaggedArray(np.array([1, 2], object), [0, 2])


def test_offsets_are_private():
    offsets = np.array([0, 2, 5])
    a = RaggedArray(np.arange(5), offsets)
    offsets[1] = 99
    a.lengths[:] = 7
    for view in (a.offsets, a.lod[0]):
        with pytest.raises(ValueError, match="WRITEABLE"):
            view.flags.writeable = True
    assert a.tolist() == [[0, 1], [2, 3, 4]]


def test_rows_are_views():
    a = ragged.array(NESTED)
    assert np.shares_memory(a[2:].data, a.data) and np.shares_memory(a[-2][0], a.data)
    with pytest.raises(IndexError, match="4 rows"):
        a[4]


def test_lod(on):
    a = on.array(NESTED)
    assert a.lod == LoD(a.lod.tolist()) == pickle.loads(pickle.dumps(a.lod)) != a[1:].lod
    assert a.lod != LoD([[0, 1, 2, 5, 6], a.lod[1]])
    assert hash(a.lod) == hash(LoD(a.lod.tolist()))
    assert a.lod.lengths(1).tolist() == [2, 1, 1, 0, 3, 0] and len(a.lod) == 2
    assert a.reverse().lod is a.lod and a.with_data(a.data).lod is a.lod
    with pytest.raises(ValueError, match="describes 7 items"):
        RaggedArray.from_lod(on([1]), a.lod)
    with pytest.raises(ValueError, match="one level"):
        RaggedArray.from_lengths(a.data, a.lod)


def test_arrays_do_not_change_or_pretend_to_be_dense(on):
    a = on.array(EXAMPLE)
    with pytest.raises(TypeError, match="cannot be changed"):
        a[0] = 1
    with pytest.raises(TypeError, match="to_padded"):
        np.asarray(a)
    with pytest.raises(ValueError, match="truth value"):
        bool(a)
    with pytest.raises(ValueError, match="5 items"):
        a.with_data(on([1]))


def test_repr(on):
    where = "" if on.device == "cpu" else ", device='cuda:0'"
    assert repr(on.array([[0.5], []])) == f"RaggedArray([[0.5], []], dtype=float64{where})"
    text = repr(on.rows(np.arange(100_000), [100] * 1000))
    assert text.startswith("RaggedArray([[0, 1, 2, ..., 97, 98, 99],\n")
    assert text.count("\n") == 6 and "99999]]" in text
