"""The remedy in an error message works."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import EXAMPLE, NESTED

import ragged
from ragged import RaggedArray

# A failing call, code that its message must hold, and a test of that code's result.
REMEDIES = [
    ("np.ptp(full, axis=1)", "[numpy.ptp(row) for row in a.to_host()]", "x == [5, 7]", "full"),
    ("np.ptp(a)", "numpy.ptp(a.to_host().data)", "x == 7", "a"),
    (
        "np.interp(a, xp, fp)",
        "[numpy.interp(row, xp, fp) for row in a.to_host()]",
        "[row.tolist() for row in x] == [[4, 14], [], [10, 2, 16]]",
        "a",
    ),
    (
        "np.interp(a, xp, fp=fp, left=-1)",
        "numpy.interp(a.to_host().data, xp, fp=fp, left=-1)",
        "a.with_data(x).tolist() == [[4, 14], [], [10, 2, 16]]",
        "a",
    ),
    (
        "np.convolve(full, v)",
        "[numpy.convolve(a_row, v_row) for a_row, v_row in zip(a.to_host(), v.to_host())]",
        "[row.tolist() for row in x] == [[4, 14], [15, 3, 24]]",
        "full",
    ),
    (
        "np.linalg.norm(deep, 1, -1)",
        "[numpy.linalg.norm(row, 1) for row in a.to_host().flatten(1)]",
        "x == [sum(row) for rows in deep.tolist() for row in rows]",
        "deep",
    ),
    ("np.vstack([a, a])", "a.to_host().to_padded()", "np.vstack([x, x]).shape == (6, 3)", "a"),
    ("np.where(a > 4)", "a.positions()[mask]", "x.tolist() == [[1], [], [0, 2]]", "a"),
    ("ragged.pack(a.lengths, 2)", "a.head(2)", "len(ragged.pack(x.lengths, 2)) == 2", "a"),
    ("ragged.pack(a.lengths, 2)", "a.chunk(2).flatten(1)", "x.max_length == 2", "a"),
    ("deep.sort(axis=1)", "a.flatten(2)", "x.sort(axis=1).tolist()[0] == [1, 2, 3]", "deep"),
    ("wide.sort()", "a[a[..., 0, 0].argsort()]", "x[0, 0].tolist() == [[-2, -2]]", "wide"),
    ("a[:, None]", "a[..., None]", "x.shape == (3, None, 1)", "a"),
    ("a.to_padded(2)", "truncation_side='right'", "a.to_padded(2, **x).shape == (3, 2)", "a"),
    (
        "RaggedArray.from_row_ids(place([1, 2]), row_ids)",
        "numpy.unique(row_ids, return_inverse=True)[1]",
        "RaggedArray.from_row_ids(place([1, 2]), x).tolist() == [[1], [2]]",
        "a",
    ),
]


@pytest.mark.parametrize(("call", "remedy", "test", "subject"), REMEDIES)
def test_following_the_message(on, call, remedy, test, subject):
    a = on.array(EXAMPLE)
    names = {"np": np, "numpy": np, "ragged": ragged, "RaggedArray": RaggedArray, "place": on}
    names |= {"a": a, "full": a[::2], "deep": on.array(NESTED), "mask": a > 4, "row_ids": [-5, 3]}
    names |= {"xp": [0, 10], "fp": [0, 20], "v": on.array([[2], [3]])}
    names["wide"] = on.array([-np.ones((2, 1, 2)).cumsum(0)])
    with pytest.raises((TypeError, ValueError, IndexError)) as caught:
        eval(call, names)
    assert remedy in str(caught.value)
    code = f"dict({remedy})" if remedy.startswith("truncation") else remedy
    assert eval(test, names | {"x": eval(code, names | {"a": names[subject]})})


def test_messages_name_the_true_cause(tmp_path):
    a = ragged.array(EXAMPLE)
    pq.write_table(pa.table({"x": EXAMPLE}), tmp_path / "rows")
    for call, message in [
        (lambda: a.slice(a), "must be dense, not ragged"),
        (lambda: RaggedArray.from_row_ids(a.data, a.row_ids()), r"pass its \.data"),
        (lambda: ragged.load(tmp_path / "rows"), "Parquet file. Use ragged.read_parquet"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


@pytest.mark.cuda
def test_moving_what_is_in_the_wrong_place(gpu):
    a, x = gpu.array(EXAMPLE), np.ones((3, 1))
    with pytest.raises(ValueError, match=r"ragged.to_device\(x, 'cuda:0'\)"):
        a * x
    assert (a * ragged.to_device(x, "cuda:0")).tolist() == EXAMPLE
