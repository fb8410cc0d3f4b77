import tracemalloc
import warnings

import numpy as np
import onnx
import pytest
from helpers import assert_same, random_bytes
from hypothesis import given
from hypothesis import strategies as st

import ragged
from ragged import padded


def check_sequence_operators(on, steps, lengths, item):
    x = random_bytes(steps, "f4", (len(lengths), *item))
    flipped, moved = x.copy(), np.zeros_like(x)
    for b, n in enumerate(lengths):
        flipped[:n, b], moved[steps - n :, b] = x[:n, b][::-1], x[:n, b]
    for function, wanted in ((padded.reverse_sequence, flipped), (padded.shift_sequence, moved)):
        assert_same(on.host(function(on(x), on(lengths, "i8"))), wanted)
        got = function(on(x.swapaxes(0, 1)), lengths, batch_axis=0, time_axis=1)
        assert_same(on.host(got), wanted.swapaxes(0, 1))
    last = np.full(x.shape[1:], -1, x.dtype)
    for b in np.flatnonzero(lengths):
        last[b] = x[lengths[b] - 1, b]
    assert_same(on.host(padded.last_valid(on(x.swapaxes(0, 1)), lengths, fill=-1)), last)
    got = padded.last_valid(on(x), on(lengths, "i8"), batch_axis=1, time_axis=0, fill=-1)
    assert_same(on.host(got), last)


def check_output_operators(on, steps, lengths, item):
    for directions, reverse in ((1, False), (1, True), (2, False)):
        y = random_bytes(steps, "f4", (directions, len(lengths), *item))
        shifted, last = np.zeros_like(y), np.zeros(y.shape[1:], y.dtype)
        for d, b in np.ndindex(directions, len(lengths)):
            n, backward = lengths[b], reverse or d == 1
            shifted[:n, d, b] = y[steps - n :, d, b] if backward else y[:n, d, b]
            if n:
                last[d, b] = y[0 if backward else n - 1, d, b]
        assert_same(on.host(padded.shift_output(on(y), lengths, reverse=reverse)), shifted)
        assert_same(on.host(padded.last_output(on(y), lengths, reverse=reverse)), last)


@pytest.mark.parametrize("item", [(), (3,)])
@given(data=st.data(), steps=st.integers(0, 6))
def test_definitions(on, data, steps, item):
    lengths = data.draw(st.lists(st.integers(0, steps), max_size=5))
    check_sequence_operators(on, steps, lengths, item)
    check_output_operators(on, steps, lengths, item)


def test_across_blocks(on):
    lengths = np.random.default_rng(0).integers(0, 141, 300).tolist()
    check_sequence_operators(on, 140, lengths, ())
    check_output_operators(on, 140, lengths, ())


def test_length_zero_leaves_a_row_written(on):
    got = padded.reverse_sequence(on([[1, 2, 3], [4, 5, 6]]), [0, 2], batch_axis=0, time_axis=1)
    assert on.list(got) == [[1, 2, 3], [5, 4, 6]]


def test_last_valid_takes_an_item_as_its_fill_and_checks_its_arguments(on):
    x = on(np.arange(8).reshape(2, 2, 2))
    assert on.list(padded.last_valid(x, [0, 1], fill=[8, 9])) == [[8, 9], [4, 5]]
    with pytest.raises(ValueError, match=r"lengths\[1\] is 3"):
        padded.last_valid(x, [0, 3])
    with pytest.raises(ValueError, match="fill"):
        padded.last_valid(x, [0, 1], fill=0.5)


def test_last_valid_does_not_copy_a_strided_batch():
    x = np.arange(1e6).reshape(1000, 10, 100).swapaxes(0, 1)[..., ::2]
    padded.last_valid(x, range(10))  # a first call may load modules
    tracemalloc.start()
    got = padded.last_valid(x, [1000] * 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same(got, x[:, -1])
    assert peak < x.nbytes / 10


def test_errors(on):
    x = on([[1, 2]])
    for lengths, message in (([3], r"lengths\[0\] is 3"), ([-1], "negative"), ([1, 1], "1 rows")):
        for place in (on, list):
            with pytest.raises(ValueError, match=message):
                padded.reverse_sequence(x, place(lengths), batch_axis=0, time_axis=1)
    with pytest.raises(ValueError, match="0 and 1"):
        padded.shift_sequence(x, [1], batch_axis=0, time_axis=0)
    with pytest.raises(ValueError, match="3 or more axes"):
        padded.last_output(x, [1])


def test_a_padded_bidirectional_rnn_equals_each_sequence_alone(on):
    rng = np.random.default_rng(0)
    sequences = [rng.normal(size=(n, 3)) for n in (5, 0, 1, 3)]
    w, u = rng.normal(size=(2, 3, 4)), rng.normal(size=(2, 4, 4))

    def run(x, d):
        state, states = np.zeros((*x.shape[1:-1], 4)), np.zeros((*x.shape[:-1], 4))
        for t in range(len(x))[:: -1 if d else 1]:
            state = states[t] = np.tanh(x[t] @ w[d] + state @ u[d])
        return states

    a = on.array(sequences)
    x = a.to_padded(time_major=True, fill=99)
    y = np.stack([run(on.host(x), 0), run(on.host(padded.shift_sequence(x, a.lod)), 1)], 1)
    aligned = padded.shift_output(on(y), a.lod)
    outputs, last = on.host(aligned), on.host(padded.last_output(aligned, a.lod))
    for b, sequence in enumerate(sequences):
        for d in (0, 1):
            alone = run(sequence, d)
            np.testing.assert_allclose(outputs[: len(alone), d, b], alone)
            assert not outputs[len(alone) :, d, b].any()
            np.testing.assert_allclose(last[d, b], alone[0 if d else -1] if len(alone) else 0)


@pytest.fixture(scope="module")
def onnx_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        return [
            case for case in collect_testcases("ReverseSequence") if "reversesequence" in case.name
        ]


def test_onnx_node_cases(on, onnx_cases):
    assert len(onnx_cases) >= 2
    for case in onnx_cases:
        for inputs, (wanted,) in case.data_sets:
            got = ragged.onnx.run_node(case.model.graph.node[0], *map(on, inputs))
            assert_same(on.host(got), wanted)


def test_onnx_lengths_as_an_attribute(on):
    x = on([[1, 2], [3, 4]])
    for lengths in ([2, 1], onnx.numpy_helper.from_array(np.array([2, 1]))):
        node = onnx.helper.make_node("ReverseSequence", ["x"], ["y"], sequence_lens=lengths)
        assert on.list(ragged.onnx.run_node(node, x)) == [[3, 2], [1, 4]]
    with pytest.raises(ValueError, match="sequence_lens"):
        ragged.onnx.run_node(onnx.helper.make_node("ReverseSequence", ["x"], ["y"]), x)
    with pytest.raises(ValueError, match="not Relu"):
        ragged.onnx.run_node(onnx.helper.make_node("Relu", ["x"], ["y"]), x)


@pytest.mark.parametrize("dtype", [object, np.dtypes.StringDType(), "U2"], ids=str)
def test_onnx_reverses_strings(dtype):
    from onnx.helper import make_node

    node = make_node("ReverseSequence", ["x", "n"], ["y"], batch_axis=0, time_axis=1)
    x = np.array([["a", "bb", "c"], ["d", "e", "f"]], dtype)
    y = ragged.onnx.run_node(node, x, np.array([2, 3]))
    assert (y.dtype, y.tolist()) == (x.dtype, [["bb", "a", "c"], ["f", "e", "d"]])
