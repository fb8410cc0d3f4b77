"""Runs the recipes of docs/coming-from.md against the libraries that they replace."""

import doctest
import re

import awkward as ak
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from helpers import ROOT, split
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


def test_sparse_matrices(on):
    coo = sparse.random_array((30, 20), density=0.1, random_state=0)
    m, dense = coo.tocsr(), rng.random((20, 3))
    columns = ragged.RaggedArray.from_row_ids(on(coo.col), on(coo.row), 30, sorted=False)
    values = ragged.RaggedArray.from_row_ids(on(coo.data), on(coo.row), 30, sorted=False)
    assert ragged.array_equal(columns.sort(), ragged.RaggedArray(on(m.indices), m.indptr))
    product = ragged.embedding_bag(on(dense), columns, weights=values)
    np.testing.assert_allclose(on.host(product), m @ dense)


PAGE = (ROOT / "docs/coming-from.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", PAGE, re.MULTILINE))
SEEDS = pytest.mark.parametrize("seed", range(3))

# Each recipe is the other library's code and then ours, which must give the same values.
TENSORFLOW = [
    (
        "tf.ragged.constant(rows, ragged_rank=k).nested_row_splits",
        "ragged.array(rows, levels=k).lod.tolist()",
    ),
    ("tf.RaggedTensor.from_row_splits(x, offsets)", "RaggedArray(data, offsets)"),
    ("tf.RaggedTensor.from_row_lengths(x, lengths)", "RaggedArray.from_lengths(x, lengths)"),
    ("tf.RaggedTensor.from_value_rowids(x, row_ids)", "RaggedArray.from_row_ids(x, row_ids)"),
    (
        "tf.RaggedTensor.from_value_rowids(x, row_ids, 12)",
        "RaggedArray.from_row_ids(x, row_ids, 12)",
    ),
    ("tf.RaggedTensor.from_nested_row_splits(x, lod)", "RaggedArray.from_lod(x, lod)"),
    ("a.flat_values, a.row_splits, a.row_lengths()", "a.data, a.offsets, a.lengths"),
    ("nested.row_splits, nested.row_lengths()", "nested.offsets, nested.lengths"),
    ("a.value_rowids()", "a.row_ids(axis=1).data"),
    ("a.to_tensor(fill)", "a.to_padded(fill=fill)"),
    (
        "tf.RaggedTensor.from_tensor(padded_x, lengths)",
        "RaggedArray.from_padded(padded_x, lengths)",
    ),
    ("tf.reverse(a, [1]), tf.concat([a, b], 1)", "a.reverse(), a.concat(b)"),
    ("tf.gather(a, i)", "ragged.take(a, i)"),
    (
        "[tf.ragged.boolean_mask(a, keep) for keep in (a > 3, a > 99, lengths > 2)]",
        "[a[keep] for keep in (a > 3, a > 99, lengths > 2)]",
    ),
    ("tf.reduce_sum(a, 1), nested.merge_dims(1, 2)", "a.sum(axis=1), nested.flatten(2)"),
    ("tf.ragged.map_flat_values(f, a)", "a.with_data(f(a.data))"),
    ("tf.reduce_max(a, 1)", "a.max(axis=1, fill=np.finfo(float).min)"),
]
PYTORCH = [
    ("a.unbind()", "ragged.torch.tensor(rows)"),
    ("a.unbind()", "ragged.torch.tensor(jagged)"),
    ("a.unbind()", "t.to_torch().unbind()"),
    ("a.unbind()", "ragged.array(rows)"),
    ("a.values(), a.offsets(), a.unbind()", "a.data, a.offsets, list(a)"),
    ("rnn.pad_sequence(rows, batch_first=True)", "a.to_padded()"),
    ("torch.nested.to_padded_tensor(a, 0.0)", "a.to_padded()"),
    ("torch.from_numpy(x)", "ragged.to_torch(x)"),
    ("rnn.pad_sequence(rows)", "a.to_padded(time_major=True)"),
    # PyTorch packs no empty rows, and may order rows of equal length in any way.
    ("rnn.unpack_sequence(packed)", "rnn.unpack_sequence(full.to_packed_sequence())"),
    ("rnn.unpack_sequence(packed)", "ragged.from_torch(packed)"),
    (
        "torch.segment_reduce(a.values(), 'mean', lengths=n)",
        "RaggedArray.from_lengths(x, n).mean(axis=1)",
    ),
    (
        "F.embedding_bag(a.values().long(), table, a.offsets()[:-1], mode='sum')",
        "ragged.embedding_bag(table, ids)",
    ),
    ("torch.repeat_interleave(values, n)", "ragged.expand(values, a).data"),
]
AWKWARD = [
    (
        "ak.Array(rows), ak.unflatten(x, counts)",
        "ragged.array(rows), RaggedArray.from_lengths(x, counts)",
    ),
    ("a, a", "ragged.from_awkward(a.to_awkward()), a.to_awkward()"),
    ("ak.num(a), ak.local_index(a)", "a.lengths, a.positions()"),
    ("[ak.flatten(nested, k) for k in (1, 2)]", "[nested.flatten(k) for k in (1, 2)]"),
    (
        "a[:, ::-1], a[a > 3], a[a > 99], a[ak.argsort(a)], ak.argsort(a)",
        "a[:, ::-1], a[a > 3], a[a > 99], a[a.argsort()], a.argsort()",
    ),
    ("ak.fill_none(ak.pad_none(a, n, clip=True), 0)", 'a.to_padded(n, truncation_side="right")'),
    ("ak.fill_none(ak.firsts(a), fill)", "a.first_valid(fill)"),
    ("ak.fill_none(ak.max(a, axis=1), fill)", "a.max(axis=1, fill=fill)"),
    (
        "ak.fill_none(a[ak.argmax(a, axis=1, keepdims=True)], fill)[:, 0]",
        "a.pick(a.argmax(axis=1, fill=0), fill)",
    ),
    ("a + per_row", "a + per_row[:, None]"),
    ("ak.unzip(ak.combinations(a, 2))", "a.combinations(2)"),
    ("ak.unzip(ak.cartesian([a, b]))", "ragged.cartesian(a, b)"),
    ("ak.run_lengths(a), ak.sum(a, axis=0)", "a.run_lengths(), a.sum(axis=0)"),
    (
        "records.p, records.q, True",
        "(r := ragged.from_awkward(records))['p'], r['q'], r['p'].lod == r['q'].lod",
    ),
]
SCIPY = [
    ("m.tolil().rows.tolist()", "RaggedArray(m.indices, m.indptr)"),
    ("m.tolil().data.tolist()", "columns.with_data(m.data)"),
    (
        "m.toarray()",
        "RaggedArray.from_row_ids(j, i, shape[0], sorted=False)"
        ".bincount(shape[1], RaggedArray.from_row_ids(x, i, shape[0], sorted=False))",
    ),
    ("m @ dense", "ragged.embedding_bag(dense, columns, weights=values)"),
    ("m[rows].tolil().data.tolist(), m.sum(axis=1)", "values[rows], values.sum(axis=1)"),
    ("m.max(axis=1).toarray().ravel()", "np.maximum(values.max(axis=1, fill=0), 0)"),
]
ONNX = [
    ("run('ReverseSequence', x, lengths)", "padded.reverse_sequence(x, lengths)"),
    ("run('ReverseSequence', x, lengths)", "ragged.onnx.run_node(node, x, lengths)"),
    ("run('SequenceConstruct', *tensors)", "ragged.array(tensors)"),
    ("[run('SequenceAt', tensors, np.array(i)) for i in (0, 3, -2)]", "[a[i] for i in (0, 3, -2)]"),
    ("run('SequenceLength', tensors)", "len(a)"),
    ("run('SplitToSequence', flat, split)", "RaggedArray.from_lengths(flat, split)"),
    ("run('ConcatFromSequence', tensors, axis=0)", "a.data"),
]
# In pandas, in Polars, and here. These give a value for each user, and the next for each row.
BY_USER = [
    ("g.sum()", "x.sum()", "a.sum(axis=1)"),
    ("g.median()", "x.median()", "a.median(axis=1)"),
    ("g.size()", "pl.len()", "a.lengths"),
    ("[x.nlargest(k) for _, x in g]", "x.top_k(k).sort(descending=True)", "a.topk(k)[0]"),
    (
        "[x.value_counts().sort_index().index for _, x in g]",
        "x.value_counts().sort().struct[0]",
        "a.unique(return_counts=True)[0]",
    ),
    (
        "[x.value_counts().sort_index() for _, x in g]",
        "x.value_counts().sort().struct[1]",
        "a.unique(return_counts=True)[1]",
    ),
    ("g.agg(list)", "x.implode()", "a"),
]
BY_ROW = [
    ("g.transform('mean')", "x.mean()", "ragged.expand(a.mean(axis=1), a)"),
    ("g.cumsum()", "x.cum_sum()", "a.cumsum(axis=1)"),
    ("g.cummax()", "x.cum_max()", "a.cummax(axis=1)"),
    ("g.cumcount()", "pl.int_range(pl.len())", "a.positions()"),
    ("g.shift()", "x.shift()", "a.shift_right(fill=np.nan)"),
    ("g.diff()", "x.diff()", "a - a.shift_right(fill=np.nan)"),
    (
        "df.x.where(df.x > 3).groupby(df.user, dropna=False).ffill()",
        "pl.when(x > 3).then(x).forward_fill()",
        "gappy.fill_forward()",
    ),
    (
        "g.rolling(n, min_periods=1).mean().droplevel(0).sort_index()",
        "x.rolling_mean(n, min_samples=1)",
        'a.rolling(n, "mean")',
    ),
]
BY_TIME = [
    (
        'g.rolling("7D", on="time").x.sum()',
        'x.rolling_sum_by("time", "7d")',
        'a.rolling(week, "sum", by=times)',
    ),
    (
        'g.rolling("7D", on="time").x.count()',
        'pl.len().rolling("time", period="7d")',
        'a.rolling(week, "count", by=times)',
    ),
]
AS_OF = 'a.pick(times.searchsorted(when, side="right") - 1, np.nan, wrap=False)'


