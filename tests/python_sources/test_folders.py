"""Which files `from_files` finds in other programs' folders, and with what columns."""

import datetime
import importlib.util
import io
import json
import os
from pathlib import Path

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tfsnap
from common import GOLDEN
from npsnap._fs import s3_connection
from npsnap._sources import helper
from record_files import as_lists, read_here
from s3_server import S3Server, upload

TABLE = pa.table(
    {
        "x": range(12),
        "label": [3, 10, -1] * 4,
        "place": ["a b", "c/d", "é=%", "007"] * 3,
    }
)


def in_order(records):
    return sorted(records, key=lambda record: record["x"])


def write(files):
    for name, data in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(data if isinstance(data, bytes) else json.dumps(data).encode())


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def partitioned():
    """As Spark leaves it after a task has failed, and with a user's notes."""
    pq.write_to_dataset(TABLE, "t", partition_cols=["label", "place"])
    pq.write_to_dataset(TABLE, "t/_temporary/0", partition_cols=["label"])
    pq.write_metadata(TABLE.schema, "t/_common_metadata")
    write({"t/README.md": b"# t", "t/_SUCCESS": b"", "t/label=3/.a.crc": b"\0", "t/LICENSE": b"-"})


@pytest.fixture
def delta():
    table = TABLE.append_column("day", pa.array([datetime.date(2024, 1, 2)] * 12))
    deltalake.write_deltalake("d", table, partition_by=["day", "place"])
    deltalake.DeltaTable("d").delete("x = 2")
    more = table.set_column(0, "x", pa.array(range(20, 32))).append_column("new", table["label"])
    deltalake.write_deltalake("d", more, mode="append", schema_mode="merge")
    old = [record | {"new": None} for record in table.to_pylist() if record["x"] != 2]
    return old + more.to_pylist()


@pytest.mark.parametrize(
    "given",
    ["t", "t/", "./t", ".", "t/**/*.parquet", "t/**", "t/*/*/*", "t/label=*", "**/*.PARQUET"],
)
def test_partition_columns_are_columns_and_leftovers_are_passed_over(given, partitioned):
    assert in_order(read_here(given)) == TABLE.to_pylist()


def test_a_file_has_its_partitions_however_it_is_named(partitioned):
    assert in_order(read_here(Path("t").glob("label=*/*/*.parquet"))) == TABLE.to_pylist()
    assert in_order(read_here(Path("t/label=3").absolute())) == TABLE.to_pylist()[::3]
    assert read_here("t", ["label"]) == [{"label": n} for n in (-1, 10, 3) for _ in range(4)]


def test_partitions_reach_the_tensors(partitioned):
    dataset = tfsnap.from_files("t")
    assert dataset.element_spec["label"] == tf.TensorSpec([], tf.int64)
    want = [record | {"place": record["place"].encode()} for record in TABLE.to_pylist()]
    assert in_order(as_lists(dataset)) == want


def test_text_files_have_partitions_too():
    write(
        {
            "lr=0.1/t/n=01/a.jsonl": {"x": 0},
            "lr=0.1/t/n=1/a.csv": b"x\n1",
            "lr=0.1/t/n=2/a.jsonl": {"x": 2, "n": "its own"},
            "lr=0.1/t/n=__HIVE_DEFAULT_PARTITION__/a.jsonl": {"x": 3},
        }
    )
    want = [{"x": x, "n": n} for x, n in enumerate(["01", "1", "its own", None])]
    assert read_here("lr=0.1/t") == want


def test_a_folder_is_never_taken_for_a_note():
    write({f"t/{name}/a.jsonl": 1 for name in ("site=gov.md", "site=bun.sh", "license", "a.py")})
    assert read_here("t") == read_here("t/*/*.jsonl") == [1] * 4


def test_what_a_pattern_names_is_read():
    write({"_a.jsonl": 1, "_b/c.jsonl": 2, "d.jsonl/part-0": 3, "e[1]/f.jsonl": 4, ".g.jsonl": 5})
    os.symlink("..", "e[1]/back")
    assert read_here("*.json*") == read_here("*.jsonl") == [1, 3] and read_here("_*/*") == [2]
    assert read_here("e[1]/*.jsonl") == read_here("e[1]") == [4]
    os.symlink("nowhere", "h.jsonl")
    with pytest.raises(FileNotFoundError, match=r"h\.jsonl"):
        read_here("*.jsonl")


@pytest.mark.parametrize("given", ["d", "d/**/*.parquet", ".", "d/day=2024-01-02"])
def test_a_delta_table_gives_its_current_rows(given, delta):
    assert in_order(read_here(given)) == delta


