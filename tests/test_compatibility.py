"""Today's code against what record_release.py stored of each release."""

import json
import pickle
import pkgutil
import shutil
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pytest
from helpers import assert_same
from record_release import DATA, examples, parameters, tensor_digest

import ragged


def releases_with(name):
    """Run a test for each release whose record has this file."""
    folders = sorted(path.parent for path in DATA.glob(f"release-*/{name}"))
    assert folders, f"No release has recorded {name}."
    return pytest.mark.parametrize("release", folders, ids=lambda folder: folder.name)


def parsed(parts):
    """The positional names, the keyword names, each name's default, and `*args` or `**kwargs`."""
    names = [part.partition("=")[0] for part in parts]
    star = next((i for i, name in enumerate(names) if name[0] == "*"), len(names))
    slash = names.index("/") if "/" in names else 0
    return (
        [name for name in names[:star] if name != "/"],
        {name for name in names[slash:] if name.isidentifier()},
        {
            name: part[len(name) :]
            for name, part in zip(names, parts, strict=True)
            if name.isidentifier()
        },
        {name.count("*") for name in names if name[0] == "*" and name != "*"},
    )


def breaks(before, now):
    """The ways in which a call that fitted the signature `before` could differ with `now`."""
    positions, keywords, defaults, variadic = parsed(before)
    new_positions, new_keywords, new_defaults, new_variadic = parsed(now)
    if new_variadic == {1, 2} and not new_defaults:
        return  # it passes every call on, so only test_pytorch_calls can check it
    renamed = dict(zip(positions, new_positions, strict=False))
    kept = set()
    for name, default in defaults.items():
        # Only a parameter that was never passed by keyword may change its name.
        successor = renamed.get(name) if name in positions else name
        kept.add(successor)
        if name in keywords - {"self"} and (successor != name or name not in new_keywords):
            yield f"{name} has moved or gone"
        elif successor is None:
            yield f"{name} has gone"
        elif default and new_defaults[successor] != default:
            yield f"{name} has another default"
    yield from (
        f"{name} is required" for name in new_defaults.keys() - kept if not new_defaults[name]
    )
    if variadic - new_variadic or (1 in variadic and len(positions) != len(new_positions)):
        yield "further arguments are taken differently"


@pytest.mark.parametrize(
    ("before", "now", "is_broken"),
    [
        ("a b=1", "a b=1 c=2 * d=3", False),
        ("a * b=1", "a=0 b=1", False),
        ("a /", "b", False),
        ("a", "b", True),
        ("a", "a /", True),
        ("a /", "", True),
        ("a b=1", "a * b=1", True),
        ("a b=1", "a c=2 b=1", True),
        ("a b=1", "a b=2", True),
        ("a b=1", "a b", True),
        ("a * b=1", "a", True),
        ("a", "a * b", True),
        ("a **options", "a", True),
        ("*arrays", "axis=0 *arrays", True),
    ],
)
def test_a_breaking_signature_is_noticed(before, now, is_broken):
    assert any(breaks(before.split(), now.split())) == is_broken


# Changes to a signature that leave the meaning of every earlier call the same.
SAME = {("ragged.warm_up", "dtypes has another default")}  # None means the former three dtypes


@releases_with("signatures.json")
@pytest.mark.parametrize("needs_torch", [False, True], ids=["arrays", "tensors"])
def test_names_and_signatures(release, needs_torch):
    if needs_torch:
        pytest.importorskip("torch")
    faults = {}
    for name, before in json.loads((release / "signatures.json").read_text()).items():
        if (name.split(".")[1:2] == ["torch"]) != needs_torch:
            continue
        try:
            now = parameters(pkgutil.resolve_name(name))
        except AttributeError:
            faults[name] = ["has gone"]
        else:
            if before is not None:
                faults[name] = ["cannot be called"] if now is None else list(breaks(before, now))
    assert [
        (name, each) for name in faults for each in faults[name] if (name, each) not in SAME
    ] == []


# These read an axis as `descending` or `largest`, and so gave a wrong result.
CORRECTED = {"t.sort(-1)", "t.argsort(-1)", "t.topk(1, 2)"}


