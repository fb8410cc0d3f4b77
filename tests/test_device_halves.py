"""The GPU kernels that move several float16 or bfloat16 elements at once."""

import numpy as np
import pytest

import ragged

pytestmark = pytest.mark.cuda


@pytest.fixture(params=["float16", "bfloat16"])
def dtype(request):
    if request.param == "bfloat16":
        return np.dtype(pytest.importorskip("ml_dtypes").bfloat16)
    return np.dtype(np.float16)


def on_device(x, skip):
    """`x` on the GPU, starting `skip` elements after an aligned address."""
    padded = np.concatenate([np.zeros(skip, x.dtype), x.ravel()])
    return ragged.to_device(padded)[skip:].reshape(x.shape)


def assert_same(got, wanted):
    """Equal bit for bit, except that any NaN matches any other."""
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    got, wanted = got.astype("f4"), wanted.astype("f4")
    np.testing.assert_array_equal(got, wanted)
    assert (np.signbit(got) == np.signbit(wanted))[~np.isnan(wanted)].all()


@pytest.mark.parametrize("skip", [0, 1])
def test_every_value_rounds_as_on_the_host(gpu, dtype, skip):
    x = np.arange(2**16 + 3).astype("u2").view(dtype)  # the last thread has only three elements
    y = np.random.default_rng(0).permutation(x)
    a, b = on_device(x, skip), on_device(y, 0)
    functions = [np.add, np.multiply, np.less, lambda a, b: np.where(a > b, a, b)]
    functions += [lambda a, b: a * dtype.type(1.5), lambda a, b: a.astype("f4")]
    with np.errstate(all="ignore"):
        for function in functions:
            assert_same(function(a, b).to_host(), function(x, y))
        ties = (x.astype("f4")[1:] + x.astype("f4")[:-1]) / 2
        assert_same(on_device(ties, skip).astype(dtype).to_host(), ties.astype(dtype))


def test_nan_has_the_same_bits_at_every_position(gpu, dtype):
    result = (on_device(np.full(11, np.inf, dtype), 0) * dtype.type(0)).to_host()
    assert np.isnan(result).all() and len(set(result.view("u2").tolist())) == 1


@pytest.mark.parametrize("width", [1, 3, 12, 16, 21])
def test_operands_that_are_broadcast_or_of_another_dtype(gpu, dtype, width):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(9, 5, width)).astype(dtype)
    others = [rng.normal(size=shape).astype(dtype) for shape in [width, (9, 1, 1), (5, 1), 1]]
    for y in (*others, rng.integers(-9, 9, x.shape, "i1"), x > 0):
        for skip in (0, 2):
            assert_same((on_device(x, 0) * on_device(y, skip)).to_host(), x * y)


@pytest.mark.parametrize(("width", "skip"), [(70, 0), (70, 1), (35, 0)])
def test_reductions_of_wide_items(gpu, dtype, width, skip):
    offsets = np.cumsum([0, 3, 0, 300, 1, 16, 40, 0])  # a tile has 128 items
    x = np.random.default_rng(0).integers(-8, 9, (offsets[-1], width)).astype(dtype)
    x[1, 2], x[200, 5], x[330, -1] = np.nan, np.nan, np.inf  # none may reach the next column
    a, rows = ragged.RaggedArray(on_device(x, skip), offsets), np.split(x, offsets[1:-1])
    for name, tolerance in ("sum", 0), ("max", 0), ("var", 1e-2):
        with np.errstate(invalid="ignore"):
            wanted = [getattr(r.astype("f8"), name)(0) if len(r) else [7] * width for r in rows]
        got = getattr(a, name)(axis=1, fill=7).to_host()
        assert got.dtype == dtype
        wanted = np.array(wanted).astype(dtype)
        np.testing.assert_allclose(got.astype("f4"), wanted.astype("f4"), tolerance)


def test_bags_of_wide_items(gpu, dtype):
    rng, offsets = np.random.default_rng(0), np.cumsum([0, 3, 0, 200, 5])
    table, ids = rng.integers(-8, 9, (20, 70)).astype(dtype), rng.integers(0, 20, offsets[-1])
    weights = rng.integers(-2, 3, len(ids)).astype(dtype)
    bags = ragged.RaggedArray(ids, offsets).to_device()
    for given in (None, bags.with_data(ragged.to_device(weights))):
        terms = table[ids].astype("f8") * (1 if given is None else weights[:, None].astype("f8"))
        wanted = np.array([row.sum(0) for row in np.split(terms, offsets[1:-1])]).astype(dtype)
        got = ragged.embedding_bag(ragged.to_device(table), bags, mode="sum", weights=given)
        np.testing.assert_array_equal(got.to_host(), wanted)