def test_no_other_way_into_a_delta_table_gives_deleted_rows(delta, monkeypatch):
    with pytest.raises(ValueError, match="no current file of the Delta table 'd'"):
        read_here(Path("d").glob("day=*/*/*.parquet"))
    os.symlink("d/day=2024-01-02", "link")
    assert in_order(read_here("link")) == delta
    with monkeypatch.context() as patch:
        patch.chdir("link")
        assert in_order(read_here(".")) == delta
    table = deltalake.DeltaTable("d")
    table.vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert in_order(read_here(Path("d").glob("day=*/*/*.parquet"))) == delta
    table.delete()
    with pytest.raises(ValueError, match="none of their table's current rows"):
        read_here("d")


def test_a_delta_table_that_cannot_be_read_whole_is_refused(delta, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(importlib.util, "find_spec", lambda name: None)
        with pytest.raises(ImportError, match=r"'d' is a Delta table.*pip install deltalake"):
            read_here("d")
    next(Path("d").rglob("place=007/*.parquet")).unlink()
    with pytest.raises(tf.errors.NotFoundError, match=r"lacks its file 'd/day.*place=007"):
        read_here("d")
    deltalake.write_deltalake("v", TABLE, configuration={"delta.enableDeletionVectors": "true"})
    with pytest.raises(ValueError, match=r"Delta table 'v': .*new folder of Parquet"):
        read_here("v")


@pytest.mark.parametrize(
    ("marks", "kind"),
    [
        (["t/metadata/v1.metadata.json", "t/metadata/snap-1.avro"], "an Iceberg"),
        (["t/.hoodie/hoodie.properties"], "a Hudi"),
        (["t/data/k=1/.hoodie_partition_metadata"], "a Hudi"),
    ],
)
def test_other_tables_with_a_log_are_refused(marks, kind):
    write(dict.fromkeys(marks, b"{}") | {"t/data/k=1/a.jsonl": {"x": 1}})
    for given in ("t", ".", "t/data", "t/data/k=1/*.jsonl", "t/**/*.jsonl"):
        with pytest.raises(ValueError, match=f"belongs to {kind} table"):
            read_here(given)
    assert read_here(["t/data/k=1/a.jsonl"]) == [{"x": 1, "k": 1}]


def test_a_folder_of_datasets_gives_its_own_shards():
    os.makedirs("h/train")
    shards = {"data-0.arrow": TABLE[:5], "data-1.arrow": TABLE[5:]}
    for name, table in (shards | {"cache-0a.arrow": TABLE, "data-old.arrow": TABLE}).items():
        with pa.ipc.new_stream(f"h/train/{name}", TABLE.schema) as writer:
            writer.write(table)
    state = {"_data_files": [{"filename": name} for name in shards]}
    write({"h/train/state.json": state, "h/train/dataset_info.json": {}, "h/dataset_dict.json": {}})
    assert read_here("h/train") == read_here("h/*/*.arrow") == TABLE.to_pylist()
    with pytest.raises(ValueError, match=r"splits of a dataset. Choose among \['h/train'\]"):
        read_here("h")


def test_s3_has_the_same_folders(partitioned, delta, monkeypatch):
    write({"j/a.jsonl": 1, "j/b/c.jsonl": 2, "j/b/d/e/f.jsonl": 3, "j/b/g.csv": b"x\n4\n"})
    with S3Server() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        s3_connection.forget()
        try:
            root = upload(server.client, ".", "a b")
            assert read_here(f"{root}/j/**/*.jsonl") == [1, 2, 3]
            assert read_here(f"{root}/j/*/*") == [2, {"x": 4}]
            assert in_order(read_here(f"{root}/t/**/*.parquet")) == TABLE.to_pylist()
            assert in_order(read_here(f"{root}/d")) == delta
        finally:
            s3_connection.forget()


@pytest.mark.parametrize("kind", ["from_files", "list_files"])
def test_a_resume_names_the_file_that_is_new(kind):
    def resumed():
        if kind == "from_files":
            dataset = tfsnap.from_files("*.jsonl", output_signature=tf.TensorSpec([], tf.int64))
        else:
            names = tf.data.Dataset.list_files("*.jsonl", shuffle=False)
            dataset = names.flat_map(tf.data.TextLineDataset)
        tfsnap.distributed_save(dataset, "s", resume=True).wait(120)

    write({"a.jsonl": 1, "c.jsonl": 3})
    resumed()
    write({"b.jsonl": 2})
    with pytest.raises(tf.errors.FailedPreconditionError, match=r"source '(\./)?b\.jsonl' is new;"):
        resumed()


def test_the_inputs_of_an_unfinished_save_of_version_2_open(monkeypatch):
    monkeypatch.chdir(GOLDEN / "v2/records")
    inputs = helper._Unpickler(io.BytesIO(Path("inputs.pickle").read_bytes())).load()
    raws = (raw for portion in range(inputs.portions) for _, raw in inputs.read(portion))
    assert [inputs.value(raw)["n"] for raw in raws] == list(range(6))
