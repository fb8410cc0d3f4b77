"""`numpy.isin` with a large set, and the ranking and reading of many strings, against Python."""

import sys

import guarded
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import ragged
from ragged import primitives
from ragged.primitives import reference

rng = np.random.default_rng(0)


def check_isin(data, values):
    known = set(values.ravel().tolist())
    wanted = [x in known for x in data.ravel().tolist()]
    a = ragged.RaggedArray.from_lengths(data, [0, len(data)])
    found = np.isin(a, values).data
    assert (found.shape, found.dtype, found.ravel().tolist()) == (data.shape, bool, wanted)
    assert np.isin(a, values, invert=True).data.ravel().tolist() == [not x for x in wanted]


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8", "u8", "f2", "f4", "f8"])
def test_isin_compares_values_of_any_two_dtypes_exactly(on_host, dtype):
    whole = [0, 1, -1, 255, 2**16 + 1, 2**24 + 1, 2**32, 2**53 + 1, 2**63 - 1, -(2**63)]
    whole = np.array([*whole, *rng.integers(-100, 100, 60)])

    @np.errstate(all="ignore")
    def numbers(dtype):
        odd = [-0.0, 0.5, 0.1, np.nan, np.inf, -np.inf] if dtype[0] == "f" else []
        return np.concatenate([whole.astype(dtype), np.array(odd, dtype)])

    for other in (dtype, "?", "i2", "i8", "u8", "f4", "f8"):
        for values in (numbers(other)[::2], numbers(other)[1::2], numbers(other)[10:]):
            check_isin(numbers(dtype), values)


def test_isin_edges(on_host):
    for zero in (0.0, -0.0):
        check_isin(np.array([0.0, -0.0, np.nan, 1]), np.array([zero, np.nan] * 20))
    check_isin(np.arange(5), np.arange(30) + 0.5)  # no value is left to put in the table
    check_isin(np.arange(0), np.arange(30))
    check_isin(np.arange(600).reshape(100, 2, 3), np.arange(0, 900, 5).reshape(2, 90))
    check_isin(np.arange(600), np.full(5000, 7))


@pytest.mark.parametrize("step", [1, 2**32, 2**46, 0x9E3779B97F4A7C15])
def test_isin_with_keys_in_a_pattern_on_every_thread(on_host, step):
    keys = np.arange(60_000, dtype="u8") * np.uint64(step)
    check_isin(rng.choice(keys, 40_000), rng.choice(keys, 40_000))


def hash_table(keys):
    """The compiled back end's table of `keys`, and its kernel for lookups."""
    pytest.importorskip("numba")
    from ragged.backends.numba import hashing
    from ragged.backends.numba.call import Call

    call = Call(keys.dtype, (), True, [])
    insert, find = (hashing._probe_kernel(call, inserts) for inserts in (True, False))
    return hashing._Table(insert, keys), find


@pytest.mark.parametrize("step", [1, 2**16, 2**32, 2**46])
def test_keys_in_a_pattern_spread_over_the_table(step):
    """A lookup walks to the end of a run of used slots, so long runs would make it quadratic."""
    table, _ = hash_table(np.arange(2**17) * step)
    empty_slots = np.flatnonzero(table.slots == 0)
    assert len(empty_slots) == 2**17 and np.diff(empty_slots).max() < 200


@pytest.mark.parametrize("width", [3, 8, 21])
def test_an_equal_hash_is_not_enough(width):
    """Changing one byte of an item after it was inserted makes a collision of hashes."""
    characters = (np.arange(50, dtype="u1") + 1).repeat(width).reshape(50, width)
    keys = characters.view(f"S{width}")[:, 0]
    (table, find), wanted = hash_table(keys), keys.copy()
    characters[range(width), range(width)] = 255
    found = table.probe(find, wanted, np.dtype(bool))
    assert found.tolist() == [i >= width for i in range(50)]