def plain(x):
    """Nested lists of numbers, with NaN for a missing value."""
    for method in ("to_list", "tolist", "numpy"):
        if hasattr(x, method):
            return plain(getattr(x, method)())
    if isinstance(x, (list, tuple)):
        return [plain(each) for each in x]
    return np.nan if x is None else x


def rounded(x):
    return [rounded(each) for each in x] if isinstance(x, list) else f"{x + 0.0:.9g}"


def assert_equal(got, wanted, note=""):
    assert rounded(plain(got)) == rounded(plain(wanted)), note


def compare(recipes, shared, theirs, ours):
    shared = {"np": np, "ragged": ragged, "RaggedArray": ragged.RaggedArray, **shared}
    for there, here in recipes:
        assert_equal(eval(here, shared | ours), eval(there, shared | theirs), here)


def random_rows(seed):
    """Ten rows with many ties. The first and last are empty, as are some others."""
    rng = np.random.default_rng(seed)
    lengths = np.array([0, *rng.integers(0, 2, 7) * rng.integers(1, 7, 7), 5, 0])
    return [rng.integers(0, 7, length).astype(float) for length in lengths]


def inputs(seed):
    """What both sides share, and our arrays."""
    rows = random_rows(seed)
    lengths, x = np.array([len(row) for row in rows]), np.concatenate(rows)
    offsets = np.append(0, lengths.cumsum())
    deep = [[row.tolist() for row in part] for part in split(rows, [0, 4, 0, 6, 0])]
    shared = {
        "rows": rows,
        "x": x,
        "lengths": lengths,
        "offsets": offsets,
        "deep": deep,
        "fill": -1,
    }
    ours = {"a": rows, "b": random_rows(seed + 100), "nested": deep}
    return shared, {name: ragged.array(each) for name, each in ours.items()}


