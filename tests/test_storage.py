import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from helpers import ARITHMETIC, BFLOAT16, EXAMPLE, NESTED, ROOT, assert_same, random_bytes

import ragged

FIXTURES = Path(__file__).parent / "data"
RECORD = np.dtype([("a", "u1"), ("b", BFLOAT16, (2,)), ("c", [("d", "M8[s]")])], align=True)
DTYPES = [
    *ARITHMETIC,
    "c8",
    "clongdouble",
    "M8[D]",
    "m8[10ms]",
    "S3",
    "U2",
    "V5",
    RECORD,
    ml_dtypes.float8_e5m2,
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rows.arrow"


@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: str(dtype)[:20])
@pytest.mark.parametrize("item", [(), (2, 3), (0,), (2, 0)])
def test_round_trip(path, dtype, item):
    whole = ragged.array(NESTED).with_data(random_bytes(7, dtype, item))
    for a in (whole, whole[2:], whole[1:2], whole[:0]):
        ragged.save(path, a)
        for back in (
            ragged.load(path),
            ragged.load(path, mmap=True),
            pickle.loads(pickle.dumps(a)),
        ):
            assert back.lod == a.lod and (back.dtype, back.shape) == (a.dtype, a.shape)
            assert_same(back.data.view(f"V{a.dtype.itemsize}"), a.data.view(f"V{a.dtype.itemsize}"))
        assert len(pl.read_ipc(path)) == len(a)


def test_columns_open_in_other_tools(on, path):
    columns = {"ids": on.array(EXAMPLE, "i4"), "größe": on([[1.5], [2], [3]])}
    ragged.save(path, columns)
    lists = {name: column.tolist() for name, column in columns.items()}
    assert {name: column.tolist() for name, column in ragged.load(path).items()} == lists
    assert (
        pl.read_ipc(path).to_dict(as_series=False)
        == pa.ipc.open_file(path).read_all().to_pydict()
        == lists
    )
    with pytest.raises(ValueError, match="'b' has 1"):
        ragged.save(path, {"a": on.array(EXAMPLE), "b": on([1])})
    ragged.save(path, {})
    assert ragged.load(path) == {}


@pytest.mark.parametrize("mmap", [False, True])
def test_version_1_opens_forever(mmap):
    columns = ragged.load(FIXTURES / "version-1.arrow", mmap=mmap)
    assert {name: (str(column.dtype), column.tolist()) for name, column in columns.items()} == {
        "ids": ("int32", [[2, 7], [], [5, 1, 8]]),
        "nested": ("bfloat16", [[[[1.5, -2]], []], [], [[[0, 4]]]]),
        "flag": ("bool", [True, False, True]),
        "record": ("[('n', '<i2'), ('s', '<U1')]", [[(1, "a")], [], []]),
    }


def test_the_first_releases_pickles_open_forever():
    a, lod = pickle.loads((FIXTURES / "version-1.pickle").read_bytes())
    assert a.tolist() == NESTED and a.dtype == np.int16 and a.lod == lod


@pytest.mark.parametrize("mmap", [False, True])
def test_damage_is_refused_or_harmless(path, mmap):
    a = ragged.array(NESTED, "i2")
    ragged.save(path, a)
    whole = path.read_bytes()
    for size in range(0, len(whole), 7):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="damaged"):
            ragged.load(path, mmap=mmap)
    refusals = 0
    for at in range(len(whole)):
        for bit in (1, 128):
            path.write_bytes(whole[:at] + bytes([whole[at] ^ bit]) + whole[at + 1 :])
            try:
                back = ragged.load(path, mmap=mmap)
            except ValueError:
                refusals += 1
            else:
                assert (
                    back.lod == a.lod
                    and back.dtype == a.dtype
                    and (mmap or back.tolist() == NESTED)
                )
    assert refusals > 500


def test_newer_and_foreign_files(path):
    table = pa.table({"data": EXAMPLE})
    for metadata, message in (
        (None, "from_arrow"),
        ({"ragged": json.dumps({"version": 2})}, "version 2.*Upgrade"),
    ):
        with pa.ipc.new_file(str(path), table.schema.with_metadata(metadata or {})) as writer:
            writer.write(table)
        with pytest.raises(ValueError, match=message):
            ragged.load(path)
    with pytest.raises(FileNotFoundError):
        ragged.load(path.with_name("absent"))


def test_a_failed_or_killed_save_leaves_the_old_file(path, monkeypatch):
    ragged.save(path, ragged.array(EXAMPLE))

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        ragged.save(path, ragged.array([[1]]))
    assert list(path.parent.iterdir()) == [path]
    code = "import os, sys, ragged; os.fsync = lambda _: os._exit(9); ragged.save(sys.argv[1], [1])"
    assert subprocess.run([sys.executable, "-c", code, path], cwd=ROOT).returncode == 9
    assert ragged.load(path).tolist() == EXAMPLE


def test_saving_over_a_mapped_file_keeps_its_mode_and_the_mapping(path):
    ragged.save(path, ragged.array(EXAMPLE))
    path.chmod(0o600)
    mapped = ragged.load(path, mmap=True)
    ragged.save(path, mapped.reverse())
    assert mapped.tolist() == ragged.load(path).reverse().tolist() == EXAMPLE
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("dtype", ["i4", BFLOAT16, "M8[s]"], ids=str)
def test_pickles_go_out_of_band_and_views_carry_only_their_items(on, dtype):
    a, buffers = on.rows(random_bytes(100_000, dtype), [10_000] * 10)[3:4], []
    message = pickle.dumps(a, 5, buffer_callback=buffers.append)
    assert len(message) < 1000 and sum(len(buffer.raw()) for buffer in buffers) == a.nbytes
    assert_same(on.host(pickle.loads(message, buffers=buffers).data), on.host(a.data))


@pytest.mark.cuda
def test_device_pickles_of_the_first_release(gpu):
    a, dense, varlen, error = pickle.loads((ROOT / "tests/data/version-1-gpu.pickle").read_bytes())
    assert (gpu.list(a), gpu.list(dense)) == ([[2, 7], []], [[2, 7], [0, 0]])
    assert (gpu.list(varlen.cu_seqlens), type(error)) == ([0, 2, 2], ragged.DeviceError)


def test_a_long_name_in_wide_characters(tmp_path):
    ragged.save(path := tmp_path / ("数" * 80), ragged.array(EXAMPLE))
    assert ragged.load(path).tolist() == EXAMPLE and list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a FIFO")
def test_only_a_regular_file_is_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with pytest.raises(ValueError, match="not a regular file"):
        ragged.save(path, ragged.array(EXAMPLE))
    assert path.is_fifo()
