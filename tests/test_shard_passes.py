"""Saving parts as shards, second passes, plans, verification, and the options of packing."""

import pickle
import shutil
import weakref

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from record_release import DATA

import ragged
from ragged.shards import map_shards, pack_shards, save

PARTS = [[], [[1, 2, 3], [], [4]], [], [[]], [[5, 6, 7, 8, 9, 10, 11], [12, 13], [14, 15, 16]]]
ROWS = [row for part in PARTS for row in part]


def fields_of(rows):
    return {
        "ids": ragged.array(rows, "i4"),
        "first": ragged.array([row[:1] for row in rows], "i2"),
        "size": np.array([len(row) for row in rows], int),
    }


@pytest.fixture
def dataset(tmp_path):
    save(map(fields_of, PARTS), tmp_path / "first")
    return ragged.shards.open(tmp_path / "first")


def files_in(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def flip_a_bit(path, near):
    raw = bytearray(path.read_bytes())
    raw[raw.index(near.tobytes())] ^= 1
    path.write_bytes(raw)


def test_save_holds_one_part_at_a_time(tmp_path):
    alive = []

    def part(rows):
        assert not any(each() is not None for each in alive)
        sizes = np.array([len(row) for row in rows], int)
        alive.append(weakref.ref(sizes))
        return {"ids": ragged.array(rows), "more": {"size": sizes}}

    paths = save(map(part, PARTS), tmp_path)
    assert paths == sorted(tmp_path.iterdir())
    assert [ragged.load(path)["ids"].tolist() for path in paths] == PARTS
    rows = ragged.shards.open(tmp_path)[:]
    assert rows["ids"].dtype == int and rows["more.size"].tolist() == list(map(len, ROWS))


def test_a_refused_or_failed_save_changes_nothing(dataset, tmp_path):
    def failing():
        yield fields_of(ROWS)
        raise KeyboardInterrupt

    before, a = files_in(tmp_path), ragged.array(ROWS)
    for folder in (tmp_path / "first", tmp_path / "new"):
        with pytest.raises(ValueError, match="parts is empty"):
            save(iter([]), folder)
        for one in (a, a.to_padded(), {"ids": a}, dataset, "rows.parquet"):
            with pytest.raises(TypeError, match=r"save\(\[part\]"):
                save(one, folder)
    for parts, error in [
        (failing(), KeyboardInterrupt),
        ([a, None], TypeError),
        ([a, {"ids": a}], ValueError),
        ([a, a.chunk(2)], ValueError),
    ]:
        with pytest.raises(error):
            save(parts, tmp_path / "first")
    assert files_in(tmp_path) == before


def test_a_second_pass_gets_each_shard_with_the_datasets_dtypes(tmp_path):
    parts = [ragged.array([]), {"x": ragged.array([[1]], "i1")}, {"x": ragged.array([[]])}]
    save([*parts, {"x": ragged.array([[300]], "i2")}], tmp_path / "first")
    seen = []

    def record(table):
        seen.append((table["x"].tolist(), table["x"].dtype))
        return table["x"] * 100

    assert len(map_shards(record, ragged.shards.open(tmp_path / "first"), tmp_path / "next")) == 4
    assert seen == [(rows, np.int16) for rows in ([], [[1]], [[]], [[300]])]
    assert ragged.shards.open(tmp_path / "next")[:].tolist() == [[100], [], [30000]]


def test_a_second_pass_selects_columns(dataset, tmp_path):
    map_shards(lambda x: x, dataset, tmp_path / "two", columns=["size", "ids"])
    assert list(ragged.shards.open(tmp_path / "two")[0]) == ["size", "ids"]
    map_shards(lambda x: x.reverse(), dataset, tmp_path / "one", columns="ids")
    one = ragged.shards.open(tmp_path / "one")
    assert one[:].tolist() == [row[::-1] for row in ROWS]
    for source, message in ((dataset, "Its columns are"), (one, "holds one array")):
        with pytest.raises(ValueError, match=message):
            map_shards(lambda x: x, source, tmp_path / "new", columns="absent")
    assert not (tmp_path / "new").exists()


def test_a_second_pass_may_not_write_its_own_source(dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link").symlink_to("first")
    before = files_in(tmp_path)
    for folder in (tmp_path / "first", "first/", "link", "new/../first"):
        with pytest.raises(ValueError, match="source's own folder"):
            map_shards(lambda x: x, dataset, folder)
        with pytest.raises(ValueError, match="source's own folder"):
            pack_shards(dataset, folder, "ids", 8)
    assert files_in(tmp_path) == before


def test_a_second_pass_refuses_a_rewritten_source(dataset, tmp_path):
    save([fields_of(ROWS)], tmp_path / "first")
    with pytest.raises(ValueError, match="written again"):
        map_shards(lambda x: x, dataset, tmp_path / "next")


def test_damaged_data_is_found_only_by_calls_that_read_it_all(dataset, tmp_path):
    assert len(ragged.shards.open(tmp_path / "first", verify=True)) == len(ROWS)
    flip_a_bit(tmp_path / "first/packed-00004.arrow", np.int32([9, 10, 11]))
    damaged = ragged.shards.open(tmp_path / "first")
    assert damaged.lengths("ids").tolist() == list(map(len, ROWS))
    message = "packed-00004.arrow is damaged.*data fails its checksum"
    with pytest.raises(ValueError, match=message):
        ragged.shards.open(tmp_path / "first", verify=True)
    with pytest.raises(ValueError, match=message):
        map_shards(lambda x: x, damaged, tmp_path / "next")


def test_damaged_offsets_give_no_lengths(dataset, tmp_path):
    flip_a_bit(tmp_path / "first/packed-00004.arrow", np.int64([7, 9, 12]))
    with pytest.raises(ValueError, match="offsets fail their checksum"):
        ragged.shards.open(tmp_path / "first").lengths("ids")


def test_folders_of_earlier_releases_are_verified(tmp_path):
    assert len(ragged.shards.open(DATA / "release-2/shards", verify=True)) == 6
    assert ragged.shards.open(DATA / "release-2/packs", verify=True).lengths().tolist() == [3, 3]
    # The first release saved plain files, with no list of the folder's shards.
    shutil.copy(DATA / "version-1.arrow", tmp_path / "packed-00000.arrow")
    assert len(ragged.shards.open(tmp_path, verify=True))
    ragged.save(tmp_path / "packed-00000.arrow", ragged.array([[71, 72]]))
    flip_a_bit(tmp_path / "packed-00000.arrow", np.int64([71, 72]))
    with pytest.raises(ValueError, match="data fails its checksum"):
        ragged.shards.open(tmp_path, verify=True)


def test_lengths(dataset, tmp_path):
    assert dataset.lengths("first").tolist() == [len(row[:1]) for row in ROWS]
    for column, message in [
        (None, "differ in their lengths"),
        ("size", "'size' has no ragged axis"),
        ("absent", "Its columns are"),
    ]:
        with pytest.raises(ValueError, match=message):
            dataset.lengths(column)
    a = ragged.array(ROWS)
    for parts, wanted in [
        ([a[:0].chunk(1), a], list(map(len, ROWS))),
        ([{"n": a.lengths, "x": a, "y": a.chunk(1)}], list(map(len, ROWS))),
        ([a[:0]], []),
    ]:
        save(parts, tmp_path / "other")
        lengths = ragged.shards.open(tmp_path / "other").lengths()
        assert (lengths.tolist(), lengths.dtype) == (wanted, np.int64)


@pytest.mark.parametrize(
    "plan",
    [
        ragged.array([[6, 0], [], [-1, 3, 0]], "i1"),
        ragged.array([[[2], []], [[4, 1]]]),
        ragged.array([[], []]),
        ragged.array([[6, 0, 4] * 50, [2]]),
        np.array([[5, 0], [2, 2]], "u2"),
        [4, 0],
        [],
        -3,
    ],
    ids=range(8),
)
def test_take_by_a_plan(dataset, plan):
    def taken(values, key):
        return [taken(values, each) for each in key] if isinstance(key, list) else values[key]

    got, key = ragged.take(dataset, plan), plan.tolist() if hasattr(plan, "tolist") else plan
    assert got["ids"].tolist() == taken(ROWS, key) and got["ids"].dtype == np.int32
    assert got["size"].tolist() == taken(list(map(len, ROWS)), key)


def test_take_refuses_bad_indices(dataset):
    with pytest.raises(IndexError, match="Index 7 is out of range for 7 rows"):
        ragged.take(dataset, ragged.array([[0], [7]]))
    with pytest.raises(TypeError, match="must be integers"):
        ragged.take(dataset, ragged.array([[0.5]]))


@pytest.mark.parametrize("count", [5, 500], ids=["row by row", "shard by shard"])
def test_every_kind_of_column_is_copied(tmp_path, count):
    ids = ragged.array(ROWS, "i4")
    record = np.dtype({"names": ["a"], "formats": ["i2"], "offsets": [2], "itemsize": 8})
    whole = {
        "nested": ids.chunk(2),
        "pairs": ids.with_data(np.stack([ids.data, -ids.data], 1)),
        "records": ids.with_data(ids.data.astype(record)),
        "record": ids.lengths.astype(record),
        "text": np.array(list("abcdefg")),
        "matrix": np.arange(14.0).reshape(7, 2),
        "nothing": np.zeros((7, 0)),
        "time": np.arange(7).astype("M8[s]"),
    }
    save([{k: x[part] for k, x in whole.items()} for part in (slice(3), slice(3, 7))], tmp_path)
    dataset, rows = ragged.shards.open(tmp_path), np.random.default_rng(0).integers(0, 7, count)
    batch, separate = dataset[rows], dataset.__getitems__(rows)
    for name, column in whole.items():
        wanted = column[rows]
        assert (batch[name].dtype, batch[name].shape) == (wanted.dtype, wanted.shape)
        assert batch[name].tolist() == [row[name].tolist() for row in separate] == wanted.tolist()
    assert separate[0]["pairs"].flags.writeable and batch["pairs"].data.flags.writeable


@pytest.fixture(params=["parquet", "dataset"])
def corpus(request, dataset, tmp_path):
    if request.param == "dataset":
        return dataset
    paths = [tmp_path / f"{i}.parquet" for i in range(len(PARTS))]
    for path, rows in zip(paths, PARTS, strict=True):
        pq.write_table(pa.table({"ids": pa.array(rows, pa.list_(pa.int32()))}), path)
    return paths


def packed_rows(paths, capacity):
    packs = [ragged.load(path) for path in paths]
    assert all(x.dtype == np.int32 and x.flatten(2).max_length <= capacity for x in packs)
    return [sorted(x.flatten(1).tolist()) for x in packs]


@pytest.mark.parametrize("capacity", [1, 3, 4])
@pytest.mark.parametrize("eos", [None, 0, np.int64(99)])
def test_eos_and_overflow(corpus, tmp_path, capacity, eos):
    end = [] if eos is None else [eos]
    room = capacity - len(end)
    cut = sum(len(row[room:]) for row in ROWS)
    with pytest.warns(UserWarning, match=f"cut {cut} items"):
        paths = pack_shards(corpus, tmp_path / "out", "ids", capacity, eos=eos)
    assert packed_rows(paths, capacity) == [sorted(x[:room] + end for x in part) for part in PARTS]

    def pieces(row):
        return [row[i : i + capacity] for i in range(0, len(row), capacity)] or [[]]

    paths = pack_shards(corpus, tmp_path / "out", "ids", capacity, eos=eos, overflow="split")
    wanted = [sorted(piece for row in part for piece in pieces(row + end)) for part in PARTS]
    assert packed_rows(paths, capacity) == wanted


def test_bad_packing_options_change_nothing(corpus, tmp_path):
    before = files_in(tmp_path)
    for options, message in [
        ({"overflow": "drop"}, "'truncate' or 'split'"),
        ({"seed": -1}, "seed"),
        ({"seed": 0.5}, "seed"),
        ({"columns": None}, "columns must name"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            pack_shards(corpus, tmp_path / "out", **{"columns": "ids", "capacity": 9, **options})
    assert files_in(tmp_path) == before
    pack_shards(corpus, tmp_path / "out", "ids", 9)
    before = files_in(tmp_path)
    for eos in (2**31, 0.5, [1, 2], "</s>"):
        with pytest.raises(ValueError, match="eos must be one value that int32 holds"):
            pack_shards(corpus, tmp_path / "out", "ids", 9, eos=eos)
    assert files_in(tmp_path) == before


def test_a_seed_shuffles_each_shard_in_its_own_way(tmp_path):
    rows = [[i] * (1 + i % 9) for i in range(60)]
    save([ragged.array(rows, "i4")] * 2, tmp_path / "rows")
    dataset = pickle.loads(pickle.dumps(ragged.shards.open(tmp_path / "rows")))

    def packs(seed):
        paths = pack_shards(dataset, tmp_path / "out", None, 9, seed=seed)
        assert packed_rows(paths, 9) == [rows, rows]
        return [str(ragged.load(path).tolist()) for path in paths]

    assert packs(0) == packs(0)
    assert len({*packs(None), *packs(0), *packs(1)}) == 5
