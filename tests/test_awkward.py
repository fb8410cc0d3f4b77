import awkward as ak
import numpy as np
import pytest
from helpers import NESTED

import ragged


def test_round_trip_shares_memory():
    a = ragged.array(NESTED).with_data(np.arange(14, dtype="f4").reshape(7, 2))
    there = a.to_awkward()
    assert str(there.type) == "4 * var * var * 2 * float32" and there.tolist() == a.tolist()
    back = ragged.from_awkward(there[2:])
    assert ragged.array_equal(back, a[2:]) and np.shares_memory(back.data, a.data)


@pytest.mark.parametrize(
    "array",
    [
        ak.Array(NESTED)[[2, 0], ::-1],
        ak.Array(NESTED)[:, :, 1:],
        ak.Array([[1, 2], None, [None]])[:1],
        ak.Array([[], []]),
        ak.Array(np.arange(12).reshape(2, 3, 2)),
        ak.to_regular(ak.Array([[[1], []], [[2, 3], [4]]]), 1),
        ak.to_regular(ak.Array([[[1, 2]], []]), 2),
    ],
    ids=lambda array: str(array.type),
)
def test_layouts(array):
    assert ragged.from_awkward(array).tolist() == array.tolist()


@pytest.mark.parametrize("rows", [[[1, None]], [[1], None], [1, 2], [[1, [2]]]], ids=str)
def test_unsupported(rows):
    with pytest.raises(TypeError, match="None|lists of numbers"):
        ragged.from_awkward(ak.Array(rows))


def test_records_are_dicts_that_share_a_lod():
    muons = [[{"pt": 1.5, "hits": [1, 2], "tag": "mu"}, {"pt": None, "hits": [], "tag": ""}], []]
    events = ak.Array([{"run": 7, "muons": muons[1]}, {"run": None, "muons": muons[0]}])[::-1]
    x = ragged.from_awkward(events, fill={"run": -1, "muons.pt": 0})
    assert type(x["run"]) is np.ndarray and x["run"].tolist() == [-1, 7]
    assert {name: a.tolist() for name, a in x["muons"].items()} == {
        "pt": [[1.5, 0], []],
        "hits": [[[1, 2], []], []],
        "tag": [["mu", ""], []],
    }
    assert x["muons"]["pt"].lod is x["muons"]["tag"].lod
    with pytest.raises(TypeError, match="'run'.*fill="):
        ragged.from_awkward(events)
    with pytest.raises(ValueError, match="fill names 'rnu'"):
        ragged.from_awkward(events, fill={"rnu": 0})
    with pytest.raises(TypeError, match="from_awkward"):
        ragged.array(events.muons)


def test_none():
    x = ak.Array([[1.5, None], None, [2.0]])
    assert repr(ragged.from_awkward(x, nulls="empty").tolist()) == "[[1.5, nan], [], [2.0]]"
    assert ragged.from_awkward(ak.Array([[None], []]), fill=3).dtype == np.int64
    records = ak.Array([[{"a": 1, "b": [2]}, None], None])
    x = ragged.from_awkward(records, nulls="empty", fill=9)
    assert (x["a"].tolist(), x["b"].tolist()) == ([[1, 9], []], [[[2], []], []])
