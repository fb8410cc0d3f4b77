"""Runs the manual's table of LoD operators against PaddlePaddle 2.x, where that is installed."""

import numpy as np
import pytest
from test_paddle_table import LINES

import ragged

paddle = pytest.importorskip("paddle")
if not paddle.__version__.startswith("2."):
    pytest.skip("PaddlePaddle 3 has no LoD operators", allow_module_level=True)

# In the order of the table. Its last line is Paddle-Lite's.
CALLS = [
    "nn.sequence_pool(a, 'sum')",
    "nn.sequence_pool(b, 'average')",
    "nn.sequence_pool(b, 'sqrt')",
    "nn.sequence_pool(a, 'max')",
    "nn.sequence_first_step(a)",
    "nn.sequence_last_step(a)",
    "nn.sequence_softmax(zeros)",
    "nn.sequence_slice(a, starts, sizes)",
    "nn.sequence_expand(a, b, ref_level=0)",
    "nn.sequence_expand_as(a_lengths, b)",
    "nn.sequence_enumerate(b_ids, 2, pad_value=9)",
    "nn.sequence_conv(a, 1, 3, bias_attr=False, param_attr=kernel)",
    "erase(a_ids, [7, 1])",
    "nn.sequence_scatter(dense, b_ids, weights)",
    "paddle.nn.functional.sequence_mask(b_lengths)",
    "nn.sequence_pad(b, paddle.full([1], 9.0), 3)[0]",
    "nn.sequence_unpad(dense, paddle.assign(np.int64([1, 0, 2])))",
    "nn.sequence_reshape(pairs, 1)",
    "nn.sequence_reverse(a)",
    "nn.sequence_concat([a, b])",
]


def erase(x, tokens):
    """The operator has no function of its own."""
    block = x.block
    out = block.create_var(dtype=x.dtype)
    block.append_op(
        type="sequence_erase", inputs={"X": x}, outputs={"Out": out}, attrs={"tokens": tokens}
    )
    return out


def in_paddle(call, arrays):
    """The values and offsets that Paddle gives."""
    paddle.enable_static()
    static, place, feed = paddle.static, paddle.CPUPlace(), {}
    kernel = paddle.nn.initializer.Assign(np.float32([[1], [10], [100]]))
    names = {"np": np, "paddle": paddle, "nn": static.nn, "erase": erase, "kernel": kernel}
    main, start = static.Program(), static.Program()
    with static.program_guard(main, start):
        for name, x in arrays.items():
            is_ragged = isinstance(x, ragged.RaggedArray)
            feed[name] = data = x.data.reshape(len(x.data), -1) if is_ragged else x
            if is_ragged:
                feed[name] = paddle.base.create_lod_tensor(data, [x.lengths.tolist()], place)
            shape = (-1, *data.shape[1:]) if is_ragged else data.shape
            names[name] = static.data(name, shape, data.dtype, int(is_ragged))
        out = eval(call, names)
    executor = static.Executor(place)
    executor.run(start)
    (result,) = executor.run(main, feed, [out], return_numpy=False)
    return np.array(result), result.lod()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("line", "call"), list(zip(LINES[:-1], CALLS, strict=True)), ids=CALLS)
def test_line(line, call, seed):
    rng = np.random.default_rng(seed)
    a = ragged.array([rng.integers(0, 9, n) for n in (rng.integers(2, 6), 0, 5)]).astype("f4")
    b = ragged.array([rng.integers(0, 3, n) for n in rng.permutation([0, 2, 3])])
    shared = {
        "a": a,
        "pairs": np.stack([a, -a], -1),
        "dense": rng.random((3, 3), np.float32),
    }
    floats = b.astype("f4")
    theirs = {
        "b": floats,
        "zeros": floats * 0,
        "weights": floats + 5,
        "a_ids": a.astype("i8"),
        "b_ids": b,
        "a_lengths": np.float32(a.lengths)[:, None],
        "b_lengths": np.array(b.lengths),
        "starts": np.int64([[1], [0], [1]]),
        "sizes": np.int64([[1], [0], [2]]),
    }
    wanted, lod = in_paddle(call, shared | theirs)
    names = {"np": np, "ragged": ragged, "RaggedArray": ragged.RaggedArray, "b": b}
    got = eval(line[1], names | shared | {"kernel": np.array([1, 10, 100])})
    if isinstance(got, ragged.RaggedArray):
        assert got.lod.tolist() == lod
        got = got.data
    np.testing.assert_allclose(got.ravel(), wanted.ravel(), rtol=1e-6)
