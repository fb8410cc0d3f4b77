"""Rows that the host's threads share, and results that must not depend on the threads."""

import tracemalloc
from operator import methodcaller

import numpy as np
import pytest
from helpers import assert_close, assert_same, random_values, split

import ragged
from ragged.backends import threads
from ragged.backends.numba import ranks, schedule

pytestmark = pytest.mark.parametrize("on", ["numba"], indirect=True)

LENGTHS = [3, 0, 9000, 2, 2500]
CALLS = {
    "sum": lambda a: a.sum(1),
    "var": lambda a: a.var(1),
    "logsumexp": lambda a: a.logsumexp(1),
    "softmax": lambda a: a.softmax(axis=1).data,
    "log_softmax": lambda a: a.log_softmax(axis=1).data,
    "cumsum": lambda a: a.cumsum(1).data,
    "cumprod": lambda a: a.cumprod(1).data,
    "discounted": lambda a: a.cumsum(1, discount=0.9, reverse=True).data,
    "rolling": lambda a: a.rolling(5, "mean").data,
    "long windows": lambda a: a.rolling(70, "sum").data,
    "across": lambda a: a.sum(0),
}


@pytest.fixture(autouse=True)
def short_pieces(monkeypatch):
    monkeypatch.setattr(schedule, "PIECE_ELEMENTS", 1000)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_number_of_threads_does_not_matter(on, monkeypatch, name, dtype):
    tiny = np.random.default_rng(0).poisson(4, 2000).tolist()
    for lengths in (LENGTHS, [*tiny, 1500, *tiny]):
        a, results = on.rows(random_values(sum(lengths), dtype), lengths), []
        for count in (1, 3, 61):
            monkeypatch.setattr(threads, "_requested", count)
            monkeypatch.setattr(threads, "run", lambda f, tasks: [f(x) for x in tasks[::-1]])
            with np.errstate(all="ignore"):
                results.append(CALLS[name](a))
        assert_same(results[1], results[0])
        assert_same(results[2], results[0])


@pytest.mark.parametrize(
    "call",
    [
        *CALLS.values(),
        *[methodcaller(name, 1) for name in ("any", "argmax", "median", "cummin")],
        *[lambda a: a.topk(3), lambda a: a.find(7), lambda a: a.fill_forward()],
        lambda a: a.with_data(a.data > 0).sum(1),
    ],
)
def test_one_giant_row_is_shared(on, monkeypatch, call):
    a, run, most = on.rows(random_values(200_000, "f4"), [200_000]), threads.run, []
    call(a)
    monkeypatch.setattr(threads, "run", lambda f, tasks: (most.append(len(tasks)), run(f, tasks)))
    call(a)
    assert max(most) >= 3


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    "odd",
    [
        {500: 1e-300, 1200: 1e300, 1300: 1e300, 2500: 1e-300},  # only a piece's product overflows
        {1100: 1e300, 1200: 1e300, 1300: 1e-300, 1400: 1e-300},
        {100: 1e200, 1100: 1e200, 1200: 1e-200},  # only the running one does
        {100: 1e-200, 1100: 1e-200, 1200: 1e200},
        {100: 0, 1500: np.inf},
    ],
)
def test_running_products_overflow_where_numpys_do(on, odd, reverse):
    data, order = np.ones(4000), slice(None, None, -1 if reverse else 1)
    data[list(odd)] = list(odd.values())
    with np.errstate(all="ignore"):
        wanted = data.cumprod()[order]
    assert_close(on.rows(data[order], [4000]).cumprod(1, reverse=reverse).data, wanted)


@pytest.mark.parametrize("item", [(), (2,)])
def test_gaps_and_shares_that_span_whole_pieces(on, item):
    data = random_values(9000, "f4", item)
    data[1500:6500] = np.nan
    a, sources = on.rows(data, [9000]), np.arange(9000)
    for filled, source in ((a.fill_forward(), 1499), (a.fill_backward(), 6500)):
        sources[1500:6500] = source
        assert_same(filled.data, data[sources])
    data[1500:6500] = -np.inf
    a, powers = on.rows(data, [9000]), np.exp(data.astype(float))
    assert_close(a.softmax(axis=1).data, (powers / powers.sum(0)).astype("f4"))
    assert_close(a.log_softmax(axis=1).data, (data - np.log(powers.sum(0))).astype("f4"))


@pytest.mark.parametrize("q", [0, 0.3, 0.5, 1])
def test_quantiles_of_every_length_and_of_a_row_that_misleads_its_sample(on, monkeypatch, q):
    monkeypatch.setattr(ranks, "_SAMPLE", 100)
    lengths = [*range(1, 120)] * 8 + [5000, 4999]
    data = np.random.default_rng(0).permutation(sum(lengths)).astype(float)
    data[-4999::50] = -1
    wanted = [np.quantile(row, q) for row in split(data, lengths)]
    assert_close(on.rows(data, lengths).quantile(q, 1), np.array(wanted))


@pytest.mark.parametrize(
    "call",
    [
        lambda a, index, mask: a.any(1),
        lambda a, index, mask: a.find(7),
        lambda a, index, mask: a.bincount(8),
        lambda a, index, mask: a.sum(0),
        lambda a, index, mask: a[index].data,
        lambda a, index, mask: a.fill_forward(mask).data,
        lambda a, index, mask: a.rolling(8, "sum").data,
        lambda a, index, mask: a.cumsum(1, discount=0.5).data,
    ],
)
def test_no_temporary_is_as_large_as_the_items(on, call):
    a = on.rows(np.arange(10**6, dtype="i4") % 8, [500] * 2000)
    given = a, a.positions(), a > 3
    size = call(*given).nbytes
    ragged.release_memory()
    tracemalloc.start()
    call(*given)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size + 500_000


@pytest.mark.parametrize("width", [5, 100, 300])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_wide_sums_across_chunks_blocks_and_pieces(on, width, dtype):
    lengths, random = [3, 0, 31, 32, 33, 64, 65, 5000, 1, 0], np.random.default_rng(0)
    items = random.integers(-1, 2, (sum(lengths), width)).astype(dtype)  # so every sum is exact
    weights = random.integers(0, 3, len(items)).astype(dtype)
    a, rows = on.rows(items, lengths), split(items.astype("f8"), lengths)
    sums = np.stack([row.sum(0) for row in rows])
    assert_same(a.sum(1), sums.astype(dtype))
    with np.errstate(invalid="ignore"):
        assert_close(a.mean(1), (sums / np.c_[lengths]).astype(dtype))
    ids = on.rows(np.arange(len(items)), lengths)
    weighted = np.stack([w @ row for w, row in zip(split(weights, lengths), rows, strict=True)])
    got = ragged.embedding_bag(items, ids, weights=ids.with_data(weights))
    assert_same(got, weighted.astype(dtype))