@SEEDS
def test_tensorflow(seed):
    tf = pytest.importorskip("tensorflow")
    shared, ours = inputs(seed)
    lengths, x = shared["lengths"], shared["x"]
    shared |= {
        "data": x,
        "rows": shared["deep"],
        "k": 2,
        "row_ids": np.arange(10).repeat(lengths),
        "lod": [[0, 0, 4, 10, 10], shared["offsets"]],
        "padded_x": np.random.default_rng(seed).random((10, 7)),
        "i": [8, 0, 8, 3],
        "f": lambda x: x * x,
    }
    theirs = {name: tf.ragged.constant(a.tolist(), tf.float64) for name, a in ours.items()}
    compare(TENSORFLOW, shared, theirs | {"tf": tf}, ours)


@SEEDS
def test_pytorch(seed):
    torch = pytest.importorskip("torch")
    import ragged.torch

    shared, ours = inputs(seed)
    rng, rnn = np.random.default_rng(seed), torch.nn.utils.rnn
    rows = [torch.from_numpy(row) for row in shared["rows"]]
    jagged = torch.nested.nested_tensor(rows, layout=torch.jagged)
    shared |= {
        "rnn": rnn,
        "rows": rows,
        "jagged": jagged,
        "packed": rnn.pack_sequence([row for row in rows if len(row)], enforce_sorted=False),
        "n": torch.from_numpy(shared["lengths"]),
        "table": torch.from_numpy(rng.random((7, 3))),
        "values": torch.from_numpy(rng.random(10)),
    }
    ours["full"] = ours["a"][shared["lengths"] > 0]
    ours |= {"ids": ours["a"].astype(int), "t": ragged.torch.tensor(rows)}
    compare(PYTORCH, shared, {"torch": torch, "F": torch.nn.functional, "a": jagged}, ours)


