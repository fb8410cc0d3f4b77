"""On rectangular arrays, indexing agrees with NumPy or is refused."""

import numpy as np
import pytest

import ragged


def test_index_arrays_pair_up(on):
    a = on.array([[[1, 2], [3]], [[4], [5, 6]]])
    for place in (list, on):
        assert on.list(a[place([0, 1]), place([0, 1]), place([1, 0])]) == [2, 5]
        assert on.list(a[:, place([0, 1]), place([0, -1])]) == [[1, 3], [4, 6]]
        assert a[place([1, 0]), :, place([0, -1])].tolist() == [[4, 5], [2, 3]]
    with pytest.raises(IndexError, match="every row to be that long"):
        a[:, :, [True, False]]


def random_part(rng, size, paired):
    kind = rng.choice(["whole", "slice", "integer", "array", "array", "mask", "new"])
    if kind == "slice":
        start, stop = (rng.choice([None, *range(-4, 5)]) for _ in range(2))
        return slice(start, stop, rng.choice([None, 2, -1, -2]))
    if kind == "integer":
        return rng.choice([int, np.int8, np.array])(
            rng.integers(-size, size + (rng.random() < 0.1))
        )
    if kind == "array":
        shape = [paired, paired, paired[-1:], (1,), (2,)][rng.integers(5)]
        picks = rng.integers(-size, size, shape)
        return picks.tolist() if picks.size and rng.random() < 0.5 else picks
    if kind == "mask":
        return rng.random(size + (rng.random() < 0.1)) < 0.6
    return None if kind == "new" and rng.random() < 0.4 else slice(None)


def random_key(rng, shape):
    """A key, and the axis that each part applies to."""
    paired = [(2,), (3,), (0,), (2, 1), (2, 2)][rng.integers(5)]
    left = rng.integers(len(shape) + 1)
    right = rng.integers(left, len(shape) + 1) if rng.random() < 0.3 else None
    key = []
    for axis in [*range(left), *([] if right is None else [..., *range(right, len(shape))])]:
        while (part := ... if axis is ... else random_part(rng, shape[axis], paired)) is None:
            key.append((None, axis))
        key.append((part, axis))
    return key


def test_random_keys(on):
    agreed = 0
    for seed in range(300 if on.name == "cuda" else 3000):
        rng = np.random.default_rng(seed)
        levels = rng.integers(1, 4)
        dense = rng.integers(0, 999, rng.integers(1, 4, levels + 1 + rng.integers(3)))
        a, parts = on.array(dense, levels=levels), random_key(rng, dense.shape)
        key = tuple(part for part, _ in parts)
        if any(np.ndim(part) and axis > levels for part, axis in parts):
            continue  # the rules list that difference
        try:
            wanted = dense[key]
        except IndexError:
            wanted = None
        try:
            got = a[key[0] if len(key) == 1 else key]
        except IndexError as error:
            early = any(part is None and axis <= levels for part, axis in parts)
            assert wanted is None or not wanted.size or (early and "new axis" in str(error)), key
            continue
        if wanted is None:  # NumPy knows an axis's size when no row is left to show it
            assert not (got.data if isinstance(got, ragged.RaggedArray) else got).size, key
            continue
        assert got.tolist() == wanted.tolist(), (dense.shape, levels, key)
        assert all(n in (None, m) for n, m in zip(got.shape, wanted.shape, strict=True)), key
        agreed += 1
    assert agreed > 100
