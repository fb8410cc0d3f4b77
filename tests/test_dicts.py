"""`take` and `concatenate` on dicts, and lining up two tables against pandas and Polars."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import ragged
from ragged.interop.fields import mapped
from ragged.ops.indexing import by_index

TABLE = {
    "user": [70, 5, 8],
    "point": [[0.0, 1.0], [2.0, 3.0], [4.0, 5.0]],
    "events": {"kind": [[2, 7], [], [5]], "weight": [[0.5, 1.5], [], [2.5]]},
    "tags": [[], [[1], []], [[2, 3]]],
}


def table(on):
    kind = on.array(TABLE["events"]["kind"])
    return {
        "user": on(TABLE["user"]),
        "point": on(TABLE["point"]),
        "events": {"kind": kind, "weight": kind.with_data(on([0.5, 1.5, 2.5]))},
        "tags": on.array(TABLE["tags"]),
    }


def test_take(on, monkeypatch):
    plans, plan = [], by_index.take
    monkeypatch.setattr(by_index, "take", lambda *x: plans.append(1) or plan(*x))
    got = ragged.take(table(on), on([-1, 0, 0]))
    assert mapped(on.list, got) == mapped(lambda x: [x[2], x[0], x[0]], TABLE)
    assert list(got) == list(TABLE) and got["events"]["kind"].lod is got["events"]["weight"].lod
    assert len(plans) == 3  # the dense fields, the events and the tags
    got = ragged.take(table(on), ragged.array([[1, 2], []]))
    assert mapped(on.list, got) == mapped(lambda x: [[x[1], x[2]], []], TABLE)
    assert mapped(on.list, ragged.take(table(on), [])) == mapped(lambda x: [], TABLE)
    assert ragged.take({"none": {}}, [0]) == {"none": {}}


def test_concatenate(on):
    whole = table(on)
    last = dict(reversed(ragged.take(whole, [2]).items()))
    got = ragged.concatenate(iter([whole, ragged.take(whole, []), last]))
    assert mapped(on.list, got) == mapped(lambda x: [*x, x[2]], TABLE)
    assert list(got) == list(TABLE) and got["events"]["kind"].lod is got["events"]["weight"].lod
    del whole["user"]
    got = ragged.concatenate([whole, whole], axis=1)
    assert mapped(on.list, got) == mapped(
        lambda x: [row * 2 for row in x], {k: TABLE[k] for k in whole}
    )
    got = ragged.concatenate([{"kind": 101, "weight": 0}, whole["events"]], axis=1)
    assert on.list(got["kind"]) == [[101, 2, 7], [101], [101, 5]]


def test_dense_fields_promote():
    first = {"name": np.array(["al"]), "n": np.array([1], "i1"), "t": np.array([1], "M8[D]")}
    second = {"name": ["carol"], "n": pd.Series([300]), "t": np.array([1], "M8[h]")}
    got = ragged.concatenate([{key: [] for key in first}, first, second])
    for name in first:
        wanted = np.concatenate([first[name], second[name]])
        np.testing.assert_array_equal(got[name], wanted, strict=True)


def test_errors_name_the_field():
    a, n = ragged.array([[1], []]), np.arange(2)
    with pytest.raises(ValueError, match=r"'a' has 2, 'b\.c' has 1"):
        ragged.take({"a": a, "b": {"c": [1]}}, [0])
    with pytest.raises(IndexError, match="Index 2 is out of range"):
        ragged.take({"a": a}, [2])
    with pytest.raises(TypeError, match="Field 'b'"):
        ragged.take({"a": a, "b": 3}, [0])
    for error, message, parts in [
        (ValueError, r"operand 0 has \['a'\] and operand 1 has \['b'\]", [{"a": a}, {"b": a}]),
        (ValueError, "in 'a', operand 0 is not a dict", [{"a": a}, {"a": {"b": a}}]),
        (ValueError, "operand 1 is not a dict", [{"a": a}, a]),
        (ValueError, "'a' has 2, 'b' has 1", [{"a": a, "b": n[:1]}, {"a": a[:1], "b": n}]),
        (ValueError, "Field 'a': .* dense arrays", [{"a": a}, {"a": n}]),
        (ValueError, "Field 'a': .* must match", [{"a": n}, {"a": n[:, None]}]),
        (TypeError, "Field 'a': .* no common dtype", [{"a": n}, {"a": n.astype(str)}]),
    ]:
        with pytest.raises(error, match=message):
            ragged.concatenate(parts)


def test_tensors_keep_their_gradients(device):
    torch = pytest.importorskip("torch")
    from ragged.torch import RaggedTensor

    x, y = (torch.ones(n, device=device, requires_grad=True) for n in (3, 2))
    batch = {"x": RaggedTensor.from_lengths(x, [2, 1]), "y": y, "name": np.array(["al", "bo"])}
    got = ragged.concatenate([batch, ragged.take(batch, [1, 1])])
    (got["x"].data.sum() + got["y"].sum()).backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([1, 1, 3], [1, 3])
    assert got["name"].tolist() == ["al", "bo", "bo", "bo"]
    grouped = ragged.take({"y": y}, ragged.torch.tensor([[1], [0, 1]], device=device))["y"]
    assert torch.autograd.grad(grouped.data.sum(), y)[0].tolist() == [1, 2]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("direction", ["backward", "forward"])
def test_an_as_of_lookup(on, seed, direction):
    """Times tie within and between the tables, and each table has users that the other lacks."""
    rng = np.random.default_rng(seed)

    def log(count, least_user):
        days = np.datetime64("2024-01-01", "us") + rng.integers(0, 30, count).astype("m8[D]")
        return pd.DataFrame({"user": rng.integers(0, 20, count) + least_user, "time": days})

    asked, known = log(300, 0), log(150, 5).assign(x=rng.random(150))
    users, plan = ragged.group_by(on(asked.user))
    lined_up = ragged.group_by(on(known.user), order_by=on(known.time), groups=users)[1]
    history = ragged.take({"time": on(known.time), "x": on(known.x)}, lined_up)
    when, side = ragged.take(on(asked.time), plan), "right" if direction == "backward" else "left"
    index = history["time"].searchsorted(when, side=side) - (direction == "backward")
    got = on.host(ragged.ungroup(history["x"].pick(index, np.nan, wrap=False), plan))

    asked, known = (x.sort_values("time", kind="stable") for x in (asked, known))
    got, keys = got[asked.index], {"on": "time", "by": "user"}
    assert 0 < np.isnan(got).sum() < len(got)
    np.testing.assert_array_equal(got, pd.merge_asof(asked, known, **keys, direction=direction).x)
    joined = pl.from_pandas(asked).join_asof(
        pl.from_pandas(known), **keys, strategy=direction, check_sortedness=False
    )
    np.testing.assert_array_equal(got, joined["x"].to_numpy())