@SEEDS
def test_awkward(seed):
    shared, ours = inputs(seed)
    theirs = {name: ak.Array(a.tolist()) for name, a in ours.items()}
    records = ak.zip({"p": theirs["a"], "q": -theirs["a"]})
    shared |= {"counts": shared["lengths"], "n": 3, "per_row": np.arange(10), "records": records}
    compare(AWKWARD, shared, theirs | {"ak": ak}, ours)


@SEEDS
def test_scipy(seed):
    rng, shape = np.random.default_rng(seed), (12, 9)
    x, i, j = rng.normal(size=20), rng.integers(1, 10, 20), rng.integers(0, 5, 20)
    m = sparse.coo_array((x, (i, j)), shape).tocsr()
    columns = ragged.RaggedArray(m.indices, m.indptr)
    shared = {"m": m, "shape": shape, "dense": rng.random((9, 2)), "rows": [11, 3, 3, 0]}
    ours = {"x": x, "i": i, "j": j, "columns": columns, "values": columns.with_data(m.data)}
    compare(SCIPY, shared, {}, ours)


def run_onnx(operator, *arguments, **attributes):
    """Run one node in ONNX Runtime. A list of arrays is a sequence."""
    helper, feed = onnx.helper, {f"in{i}": x for i, x in enumerate(arguments)}
    declared = [
        helper.make_tensor_sequence_value_info(name, onnx.TensorProto.DOUBLE, None)
        if isinstance(x, list)
        else helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    node = helper.make_node(operator, list(feed), ["out"], **attributes)
    graph = helper.make_graph([node], "one", declared, [helper.make_empty_tensor_value_info("out")])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)[0]


@SEEDS
def test_onnx(seed):
    shared, ours = inputs(seed)
    shared |= {
        "flat": shared["x"],
        "x": np.random.default_rng(seed).random((7, 10)),
        "tensors": shared["rows"],
        "split": shared["lengths"],
        "node": onnx.helper.make_node("ReverseSequence", ["x", "lengths"], ["y"]),
    }
    compare(ONNX, shared, {"run": run_onnx}, ours | {"padded": ragged.padded})


def random_table(seed, users, size=80):
    """Sorted by time, with repeated times."""
    rng = np.random.default_rng(seed)
    time, x = np.sort(rng.integers(0, 30, size)), rng.integers(0, 7, size).astype(float)
    return pd.DataFrame({"user": rng.choice(users, size), "time": time, "x": x})


@SEEDS
def test_pandas_and_polars(seed):
    df = random_table(seed, [*range(20), np.nan, np.nan])
    table = pl.from_pandas(df)
    _, plan = ragged.group_by(df["user"], order_by=df["time"])
    names = {"np": np, "pl": pl, "ragged": ragged, "df": df, "x": X, "k": 2, "n": 3}
    names |= {"a": ragged.take(df["x"], plan), "g": df.groupby("user", dropna=False).x}
    names["gappy"] = ragged.take(df.x.where(df.x > 3), plan)
    for recipe in BY_USER:
        in_pandas, in_polars, got = (eval(code, names) for code in recipe)
        assert_equal(got, in_pandas, recipe)
        by_user = table.group_by("user").agg(out=in_polars).sort("user", nulls_last=True)
        assert_equal(got, by_user["out"], recipe)
    for recipe in BY_ROW:
        in_pandas, in_polars, got = (eval(code, names) for code in recipe)
        assert_equal(ragged.ungroup(got, plan), in_pandas, recipe)
        assert_equal(
            ragged.ungroup(got, plan), table.select(out=in_polars.over("user"))["out"], recipe
        )


