"""Sums of narrow floats stay within the documented tolerance, however many terms they have.

Equal terms are the hard case, because their rounding errors all point the same way. Expected values
are computed in float64 from the rounded inputs.
"""

import numpy as np
import pytest
from helpers import BFLOAT16, assert_close, split

import ragged
from ragged import primitives
from ragged.backends.numba import schedule

LENGTHS = [3, 0, 12_000, 70]
ITEMS = pytest.mark.parametrize("item", [(), (3,)], ids=["scalars", "wide"])


def tenths(*shape, dtype="f4"):
    return np.full(shape, 0.1).astype(dtype)


def by_row(function, data, lengths=LENGTHS):
    results = [function(row) for row in split(data.astype(float), lengths) if len(row)]
    return np.concatenate(results).astype(data.dtype)


@ITEMS
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("discount", [None, 0.9999])
def test_running_sums(on, item, reverse, discount):
    data = tenths(sum(LENGTHS), *item)

    def running(row):
        factors = (discount or 1.0) ** np.arange(len(row))
        return (row.T * factors.cumsum()[:: -1 if reverse else 1]).T

    got = on.rows(data, LENGTHS).cumsum(1, reverse=reverse, discount=discount)
    assert_close(on.host(got).data, by_row(running, data))


@pytest.mark.parametrize("on", ["numba"], indirect=True)
def test_a_running_sum_over_many_pieces(on, monkeypatch):
    monkeypatch.setattr(schedule, "PIECE_ELEMENTS", 8)
    data = tenths(40_000)
    assert_close(on.rows(data, [40_000]).cumsum(1).data, data.cumsum(dtype=float).astype("f4"))


@ITEMS
@pytest.mark.parametrize("size", [10, 77, 5000, 10**9])
def test_rolling_windows(on, item, size):
    data = tenths(sum(LENGTHS), *item)
    a = on.rows(data, LENGTHS)
    sums = by_row(lambda row: (row.T * np.arange(1, len(row) + 1).clip(0, size)).T, data)
    assert_close(on.host(a.rolling(size, "sum")).data, sums)
    np.testing.assert_array_equal(on.host(a.rolling(size, "mean")).data, data)


@pytest.mark.parametrize("size", [3, 10, 32])
def test_a_rolling_mean_lies_between_the_items_of_its_window(on, size):
    rng, lengths = np.random.default_rng(0), [1, 0, 40, 7, 100] * 8
    data = rng.normal(size=len(lengths)).astype("f4").repeat(lengths)
    data += np.spacing(data) * (rng.random(len(data)) < 0.1)
    data[[20, 90]] = np.inf, np.nan

    def of_windows(function):
        return by_row(
            lambda row: [function(row[max(t - size, 0) : t]) for t in range(1, len(row) + 1)],
            data,
            lengths,
        )

    means = on.host(on.rows(data, lengths).rolling(size, "mean")).data
    assert_close(means, of_windows(np.mean))
    assert not ((means < of_windows(np.min)) | (means > of_windows(np.max))).any()


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16])
def test_half_floats(on, dtype):
    data = tenths(sum(LENGTHS), dtype=dtype)
    a = on.rows(data, LENGTHS)
    assert_close(on.host(a.cumsum(1)).data, by_row(np.cumsum, data))
    assert_close(on.host(a.rolling(5000, "mean")).data, data)


@ITEMS
def test_reductions_and_softmax(on, item):
    data = tenths(12_000, *item)
    data[0] = 2
    a, exact = on.rows(data, [len(data)]), data.astype(float)
    powers = np.exp(exact)
    for got, wanted in [
        (a.sum(1)[0], exact.sum(0)),
        (a.mean(1)[0], exact.mean(0)),
        (a.var(1)[0], exact.var(0)),
        (a.logsumexp(1)[0], np.log(powers.sum(0))),
        (a.softmax(axis=1).data, powers / powers.sum(0)),
        (on.rows(data, [1] * len(data)).sum(0)[0], exact.sum(0)),
    ]:
        assert_close(ragged.to_device(got, "cpu"), wanted.astype("f4"))


def test_the_variance_of_items_far_from_zero(on):
    data = np.random.default_rng(0).normal(10_000, 0.01, 5000).astype("f4")
    assert_close(on.host(on.rows(data, [5000]).var(1)), np.float32([data.astype(float).var()]))