def words(alphabet, longest, count, prefix=""):
    """`count` strings, a third of them distinct."""
    made = rng.choice(list(alphabet), (count // 3 + 1, longest)).tolist()
    distinct = [prefix + "".join(x[: rng.integers(longest + 1)]) for x in made]
    return [distinct[i] for i in rng.integers(0, len(distinct), count)]


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("width", [1, 2, 3, 4, 7, 8, 9, 16, 21])
def test_ranks_of_bytes_of_every_width(on_host, width):
    for side in ("start", "end"):
        text = rng.choice(np.array([0, 1, 97, 255], "u1"), (1500, width)).view(f"S{width}")[:, 0]
        text = guarded.copy(rng.choice(text, 4000), side)
        assert primitives.rank_text(text).tolist() == reference.rank_text(text.tolist())


@pytest.mark.parametrize(
    "strings",
    [
        [],
        [""] * 2000,
        words("ab", 3, 5),
        words("0123456789", 8, 40_000, "user_"),
        words("aé\ud800\U0010ffff", 9, 4000),
        words("az", 40, 4000),  # longer than the prefix that fits in an integer
        words("ab", 9, 4000, "x" * 200),
        [f"{i:05}" for i in range(4000, 0, -1)],
    ],
    ids=range(8),
)
def test_ranks_of_strings(on_host, strings):
    assert primitives.rank_text(np.array(strings, "U")).tolist() == reference.rank_text(strings)


def check_groups(column, strings):
    rows = {key: [] for key in sorted(set(strings))}
    for i, key in enumerate(strings):
        rows[key].append(i)
    keys, plan = ragged.group_by(column)
    assert keys.dtype == np.array(strings).dtype.newbyteorder("=")
    assert (keys.tolist(), plan.tolist()) == (list(rows), list(rows.values()))


FORMS = {
    "list": list,
    "strided": lambda x: np.array(x).repeat(2)[::2],
    "byte-swapped": lambda x: np.array(x).astype(np.array(x).dtype.newbyteorder()),
    "StringDType": lambda x: np.array(x, "T"),
    "objects": lambda x: np.array(x, object),
    "pandas": lambda x: pd.Series(x, dtype="string[pyarrow]"),
    "pandas index": lambda x: pd.Index(x, dtype="string[pyarrow]"),
    "pandas objects": lambda x: pd.Series(x, dtype=object),
    "pandas categories": lambda x: pd.Series(x, dtype="category"),
    "Polars": pl.Series,
    "Arrow slice": lambda x: pa.array(["before all the others", *x, "after"])[1:-1],
    "Arrow chunks": lambda x: pa.chunked_array([x[:1200], [], x[1200:]], pa.large_string()),
}


@pytest.mark.parametrize("form", FORMS)
def test_group_by_strings_in_every_form(on_host, form):
    for strings in (
        words("abc", 6, 2500),
        words("aé😀", 6, 2500),
        [""] * 2500,
        [*words("ab", 3, 2500), "a\0b"],
    ):
        check_groups(FORMS[form](strings), strings)


def test_group_by_binary_values(on_host):
    values = [x.encode("latin-1") for x in words("a\xff", 6, 2500)]
    for column in (values, pa.array(values), pl.Series(values)):
        check_groups(column, values)


@pytest.mark.parametrize("form", ["list", "objects", "pandas", "pandas objects", "Polars"])
def test_one_bad_value_among_many_strings_is_refused(form):
    strings = words("abc", 6, 2500)
    with pytest.raises(ValueError, match="zero byte"):
        ragged.group_by(FORMS[form]([*strings, "a\0"]))
    with pytest.raises((TypeError, ValueError), match="None|null"):
        ragged.group_by(FORMS[form]([*strings, None]))
    with pytest.raises(TypeError, match="among strings"):
        ragged.group_by([*strings, 5])


def test_nulls_among_many_arrow_strings_take_the_fill():
    strings = words("abc", 3, 2500)
    got = ragged.from_arrow(pa.array([[None, *strings], [None]]), fill="none")
    assert got.tolist() == [["none", *strings], ["none"]]
