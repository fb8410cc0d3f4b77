import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from dask.sizeof import sizeof
from distributed import Client, LocalCluster
from distributed.protocol import deserialize, serialize

import ragged
from ragged.shards import pack_shards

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
        client.run(die_during_a_save, tmp_path / "died")
        assert files("wounded", client=client, progress=False) == alone
    assert (tmp_path / "died").exists()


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
