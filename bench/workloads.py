"""The five shapes of data that the speed goals are measured on."""

from __future__ import annotations

import numpy as np

NAMES = ("tokens", "events", "frames", "skewed", "batch")
LARGE = NAMES[:4]
VOCABULARY = 50_000


def _lengths(name: str, rng: np.random.Generator, scale: float) -> np.ndarray:
    def rows(n: int) -> int:
        return max(1, int(n * scale))

    if name == "tokens":  # tokenised text
        return np.minimum(rng.lognormal(4.4, 0.8, rows(65_536)), 512)
    if name == "events":  # millions of tiny rows, one in twenty empty
        return rng.poisson(3, rows(2_000_000))
    if name == "frames":  # speech features, 80 wide
        return rng.integers(100, 1500, rows(256))
    if name == "skewed":  # half the rows empty, a heavy tail, half of all items in one row
        lengths = np.minimum(rng.zipf(1.7, rows(200_000)) - 1, 10_000)
        lengths[len(lengths) // 3] = lengths.sum()
        return lengths
    if name == "batch":  # one small batch: the cost of a call
        return rng.integers(1, 129, 32)
    raise ValueError(name)


def workload(name: str, scale: float = 1.0, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Data and offsets."""
    rng = np.random.default_rng(seed)
    offsets = np.concatenate([[0], np.cumsum(_lengths(name, rng, scale).astype(np.int64))])
    if name in ("tokens", "batch"):
        return rng.integers(0, VOCABULARY, offsets[-1], dtype=np.int32), offsets
    item = (80,) if name == "frames" else ()
    return rng.standard_normal((offsets[-1], *item), dtype=np.float32), offsets
