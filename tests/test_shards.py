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


def test_dask_sees_size_and_buffers():
    a = ragged.RaggedArray(np.arange(10**6), [0, 10**6])
    assert a.nbytes <= sizeof(a) < a.nbytes + 1000
    header, frames = serialize(a)
    assert any(np.shares_memory(np.frombuffer(frame, "u1"), a.data) for frame in frames)
    assert ragged.array_equal(deserialize(header, frames), a)
