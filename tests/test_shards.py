import contextlib
import os
import pickle
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from dask.sizeof import sizeof
from distributed import Client, LocalCluster
from distributed.protocol import deserialize, serialize

import ragged
from ragged.shards import map_shards, pack_shards

CAPACITY = 64
pytestmark = pytest.mark.filterwarnings("ignore:pack_shards cut")


@pytest.fixture
def sources(tmp_path):
    rng, paths = np.random.default_rng(0), [tmp_path / f"{i}.parquet" for i in range(6)]
    for path, rows in zip(paths, (50, 0, 80, 1, 60, 70), strict=True):
        columns = {
            name: [rng.integers(0, 99, n) for n in rng.integers(0, 50, rows)] for name in "qa"
        }
        pq.write_table(
            pa.table({k: pa.array(v, pa.list_(pa.int32())) for k, v in columns.items()}), path
        )
    return paths


def rows_of(sources):
    return [row for source in sources for row in pq.read_table(source)["q"].to_pylist()]


def labelled(q):
    return {"ids": q, "more": {"half": q / 2}, "size": q.lengths}


def test_one_process(sources, tmp_path):
    for source, target in zip(
        sources, pack_shards(sources, tmp_path / "out", ["q", "a"], CAPACITY), strict=True
    ):
        packs, rows = ragged.load(target), pq.read_table(source).to_pylist()
        assert sorted(packs.flatten(1).tolist()) == sorted(
            (r["q"] + r["a"])[:CAPACITY] for r in rows
        )
        assert packs.flatten(2).max_length <= CAPACITY


def test_a_cluster_gives_the_same_files_even_if_a_worker_dies(sources, tmp_path, capsys):
    def files(folder, **options):
        pack_shards(sources, tmp_path / folder, ["q", "a"], CAPACITY, **options)
        return {path.name: path.read_bytes() for path in (tmp_path / folder).iterdir()}

    def second_pass(folder, **options):
        dataset = ragged.shards.open(tmp_path / "any")
        options |= {"eos": 99, "overflow": "split", "seed": 3}
        paths = pack_shards(dataset, tmp_path / folder, None, 16, **options)
        return [path.read_bytes() for path in paths]

    def die_during_a_save(marker):
        def fsync(_):
            if not marker.exists():
                marker.touch()
                os.kill(os.getpid(), 9)

        os.fsync = fsync

    alone = files("alone")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        assert files("cluster", client=client) == alone
        assert "100% Completed" in capsys.readouterr().out
        map_shards(lambda x: x["q"].reverse(), sources, tmp_path / "any", client=client)
        assert ragged.shards.open(tmp_path / "any")[:].reverse().tolist() == rows_of(sources)
        with pytest.raises(ZeroDivisionError):
            map_shards(lambda x: 1 / len(x["q"]), sources[1:2], tmp_path / "any", client=client)
        assert len(ragged.shards.open(tmp_path / "any")) == len(rows_of(sources))
        client.run(die_during_a_save, tmp_path / "died")
        assert files("wounded", client=client, progress=False) == alone
        client.wait_for_workers(2)
        client.run(die_during_a_save, tmp_path / "died again")
        assert second_pass("second", client=client) == second_pass("second alone")
    assert (tmp_path / "died").exists() and (tmp_path / "died again").exists()


def test_a_second_run_leaves_no_mixture(sources, tmp_path):
    folder = tmp_path / "out"
    first = pack_shards(sources, folder, "q", CAPACITY)
    (folder / "notes.txt").touch()
    pq.write_table(pa.table({"q": pa.array([None], pa.list_(pa.int32()))}), tmp_path / "bad")
    with pytest.raises(ValueError, match="null rows"):
        pack_shards([sources[0], tmp_path / "bad"], folder, "q", 8)
    assert sorted(folder.iterdir()) == [folder / "notes.txt", *first]
    assert ragged.load(first[0]).flatten(2).max_length > 8
    cut = sum(max(len(row) - 8, 0) for row in pq.read_table(sources[2])["q"].to_pylist())
    with pytest.warns(UserWarning, match=f"cut {cut} items"):
        second = pack_shards(sources[2:3], folder, "q", 8)
    assert sorted(folder.iterdir()) == [folder / "notes.txt", *second]