@SEEDS
def test_explode(seed):
    rows = random_rows(seed)
    assert_equal(ragged.array(rows).data, pd.Series(rows).explode().dropna())
    lists = pl.Series([row.tolist() for row in rows], dtype=pl.List(pl.Float64))
    assert_equal(ragged.array(rows).data, lists.explode().drop_nulls())


@SEEDS
def test_windows_of_time(seed):
    df = random_table(seed, range(5)).drop_duplicates(["user", "time"])  # Polars differs on ties
    df = df.assign(time=pd.to_datetime(df.time, unit="D").dt.as_unit("us")).sort_values(
        ["user", "time"]
    )
    _, plan = ragged.group_by(df["user"], order_by=df["time"])
    names = ragged.take({"a": df["x"], "times": df["time"]}, plan)
    names |= {"pl": pl, "x": X, "g": df.groupby("user"), "week": np.timedelta64(7, "D")}
    for recipe in BY_TIME:
        in_pandas, in_polars, got = (eval(code, names) for code in recipe)
        assert_equal(got.data, in_pandas, recipe)
        assert_equal(got.data, pl.from_pandas(df).select(out=in_polars.over("user"))["out"], recipe)


def assert_as_of(got, df, asked):
    wanted = pd.merge_asof(asked, df, on="time", by="user")["x"]
    assert wanted.isna().any() and wanted.notna().any()
    assert_equal(got, wanted)
    joined = pl.from_pandas(asked).join_asof(
        pl.from_pandas(df), on="time", by="user", check_sortedness=False
    )
    assert_equal(got, joined["x"])


@SEEDS
def test_an_as_of_lookup_for_each_user(on, seed):
    df = random_table(seed, range(20))
    users, plan = ragged.group_by(on(df.user), order_by=on(df.time))
    names = {"np": np, "a": ragged.take(on(df.x), plan), "times": ragged.take(on(df.time), plan)}
    got = eval(AS_OF, names | {"when": 6})
    assert_as_of(on.host(got), df, pd.DataFrame({"user": on.host(users), "time": 6}))


@SEEDS
def test_an_as_of_join_of_two_tables(seed):
    """Runs the manual's example on other tables, each of which has users that the other lacks."""
    df, asked = (
        random_table(seed, range(20)),
        random_table(seed + 100, range(10, 30)).drop(columns="x"),
    )
    examples = doctest.DocTestParser().get_examples(
        SECTIONS["pandas and Polars"].replace("```", "")
    )
    *steps, last = (each.source for each in examples[2:])
    names = {"np": np, "ragged": ragged, "df": df, "asked": asked}
    exec("".join(steps), names)
    assert_as_of(eval(last, names), df, asked)


@pytest.mark.parametrize(
    ("section", "recipes"),
    [
        ("`tf.RaggedTensor`", TENSORFLOW),
        ("PyTorch", PYTORCH),
        ("Awkward", AWKWARD),
        ("SciPy", SCIPY),
        ("MIGraphX and ONNX", ONNX),
        (
            "pandas and Polars",
            [
                *BY_USER,
                *((f"ragged.ungroup({each[-1]}, plan)",) for each in BY_ROW),
                *BY_TIME,
                (AS_OF,),
                ("a.data",),
            ],
        ),
    ],
    ids=["TensorFlow", "PyTorch", "Awkward", "SciPy", "ONNX", "tables"],
)
def test_every_call_in_the_manual_is_run(section, recipes):
    tested = " ".join(recipe[-1] for recipe in recipes)
    tested = re.sub(r"\b(nested|full|gappy)\b", "a", re.sub(r"\b(padded_x|flat)\b", "x", tested))
    # MIGraphX needs an AMD build. test_padded_operators.py checks its operators' definitions.
    lines = [
        line
        for line in SECTIONS[section].splitlines()
        if line[:2] == "| " and "rnn_var_sl" not in line
    ]
    cells = " ".join(line.split(" | ")[-1] for line in lines)
    calls = [
        code.split(" = ")[-1].replace("=...", "=fill")
        for code in re.findall("`(.*?)`", cells)
        if "(" in code
    ]
    assert calls
    assert [call for call in calls if call not in tested] == []