@releases_with("tensor-calls.json")
def test_pytorch_calls(release, force_host_backend):
    pytest.importorskip("torch")
    from torch_versions import IS_OLDEST

    force_host_backend("numpy")
    faults = {}
    for call, before in json.loads((release / "tensor-calls.json").read_text()).items():
        wanted = [
            [shape, ANY if checksum is None else pytest.approx(checksum, rel=1e-4, abs=1e-5)]
            for shape, checksum in before
        ]
        try:
            now = tensor_digest(call)
        except Exception as error:
            # PyTorch's own parser rejects a few of these argument lists in its oldest release.
            if IS_OLDEST and "received an invalid combination of arguments" in str(error):
                continue
            now = error
        if now != wanted and call not in CORRECTED:
            faults[call] = f"gave {before}, and now {now!r}"
    assert faults == {}


def assert_columns(got, wanted):
    for name, column in wanted.items():
        assert type(got[name]) is type(column)
        if isinstance(column, ragged.RaggedArray):
            assert got[name].lod.tolist() == column.lod.tolist()
            assert_same(got[name].data, column.data)
        else:
            assert_same(got[name], column)


def without_nested(columns):
    return {name: column for name, column in columns.items() if name != "nested"}


@releases_with("columns.arrow")
@pytest.mark.parametrize("mmap", [False, True])
def test_files(release, mmap):
    assert_columns(ragged.load(release / "columns.arrow", mmap=mmap), examples())
    assert ragged.load(release / "array.arrow", mmap=mmap).tolist() == examples()["ids"].tolist()


@releases_with("columns.parquet")
def test_parquet(release):
    assert_columns(ragged.read_parquet(release / "columns.parquet"), without_nested(examples()))


@releases_with("arrays-5.pickle")
@pytest.mark.parametrize("protocol", [2, 5])
def test_pickled_arrays(release, protocol):
    things = pickle.loads((release / f"arrays-{protocol}.pickle").read_bytes())
    assert_columns(things, examples())
    assert things["lod"].tolist() == [[0, 2, 2, 3], [0, 1, 1, 2]]
    assert things["varlen"].cu_seqlens.tolist() == [0, 2, 2, 5, 5]


@releases_with("names.pickle")
def test_pickled_functions_and_classes(release):
    pytest.importorskip("torch")
    for name, thing in pickle.loads((release / "names.pickle").read_bytes()).items():
        assert thing is pkgutil.resolve_name(name)


@releases_with("tensors.pt")
def test_saved_tensors(release):
    torch = pytest.importorskip("torch")
    pickled = pickle.loads((release / "tensors.pickle").read_bytes())
    for tensors in (pickled, torch.load(release / "tensors.pt", weights_only=False)):
        ids, nested = tensors["ids"], tensors["nested"]
        assert (ids.tolist(), ids.dtype) == ([[2, 7], [], [5, 1, 8]], torch.int32)
        assert (nested.tolist(), nested.dtype) == (examples()["nested"].tolist(), torch.bfloat16)
        (nested * 3).sum().backward()
        assert nested.data.grad.tolist() == [[3, 3], [3, 3]]


@releases_with("shards")
def test_folders_of_shards(release, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(release, tmp_path / "copy"))
    columns = without_nested(examples())
    rows = np.array([4, 0, 5, 2])
    for dataset in (
        ragged.shards.open("shards"),
        pickle.loads(Path("dataset.pickle").read_bytes()),
    ):
        assert len(dataset) == 6
        assert_columns(dataset[rows], {name: x[rows % 3] for name, x in columns.items()})
    packs = ragged.shards.open("packs")
    assert [sorted(pack.tolist()) for pack in packs] == [[[], [2, 7], [5, 1, 8]]] * 2
    # A later run may replace what a release wrote.
    ragged.shards.map_shards(lambda ids: -ids, ["columns.parquet"], "shards", columns="ids")
    assert [row.tolist() for row in ragged.shards.open("shards")] == [[-2, -7], [], [-5, -1, -8]]