def test_a_shard_with_no_items_takes_the_others_dtype(sources, tmp_path):
    pq.write_table(pa.table({"q": [[], []]}), tmp_path / "empty")
    paths = pack_shards([tmp_path / "empty", sources[0]], tmp_path / "out", "q", CAPACITY)
    assert [ragged.load(path).dtype for path in paths] == [np.int32] * 2


def test_a_url_is_not_a_folder(sources, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for write in (
        lambda: pack_shards(sources, "s3://bucket/out", "q", CAPACITY),
        lambda: ragged.save("s3://bucket/out", ragged.array([[1]])),
    ):
        with pytest.raises(ValueError, match="is a URL"):
            write()
    assert not (tmp_path / "s3:").exists()


def test_dask_sees_size_and_buffers():
    a = ragged.RaggedArray(np.arange(10**6), [0, 10**6])
    assert a.nbytes <= sizeof(a) < a.nbytes + 1000
    header, frames = serialize(a)
    assert any(np.shares_memory(np.frombuffer(frame, "u1"), a.data) for frame in frames)
    assert ragged.array_equal(deserialize(header, frames), a)


@pytest.mark.parametrize(
    "key",
    [0, -1, 50, np.int8(49), slice(None), slice(45, 140, 7), slice(None, None, -3), slice(0), [],
     [260, 0, 130, 0, -131, 51]],
    ids=str,
)  # fmt: skip
def test_shards_are_indexed_as_one_array(sources, tmp_path, key):
    whole = ragged.array(rows_of(sources), "i4")
    map_shards(lambda q: q, sources, tmp_path / "one", columns="q")
    map_shards(labelled, sources, tmp_path / "many", columns="q")
    one, many = (ragged.shards.open(tmp_path / name) for name in ("one", "many"))
    assert len(one) == len(many) == len(whole)
    assert (one[key].tolist(), one[key].dtype) == (whole[key].tolist(), np.int32)
    rows = many[key]
    assert rows["more.half"].tolist() == (whole / 2)[key].tolist()
    assert rows["size"].tolist() == whole.lengths[key].tolist()
    if isinstance(key, (list, slice)):
        assert rows["ids"].lod is rows["more.half"].lod


def test_bad_keys(sources, tmp_path):
    map_shards(labelled, sources, tmp_path, columns="q")
    rows = ragged.shards.open(tmp_path)
    for key in (261, [0, -262], (0, 1), [[0]], [0.5], [True], "ids"):
        with pytest.raises((IndexError, TypeError), match="out of range|by row|one axis|integers"):
            rows[key]
    assert [row["ids"].tolist() for row in rows] == rows_of(sources)


def test_a_column_name_or_a_list_of_batches_is_explained(tmp_path):
    ragged.shards.save([{"ids": ragged.array([[2, 7], [5]])}], tmp_path)
    dataset = ragged.shards.open(tmp_path)
    with pytest.raises(TypeError, match=r"dataset\[:100\]\['ids'\]"):
        dataset["ids"]
    assert dataset[:100]["ids"].tolist() == [[2, 7], [5]]
    with pytest.raises(IndexError, match="batch_size=None"):
        dataset.__getitems__([[0, 1]])  # as a DataLoader with its default batch_size of 1 does


def test_shards_of_different_dtypes(sources, tmp_path):
    results = iter(
        {"x": ragged.array(x, dtype), "name": names}
        for x, dtype, names in [
            ([], None, []),
            ([[1]], "i1", ["a"]),
            ([[]], None, ["bcd"]),
            ([[300]], "i2", [""]),
        ]
    )
    map_shards(lambda _: next(results), sources[:4], tmp_path)
    rows = ragged.shards.open(tmp_path)
    assert rows[:]["x"].tolist() == [[1], [], [300]] and rows[0]["x"].dtype == np.int16
    assert rows[::-1]["name"].tolist() == ["", "bcd", "a"]
    with pytest.raises(ValueError, match="same columns and axes"):
        map_shards(lambda x: x if len(x["q"]) == 50 else x["q"], sources, tmp_path)
    with pytest.raises(TypeError, match="gave None"):
        map_shards(lambda x: None, sources, tmp_path)
    assert len(ragged.shards.open(tmp_path)) == 3


@pytest.mark.parametrize("workers", [0, 1])
def test_a_data_loader(sources, tmp_path, workers):
    torch = pytest.importorskip("torch")
    map_shards(labelled, sources, tmp_path, columns="q")
    pickled = pickle.dumps(ragged.shards.open(tmp_path))
    assert len(pickled) < len(str(tmp_path)) + 100
    loader = torch.utils.data.DataLoader(
        pickle.loads(pickled), 100, collate_fn=ragged.torch.collate, num_workers=workers
    )
    batches = list(loader)
    assert [row for batch in batches for row in batch["ids"].tolist()] == rows_of(sources)
    assert batches[1]["size"].tolist() == batches[1]["ids"].lengths.tolist()


def test_a_run_that_stops_at_any_step_leaves_no_mixture(sources, tmp_path, monkeypatch):
    old, new = rows_of(sources[:3]), rows_of(sources[3:])
    outcomes = []
    while not outcomes or outcomes[-1] != new:
        map_shards(lambda q: q, sources[:3], tmp_path / "out", columns="q")
        steps = iter(range(len(outcomes)))

        def dying(step, steps=steps):
            def run(*arguments, **options):
                if next(steps, None) is None:
                    raise KeyboardInterrupt
                return step(*arguments, **options)

            return run

        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            patch.setattr(Path, "unlink", dying(Path.unlink))
            patch.setattr(Path, "replace", dying(Path.replace))
            map_shards(lambda q: q, sources[3:], tmp_path / "out", columns="q")
        try:
            outcomes.append(ragged.shards.open(tmp_path / "out")[:].tolist())
        except (ValueError, FileNotFoundError):
            outcomes.append(None)
    assert old in outcomes and None in outcomes and all(x in (old, new, None) for x in outcomes)


def test_mixed_missing_and_replaced_shards_are_refused(sources, tmp_path):
    other = map_shards(lambda q: q + 1, sources, tmp_path / "other", columns="q")
    for damage in (
        lambda paths: shutil.copy(other[2], paths[2]),
        lambda paths: shutil.copy(other[0], paths[0]),
        lambda paths: paths[2].unlink(),
        lambda paths: paths[-1].unlink(),
    ):
        damage(map_shards(lambda q: q, sources, tmp_path / "out", columns="q"))
        with pytest.raises(ValueError, match="one whole run"):
            ragged.shards.open(tmp_path / "out")
    rows = ragged.shards.open(tmp_path / "other")
    first = rows[0].tolist()
    map_shards(lambda q: q, sources, tmp_path / "other", columns="q")
    assert rows[0].tolist() == first
    with pytest.raises(ValueError, match="written again"):
        rows[-1]


def test_a_folder_of_the_first_release_opens(tmp_path):
    for number in range(2):
        ragged.save(tmp_path / f"packed-0000{number}.arrow", ragged.array([[[number], []]]))
    assert ragged.shards.open(tmp_path)[:].tolist() == [[[0], []], [[1], []]]


def test_memory_does_not_grow_with_the_shards(sources, tmp_path, monkeypatch, force_host_backend):
    force_host_backend("numpy")  # or kernels that load in the background would count as growth
    monkeypatch.setattr(ragged.api.dataset, "_MOST_MAPPED", 2)

    def peak(count):
        tracemalloc.start()
        try:
            map_shards(lambda q: q.head(1).repeat(200), sources[:1] * count, tmp_path, columns="q")
            rows = ragged.shards.open(tmp_path)
            assert len(rows[::10_000]) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(3)
    assert peak(40) < 1.5 * peak(4)


def contents_of(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def test_a_refused_run_leaves_the_folder_as_it_was(sources, tmp_path):
    folder = tmp_path / "out"
    map_shards(labelled, sources, folder, columns="q")
    before = contents_of(folder)
    for place in (folder, tmp_path / "new"):
        with pytest.raises(ValueError, match="sources is empty"):
            map_shards(labelled, tmp_path.glob("*.mistyped"), place)
        with pytest.raises(ValueError, match="sources is empty"):
            pack_shards([], place, "q", CAPACITY)
    with pytest.raises(ValueError, match="Two fields have the name 'a.b'"):
        map_shards(lambda q: {"a.b": q, "a": {"b": q + 1}}, sources, folder, columns="q")
    assert contents_of(folder) == before and not (tmp_path / "new").exists()


@pytest.mark.parametrize("after_the_move", [False, True])
def test_ctrl_c_at_any_move_restores_the_old_shards(sources, tmp_path, monkeypatch, after_the_move):
    folder, replace = tmp_path / "out", Path.replace
    map_shards(lambda q: q, sources[:2], folder, columns="q")
    before = contents_of(folder)
    for stop in range(5):  # two shards leave, and three arrive
        moves = iter(range(99))

        def interrupted(origin, target, moves=moves, stop=stop):
            if folder not in (origin.parent, target.parent) or next(moves) != stop:
                return replace(origin, target)
            if after_the_move:
                replace(origin, target)
            raise KeyboardInterrupt

        monkeypatch.setattr(Path, "replace", interrupted)
        with pytest.raises(KeyboardInterrupt):
            map_shards(lambda q: q, sources[3:], folder, columns="q")
        assert contents_of(folder) == before


def test_a_second_run_in_the_same_process_is_refused(sources, tmp_path):
    def start_another(q):
        with pytest.raises(RuntimeError, match="Another run is writing"):
            pack_shards(sources, tmp_path / "out", "a", CAPACITY)
        return q

    map_shards(start_another, sources, tmp_path / "out", columns="q")
    assert ragged.shards.open(tmp_path / "out")[:].tolist() == rows_of(sources)


def test_another_process_holds_the_folder_until_it_is_killed(sources, tmp_path):
    folder = tmp_path / "out"
    map_shards(lambda q: q, sources[:1], folder, columns="q")
    script = (
        "import sys, ragged\n"
        "ragged.shards.map_shards(lambda x: input('running\\n'), sys.argv[1:2], sys.argv[2])"
    )
    command = [sys.executable, "-c", script, sources[2], folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        try:
            assert other.stdout.readline() == b"running\n"
            during = contents_of(folder)
            with pytest.raises(RuntimeError, match="Another run is writing"):
                map_shards(lambda q: q, sources, folder, columns="q")
            assert contents_of(folder) == during
        finally:
            other.kill()
    assert ragged.shards.open(folder)[:].tolist() == rows_of(sources[:1])
    paths = map_shards(lambda q: q, sources, folder, columns="q")
    assert sorted(folder.iterdir()) == paths


@pytest.mark.parametrize(
    ("codes", "expected"),
    [(["01", "2"], [1, 2]), (["007", "07"], ["007", "07"]), (["7", "x"], ["7", "x"])],
)
def test_partition_columns_have_one_type_in_all_shards(sources, tmp_path, codes, expected):
    files = [tmp_path / f"h/year=2024/code={code}/a.parquet" for code in codes]
    for file in files:
        file.parent.mkdir(parents=True)
        shutil.copy(sources[3], file)
    for given in (files, [file.parent for file in files], [f"file://{file}" for file in files]):
        map_shards(lambda x: x, given, tmp_path / "out")
        rows = ragged.shards.open(tmp_path / "out")[:]
        assert (rows["year"].tolist(), rows["code"].tolist()) == ([2024, 2024], expected)


def test_a_pickled_dataset_refuses_other_rows(sources, tmp_path):
    folder = tmp_path / "out"
    map_shards(lambda q: q, sources, folder, columns="q")
    rows = ragged.shards.open(folder)
    pickled = pickle.dumps(rows)
    map_shards(lambda q: q, sources, folder, columns="q")
    assert pickle.loads(pickled)[:].tolist() == rows_of(sources)
    for function, files in ((lambda q: q + 1, sources), (lambda q: q, sources[:2])):
        map_shards(function, files, folder, columns="q")
        for use in (lambda: pickle.loads(pickled), lambda: rows[-1]):
            with pytest.raises(ValueError, match="written again"):
                use()
    without_a_hash = b"cragged.shards\nDataset\n(V%s\ntR." % bytes(folder)
    assert pickle.loads(without_a_hash)[:].tolist() == rows_of(sources[:2])
