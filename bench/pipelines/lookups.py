"""Looking things up: embeddings by id, a table's rows by key, and hashes in a set."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import polars as pl

import ragged

from . import Job


def _in_rows(data: np.ndarray, mean_length: int, rng: np.random.Generator) -> ragged.RaggedArray:
    cuts = np.sort(rng.integers(0, len(data), len(data) // mean_length))
    return ragged.RaggedArray(data, np.concatenate([[0], cuts, [len(data)]]))


@contextmanager
def embedding_bag(scale: float) -> Iterator[Job]:
    import torch

    rng = np.random.default_rng(0)
    table = rng.standard_normal((int(200_000 * scale), 64), np.float32)
    ids = _in_rows(rng.integers(0, len(table), int(500_000 * scale)), 25, rng)

    # PyTorch reads the same table, so that both sides get the same size of memory pages.
    def in_torch(dtype: torch.dtype) -> Callable[[], torch.Tensor]:
        flat, offsets = (torch.tensor(np.array(x), dtype=dtype) for x in (ids.data, ids.offsets))
        bag, weight = torch.nn.functional.embedding_bag, torch.from_numpy(table)
        return lambda: bag(flat, weight, offsets, mode="sum", include_last_offset=True)

    yield Job(
        lambda: ragged.embedding_bag(table, ids),
        [("PyTorch", in_torch(torch.int64)), ("PyTorch", in_torch(torch.int32))],
        lambda ours, theirs: np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-3),
        goal=1,
    )


def _check_groups(ours: Any, theirs: pl.DataFrame) -> None:
    keys, plan = ours
    rows = theirs["index"]
    np.testing.assert_array_equal(keys, np.array(theirs["key"].to_list(), keys.dtype.kind))
    np.testing.assert_array_equal(plan.lengths, rows.list.len().fill_null(0).to_numpy())
    np.testing.assert_array_equal(plan.data, rows.explode().drop_nulls().to_numpy())


def _row_indices(frame: pl.DataFrame) -> pl.LazyFrame:
    return frame.lazy().with_row_index().group_by("key").agg("index")


def _on_each_engine(query: pl.LazyFrame) -> list[tuple[str, Callable[[], pl.DataFrame]]]:
    return [
        ("Polars", lambda: query.collect(engine="in-memory")),
        ("Polars", lambda: query.collect(engine="streaming")),
    ]


@contextmanager
def group_by_strings(
    held_as: Callable[[pl.Series], Any], goal: float | None, scale: float
) -> Iterator[Job]:
    """A million events of 100,000 users. Polars always starts from its own column."""
    rng = np.random.default_rng(0)
    users = rng.choice(10**8, int(100_000 * scale), replace=False)
    events = rng.choice(users, int(1_000_000 * scale))
    frame = pl.DataFrame({"key": [f"user_{user:08}" for user in events.tolist()]})
    keys = held_as(frame["key"])
    peers = _on_each_engine(_row_indices(frame).sort("key"))
    yield Job(lambda: ragged.group_by(keys), peers, _check_groups, goal)


@contextmanager
def group_by_given_groups(scale: float) -> Iterator[Job]:
    """A million events, lined up with a table of 100,000 users. Some of each have no match."""
    rng = np.random.default_rng(0)
    users = rng.choice(10**9, int(120_000 * scale), replace=False)
    keys = rng.choice(users[len(users) // 12 :], int(1_000_000 * scale))
    groups = users[: int(100_000 * scale)]
    rows = _row_indices(pl.DataFrame({"key": keys}))
    query = pl.LazyFrame({"key": groups}).join(rows, "key", "left", maintain_order="left")
    yield Job(
        lambda: ragged.group_by(keys, groups=groups), _on_each_engine(query), _check_groups, None
    )


@contextmanager
def isin_large_set(scale: float) -> Iterator[Job]:
    """Five million hashes, a fifth of which are in a set of a million."""
    rng = np.random.default_rng(0)
    known = rng.integers(0, 2**64, int(1_000_000 * scale), np.uint64)
    flat = rng.integers(0, 2**64, int(5_000_000 * scale), np.uint64)
    flat = np.where(rng.random(len(flat)) < 0.2, rng.choice(known, len(flat)), flat)
    hashes = _in_rows(flat, 200, rng)
    # Polars gets the flat column, which is quicker for it than a column of lists.
    query = pl.LazyFrame({"hash": flat}).select(pl.col("hash").is_in(pl.Series(known).implode()))
    yield Job(
        lambda: np.isin(hashes, known),  # type: ignore[call-overload]
        _on_each_engine(query),
        lambda ours, theirs: np.testing.assert_array_equal(ours.data, theirs["hash"].to_numpy()),
        goal=0.8,
    )


CASES = {
    "embedding_bag, 500,000 ids into a 200,000 x 64 table": embedding_bag,
    "group_by, a million string ids as NumPy bytes": partial(
        group_by_strings, lambda column: np.array(column.to_list(), "S"), 0.8
    ),
    "group_by, a million string ids as NumPy str": partial(
        group_by_strings, lambda column: np.array(column.to_list(), "U"), 0.8
    ),
    "group_by, a million string ids as a Polars column": partial(
        group_by_strings, lambda column: column, None
    ),
    "group_by with groups, a million integer ids": group_by_given_groups,
    "numpy.isin, five million hashes in a set of a million": isin_large_set,
}
