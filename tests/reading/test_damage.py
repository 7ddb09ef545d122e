"""Damage is an error that names the file; ordinary copying is harmless."""

import os
import random
import re
import shutil
import struct
import zlib

import pytest
import tensorflow as tf

import tfsnap
from common import Dataset, GatedSave, chunk_files, flip_bit, rows, wait_until
from npsnap._cli import inspection


def source(start=0):
    return Dataset.range(start, start + 256).map(lambda n: tf.fill([1200], n))


@pytest.fixture(scope="module", params=[None, "snappy", "gzip"])
def originals(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    for name, start in (("ours", 0), ("other", 1000)):
        tfsnap.distributed_save(source(start), folder / name, compression=request.param).wait()
    return folder


@pytest.fixture
def path(originals, tmp_path):
    return shutil.copytree(originals / "ours", tmp_path / "copy")


def assert_reported(path, file, error=tf.errors.DataLossError):
    with pytest.raises(error, match=re.escape(str(file))):
        for batch in tfsnap.load(path).batch(256):
            raise AssertionError(f"damaged data was read: {batch}")


def stranger(file, path, originals):
    return (originals / "other" / file.relative_to(path)).read_bytes()


DAMAGE = {
    "missing": lambda file, *_: file.unlink(),
    "empty": lambda file, *_: file.write_bytes(b""),
    "cut short": lambda file, *_: file.write_bytes(file.read_bytes()[:-1]),
    "longer": lambda file, *_: file.write_bytes(file.read_bytes() + b"\0"),
    "first bit": lambda file, *_: flip_bit(file, 0),
    "last bit": lambda file, *_: flip_bit(file, -1),
    "from another snapshot": lambda file, *rest: file.write_bytes(stranger(file, *rest)),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "name", ["chunks/chunk_0_3_8", "tfsnap/index/chunk_0_3_8", "tfsnap/manifest"]
)
def test_a_damaged_file_is_named(name, damage, path, originals):
    DAMAGE[damage](path / name, path, originals)
    assert_reported(path, path / name)
    assert str(path / name) in "".join(inspection.verify(str(path), progress=False))


@pytest.mark.parametrize("damage", ["missing", "empty", "cut short", "last bit"])
@pytest.mark.parametrize("name", ["tfsnap/plan", "dataset_spec.pb", "snapshot.metadata"])
def test_damaged_metadata_is_named(name, damage, path):
    DAMAGE[damage](path / name)
    assert_reported(path, path / name)


def test_any_flipped_bit_is_found(path):
    rng = random.Random(0)
    files = [*chunk_files(path)[:2], path / "tfsnap/manifest", path / "tfsnap/index/chunk_0_0_8"]
    for file in files * 10:
        position = rng.randrange(file.stat().st_size)
        flip_bit(file, position)
        assert_reported(path, file)
        flip_bit(file, position)


def test_a_point_read_notices_swapped_chunks(path):
    a, b = chunk_files(path)[1:3]
    data = a.read_bytes()
    a.write_bytes(b.read_bytes())
    b.write_bytes(data)
    with pytest.raises(tf.errors.DataLossError, match=a.name):
        tfsnap.load(path)[15]


def test_ignore_errors_passes_over_damage_and_ends(path):
    chunk_files(path)[1].unlink()
    assert [int(row[0]) for row in tfsnap.load(path).ignore_errors()] == [
        *range(8),
        *range(16, 256),
    ]


def rewrap(file, change):
    body = change(file.read_bytes()[:-4])
    file.write_bytes(body + struct.pack("<I", zlib.crc32(body)))


@pytest.mark.parametrize("name", ["tfsnap/plan", "tfsnap/manifest", "tfsnap/index/chunk_0_3_8"])
def test_a_newer_version_asks_for_an_upgrade(name, path):
    rewrap(path / name, lambda body: body[:8] + struct.pack("<I", 9) + body[12:])
    assert_reported(path, f"{path / name}: it has format version 9", tf.errors.UnimplementedError)


def test_an_unknown_compression_asks_for_an_upgrade(path):
    later = tfsnap.load(path.with_name("later"), source().element_spec, wait=True)
    rewrap(path / "tfsnap/plan", lambda body: body[:28] + struct.pack("<I", 9) + body[32:])
    assert_reported(
        path, "compression number 9, so it is from a later", tf.errors.UnimplementedError
    )
    path.rename(path.with_name("later"))  # Now it is the kernel that finds it.
    with pytest.raises(tf.errors.UnimplementedError, match=r"compression number 9.*Upgrade"):
        list(later)


@pytest.mark.parametrize("before", [b'"fingerprint"', b'"cycle_length"'])
def test_an_unknown_key_in_the_plan_is_ignored_by_readers_and_stops_a_resume(before, path):
    rewrap(path / "tfsnap/plan", lambda body: body.replace(before, b'"new": 1, ' + before))
    assert len(list(tfsnap.load(path).batch(64))) == 4
    assert inspection.verify(str(path), progress=False) == []
    (path / "DONE").unlink()
    with pytest.raises(tf.errors.UnimplementedError, match=r"\['new'\].*Upgrade"):
        tfsnap.distributed_save(source(), path, resume=True)


def test_a_huge_length_behind_a_good_checksum_allocates_nothing(path):
    for offset in (44, 52, 60):
        original = (path / "tfsnap/manifest").read_bytes()
        rewrap(
            path / "tfsnap/manifest",
            lambda b, at=offset: b[:at] + struct.pack("<q", 2**62) + b[at + 8 :],
        )
        assert_reported(path, path / "tfsnap/manifest")
        (path / "tfsnap/manifest").write_bytes(original)


def test_copying_is_harmless(path, tmp_path):
    for folder in (path, path / "chunks", path / "tfsnap/index", path / "tfsnap/log"):
        for litter in (".DS_Store", "._chunk_0_0_8", "chunk_0_0_8.tmp", ".chunk_0_0_8.Xa9"):
            (folder / litter).write_bytes(b"litter")
    (path / "DONE").unlink()  # Some tools leave empty files out.
    moved = path.rename(tmp_path / "moved")
    (tmp_path / "link").symlink_to(moved)
    for file in moved.rglob("*"):
        os.chmod(file, 0o555)
    assert rows(tfsnap.load(tmp_path / "link")) == rows(source())


def test_an_empty_snapshot_needs_no_empty_folders(save):
    path = save(Dataset.range(0))
    for name in ("chunks", "tfsnap/index"):
        (path / name).rmdir()
    assert list(tfsnap.load(path)) == []


def test_a_follower_tells_a_torn_log_from_a_damaged_one(tmp_path):
    with GatedSave(tmp_path / "s", stop=3, total=9) as save:
        wait_until(lambda: save.job.progress().elements == 3)
        path = shutil.copytree(
            save.path, tmp_path / "copy", ignore=shutil.ignore_patterns("staging")
        )
    logs = sorted((path / "tfsnap/log").iterdir())
    logs[-1].write_bytes(logs[-1].read_bytes()[:20])
    with pytest.raises(tf.errors.DeadlineExceededError):
        list(tfsnap.load(path, timeout=0.1))
    flip_bit(logs[0], 20)
    assert_reported(path, logs[0])


def test_a_follower_notices_that_the_folder_is_deleted(tmp_path):
    with GatedSave(tmp_path / "s", stop=1, total=9) as save:
        iterator = iter(tfsnap.load(save.path, timeout=60))
        next(iterator)
        shutil.rmtree(save.path, ignore_errors=True)
        with pytest.raises(tf.errors.FailedPreconditionError, match="deleted or replaced"):
            next(iterator)
        with pytest.raises(tf.errors.AbortedError, match="deleted"):
            save.finish()