def test_the_mean_of_equal_scalars_is_that_scalar(on_host):
    lengths = range(1, 200)
    means = on_host.rows(tenths(sum(lengths)), lengths).mean(1)
    np.testing.assert_array_equal(means, tenths(len(lengths)))


@ITEMS
def test_long_bags(on, item):
    table, lengths = tenths(2, *item), [12_000, 0, 3001]
    ids = on.rows(np.arange(sum(lengths)) % 2, lengths)
    weights = ids.with_data(on(tenths(sum(lengths))))
    sums = np.multiply.outer(lengths, table[0].astype(float))
    assert_close(on.host(ragged.embedding_bag(on(table), ids)), sums.astype("f4"))
    got = ragged.embedding_bag(on(table), ids, weights=weights)
    assert_close(on.host(got), (sums * np.float32(0.1)).astype("f4"))


@ITEMS
@pytest.mark.parametrize("count", [200, 20_000])
def test_the_gradient_of_a_frequent_id(on, item, count):
    uses = {-5: 100, 0: 63, 1: 64, 2: 65, 7: 128, 150: 6000, count - 1: 129, count: 100}
    ids = np.random.default_rng(0).permutation(np.repeat(list(uses), list(uses.values())))
    totals, weights = tenths(2, *item), tenths(len(ids))
    wanted = np.zeros((count, *item))
    for key in uses.keys() - {-5, count}:
        wanted[key] = uses[key] * float(weights[0]) ** 2
    got = primitives.bag_spread(on(totals), on([0, 10, len(ids)]), on(ids), on(weights), count)
    assert_close(on.host(got), wanted.astype("f4"))


@pytest.mark.parametrize("width", [512, 513, 2049, 200_000])
def test_the_gradient_of_a_weight_on_a_very_wide_item(on, width):
    table = tenths(1, width)
    got = primitives.bag_dot(on(np.ones((1, width), "f4")), on(table), on([0, 1]), on([0]))
    assert_close(on.host(got), table.sum(1, float).astype("f4"))


def test_weighted_counts(on):
    keys, weights = on.rows(np.zeros(12_000, int), [12_000]), tenths(12_000)
    got = on.host(keys.bincount(1, keys.with_data(on(weights))))
    assert_close(got.astype("f4"), np.float32([[weights.sum(dtype=float)]]))


@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_a_bag_whose_weights_sum_to_zero_has_no_mean(on, dtype):
    table, ids = on([[1, 2], [3, 2]], dtype), on.array([[0, 1], [], [0], [0, 1]])
    weights = on.array([[1, -1], [], [0], [1, 3]], dtype)
    got = on.host(ragged.embedding_bag(table, ids, weights=weights, mode="mean"))
    np.testing.assert_array_equal(got, [[np.nan] * 2, [0, 0], [np.nan] * 2, [2.5, 2]])


def test_a_bag_whose_weights_sum_to_zero_adds_no_gradient():
    torch = pytest.importorskip("torch")
    from ragged.torch import tensor

    table = torch.tensor([[1.0], [3.0]], requires_grad=True)
    ids, weights = tensor([[0, 1], [0, 1]]), tensor([[1.0, -1.0], [1.0, 3.0]])
    ragged.embedding_bag(table, ids, weights=weights, mode="mean")[1].sum().backward()
    assert table.grad.tolist() == [[0.25], [0.75]]


@pytest.mark.parametrize("shape", [(3,), (3, 2), (0, 2), (3, 0)])
@pytest.mark.parametrize("bags", [0, 2])
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_bags_with_no_ids_give_a_zero_gradient(device, shape, bags, mode):
    torch = pytest.importorskip("torch")
    from ragged.torch import RaggedTensor

    table = torch.full(shape, torch.nan, device=device, requires_grad=True)
    ids = RaggedTensor.from_lengths(torch.zeros(0, dtype=torch.int64, device=device), [0] * bags)
    got = ragged.embedding_bag(table, ids, mode=mode)
    got.sum().backward()
    assert torch.equal(got, torch.zeros(bags, *shape[1:], device=device))
    assert torch.equal(table.grad, torch.zeros_like(table))


@pytest.mark.parametrize("dtype", ["?", "i1", "f2"])
def test_the_maximum_of_bags_with_no_ids_is_zero(on, dtype):
    got = ragged.embedding_bag(on(np.ones((3, 2), dtype)), on.array([[], []]), mode="max")
    assert_close(on.host(got), np.zeros((2, 2), dtype))
