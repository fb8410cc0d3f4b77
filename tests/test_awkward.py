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
