"""The manual's tables for pandas, Polars and SciPy, and the differences that the rules list."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import ragged

rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"user": rng.integers(0, 40, 500), "x": rng.integers(0, 9, 500) / 2})
GAPPY = FRAME.assign(x=FRAME.x.where(FRAME.x > 1))
X = pl.col("x")


def grouped(on, frame):
    plan = ragged.group_by(on(frame.user))[1]
    return ragged.take(on(frame.x), plan), plan


@pytest.mark.parametrize(
    ("frame", "ours", "in_pandas", "in_polars"),
    [
        (FRAME, lambda a: a.cummax(1), lambda g: g.cummax(), X.cum_max()),
        (FRAME, lambda a: a.cummin(1), lambda g: g.cummin(), X.cum_min()),
        (GAPPY, lambda a: a.fill_forward(), lambda g: g.ffill(), X.forward_fill()),
        (GAPPY, lambda a: a.fill_backward(), lambda g: g.bfill(), X.backward_fill()),
        (FRAME, lambda a: (a.head(1) * np.nan).concat(a.diff()), lambda g: g.diff(), X.diff()),
        (
            FRAME,
            lambda a: a.rolling(3, "mean"),
            lambda g: g.transform(lambda x: x.rolling(3, min_periods=1).mean()),
            X.rolling_mean(3, min_samples=1),
        ),
        (
            FRAME,
            lambda a: ragged.expand(a.quantile(0.3, 1), a),
            lambda g: g.transform("quantile", 0.3),
            X.quantile(0.3, "linear"),
        ),
        (
            GAPPY,
            lambda a: ragged.expand(np.nanmedian(a, 1), a),
            lambda g: g.transform("median"),
            X.median(),
        ),
        (
            GAPPY,
            lambda a: ragged.expand(np.nanvar(a, 1, ddof=1), a),
            lambda g: g.transform("var"),
            X.var(),
        ),
    ],
)
def test_a_column_by_group(on, frame, ours, in_pandas, in_polars):
    a, plan = grouped(on, frame)
    got = on.host(ragged.ungroup(ours(a), plan))
    np.testing.assert_allclose(got, in_pandas(frame.groupby("user").x))
    np.testing.assert_allclose(got, pl.from_pandas(frame).select(in_polars.over("user"))["x"])


def test_an_as_of_lookup(on):
    known = FRAME.sort_values("x", kind="stable").assign(at=lambda f: f.groupby("user").cumcount())
    asked = pd.DataFrame({"user": np.arange(40), "x": 0.7})
    wanted = pd.merge_asof(asked, known, on="x", by="user")["at"].fillna(-1)
    assert on.list(grouped(on, known)[0].searchsorted(0.7, "right") - 1) == wanted.tolist()


def test_sparse_matrices(on):
    coo = sparse.random_array((30, 20), density=0.1, random_state=0)
    m, dense = coo.tocsr(), rng.random((20, 3))
    columns = ragged.RaggedArray.from_row_ids(on(coo.col), on(coo.row), 30, sorted=False)
    values = ragged.RaggedArray.from_row_ids(on(coo.data), on(coo.row), 30, sorted=False)
    assert ragged.array_equal(columns.sort(), ragged.RaggedArray(on(m.indices), m.indptr))
    product = ragged.embedding_bag(on(dense), columns, weights=values)
    np.testing.assert_allclose(on.host(product), m @ dense)
