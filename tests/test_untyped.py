"""An array made of empty lists has no say in a dtype, and neither has one made only from it."""

import copy
import pickle

import numpy as np
import pytest

import ragged
from ragged import RaggedArray

# `u` is two empty rows, and `typed` is the same with the dtype float64.
KEEP_UNDECIDED = [
    "ragged.concatenate([u, u])",
    "ragged.concatenate([u, u], axis=1)",
    "ragged.concatenate([u[:0], u[:0]])",
    "np.concatenate([u, u])",
    "u.concat(u)",
    "ragged.take(u, [1, 0, 1])",
    "ragged.take(u, on.array([[1], [0]])).flatten(1)",
    "ragged.expand(u, typed)",
    "ragged.cartesian(u, typed)[0]",
    "ragged.cartesian(typed, u)[1]",
    "RaggedArray.from_spans(u, [0], [2]).flatten(1)",
    "RaggedArray.from_row_ids(u, [1, 0], sorted=False).flatten(1)",
    "RaggedArray.from_lengths(u, [2]).flatten(1)",
    "RaggedArray.from_padded([[], []], [0, 0]).to_device(on.device)",
    "RaggedArray.from_padded([[], []], mask=[[], []]).to_device(on.device)",
    "np.where(u > 0, u, u)",
    "np.take_along_axis(u, u, 1)",
    "np.zeros_like(u)",
    "np.nan_to_num(u)",
    "-u + u",
    "u[::-1].reverse().sort().head(1).copy()",
    "u.cumsum(axis=1)",
    "u.combinations(2)[0]",
    "ragged.array(u)",
    "copy.deepcopy(pickle.loads(pickle.dumps(u)))",
]
DECIDE_ON_FLOAT64 = [
    "ragged.concatenate([u, typed])",
    "np.concatenate([u, typed])",
    "u.concat(typed)",
    "u + typed",
    "typed + u",
    "u * 0.5",
    "np.divmod(u, typed)[0]",
    "np.where(u, typed, typed)",
    "np.zeros_like(u, dtype='f8')",
    "u.astype('f8')",
    "ragged.expand(on([0.5, 1.5]), u)",
    "ragged.take(on([0.5]), u)",
    "ragged.cartesian(u, typed)[1]",
]


@pytest.mark.parametrize(
    ("calls", "dtype"), [(KEEP_UNDECIDED, np.int16), (DECIDE_ON_FLOAT64, np.float64)]
)
def test_the_dtype_beside_integers(on, calls, dtype):
    names = {"np": np, "ragged": ragged, "RaggedArray": RaggedArray, "copy": copy, "pickle": pickle}
    names |= {"on": on, "u": on.array([[], []]), "typed": on.array([[], []], "f8")}
    for call in calls:
        joined = ragged.concatenate([eval(call, names), on.array([[5, 6]], "i2")])
        assert (joined.dtype, joined.tolist()[-1]) == (dtype, [5, 6]), call


def test_batches_with_no_rows_joined_in_stages():
    none = ragged.concatenate([ragged.array([]), ragged.array([])])
    joined = ragged.concatenate([none, ragged.array([[2**60 + 1, 6]])])
    assert (joined.dtype, joined.tolist()) == (np.int64, [[2**60 + 1, 6]])


def test_tensors():
    torch = pytest.importorskip("torch")
    from ragged.torch import tensor

    u, ids = tensor([[], []]), tensor([[2**40 + 1]])
    for made in (
        u.reverse(),
        u.to("cpu"),
        ragged.concatenate([u, u]),
        torch.cat([u, u]),
        u.concat(u),
    ):
        assert made.dtype == torch.float32
        assert ragged.concatenate([made, ids]).dtype == torch.int64
    assert ragged.concatenate([u.to(torch.float32), ids]).dtype.is_floating_point
    assert ragged.concatenate([u.to_array(), ids.to_array()]).dtype == np.int64
