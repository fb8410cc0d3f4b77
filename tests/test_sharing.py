"""Whether a result shares memory with a dense argument does not depend on the rows' lengths."""

import numpy as np
import pytest

import ragged
from ragged import RaggedArray

# `flat` has six items and `grid` is its (2, 3) view. `a` wraps `flat` in rows of `lengths`.
COPIES = [
    "RaggedArray.from_padded(grid, np.minimum(lengths, 3))",
    "RaggedArray.from_padded(grid, a.head(3).lod)",
    "RaggedArray.from_padded(grid, np.minimum(lengths, 3), padding_side='left')",
    "RaggedArray.from_padded(grid, mask=a.to_mask(3, truncation_side='right'))",
    "RaggedArray.from_padded(flat.reshape((6, 1)), [sum(lengths)], time_major=True)",
    "RaggedArray.from_spans(flat, [0, lengths[0]], [lengths[0], 6])",
    "RaggedArray.from_row_ids(flat, a.row_ids().data, sorted=False)",
    "ragged.array([flat[: lengths[0]], flat[lengths[0] :]])",
    "ragged.array([flat])",
    "ragged.array(grid)",
    "ragged.take(flat, a - 1)",
    "ragged.expand(flat, RaggedArray.from_lengths(flat, [1] * 6))",
    "ragged.concatenate([a])",
    "ragged.concatenate([a, a[:0]])",
    "a.head(0).concat(grid)",
    "ragged.group_by(flat)[0]",
    "ragged.padded.shift_sequence(grid, np.minimum(lengths, 3), batch_axis=0, time_axis=1)",
    "ragged.padded.reverse_sequence(grid, [1, 1], batch_axis=0, time_axis=1)",
    "ragged.padded.shift_output(flat.reshape((3, 1, 2)), np.minimum(lengths, 3))",
    "ragged.padded.last_output(flat.reshape((1, 1, 6)), [1] * 6)",
    "a.to_padded()",
    "a.head(6)",
    "a[a > 0]",
    "a[np.array([0, 1])]",
    "a.shift_left(0)",
    "a.sort()",
    "a.unique()",
]


def address(x):
    interface = x.__array_interface__ if isinstance(x, np.ndarray) else x.__cuda_array_interface__
    return interface["data"][0]


@pytest.mark.parametrize("lengths", [[3, 3], [4, 2], [6, 0]])
def test_these_calls_always_copy(on, lengths):
    flat = on(np.arange(1, 7))
    names = {"np": np, "ragged": ragged, "RaggedArray": RaggedArray, "lengths": lengths}
    names |= {"flat": flat, "grid": flat.reshape((2, 3))}
    names["a"] = a = RaggedArray.from_lengths(flat, lengths)
    assert address(a.data) == address(flat)
    for call in COPIES:
        result = eval(call, names)
        data = result.data if isinstance(result, RaggedArray) else result
        assert not 0 <= address(data) - address(flat) < flat.nbytes, call


def test_a_padded_buffer_can_be_reused(on_host):
    buffer = np.arange(1, 7).reshape(2, 3)
    rows = RaggedArray.from_padded(buffer, [3, 3])
    buffer[:] = 0
    assert rows.tolist() == [[1, 2, 3], [4, 5, 6]]
