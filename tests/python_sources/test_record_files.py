"""`from_files`, against `json.loads` and pyarrow."""

import datetime
import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

import tfsnap
from common import ints, parts_of
from npsnap._format.skipped import read_skipped
from npsnap._sources import records
from npsnap._sources.failures import UnfitError
from npsnap._sources.formats import json_lines
from npsnap._sources.listing.file_list import list_files
from record_files import as_lists, read_here

RECORDS = [{"n": n, "text": "é\u2028" * (n % 40), "day": "2024-01-02"} for n in range(500)]
RECORDS[3:5] = {"n": 3}, {"n": None, "more": [1.0, {}]}
LINES = [json.dumps(record, ensure_ascii=False).encode() for record in RECORDS]
CLEAN = b"\n".join(LINES) + b"\n"


def zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize(
    ("name", "data"),
    {
        "a.jsonl": CLEAN,
        "bom.jsonl": b"\xef\xbb\xbf" + CLEAN,
        "crlf.jsonl": CLEAN.replace(b"\n", b"\r\n"),
        "blank.jsonl": b"\xef\xbb\xbf\n" + CLEAN.replace(b"\n", b"\n \r\n\n"),
        "unended.JSONL": CLEAN[:-1],
        "two.jsonl.gz": gzip.compress(CLEAN[:999]) + gzip.compress(CLEAN[999:]),
        "two.jsonl.ZST": zstd(CLEAN[:999]) + zstd(CLEAN[999:]),
        "[unpacked].jsonl.gz": CLEAN,
    }.items(),
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_as_people_save_them(name, data, tmp_path):
    (tmp_path / name).write_bytes(data)
    pattern = tmp_path / f"*.{name.partition('.')[2].lower()}"
    assert read_here(tmp_path / name) == read_here(pattern) == read_here(tmp_path) == RECORDS


@pytest.mark.parametrize("width", [1, 2, 255, 256, 1015, 1016, 1017, 5000])
def test_no_line_is_lost_or_repeated_where_a_file_is_divided(width, tmp_path):
    want = [{"a": f"{n:{width}}"[:width]} for n in range(40)]
    lines = (json.dumps(record, separators=(",", ":")) for record in want)
    (tmp_path / "a").write_text("\n".join(lines))
    assert read_here(tmp_path / "a") == want


def test_a_line_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "LONGEST_RECORD", 20)
    (tmp_path / "a").write_text(f'1\n"{"x" * 50}"\n2\n')
    first, long, last = (
        raw for _, raw in records.Records(list_files(tmp_path, None), None, 1).read(0)
    )
    assert (first, last) == (b"1\n", b"2\n") and isinstance(long, UnfitError)


def test_one_file_is_saved_in_parts_and_the_function_sees_json(tmp_path, save, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.jsonl").write_bytes(CLEAN)
    (tmp_path / "suffix").write_text("!")
    dataset = tfsnap.from_files("*.jsonl", lambda r: repr(r) + open("suffix").read())  # noqa: SIM115
    monkeypatch.chdir("/")
    path = save(dataset)
    assert ints(tfsnap.load(path)) == [f"{record!r}!".encode() for record in RECORDS]
    assert parts_of(path) > 8


def test_a_batch_has_none_for_a_missing_key(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(CLEAN)
    dataset = tfsnap.from_files(
        tmp_path, lambda b: [t is None for t in b["text"]], columns=["text"], batch_size=2
    )
    assert ints(dataset) == ["text" not in record for record in RECORDS]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\n" + CLEAN + b"{oops}\n", "line 502: The line is not JSON"),
        (gzip.compress(CLEAN + b'"\xff"\n'), "line 501: The line is not JSON.*UTF-8"),
        (gzip.compress(CLEAN)[:-9], r"line \d+: The rest of the file is damaged"),
        (zstd(CLEAN)[:-9], r"line \d+: The rest of the file is damaged"),
        (json.dumps(RECORDS).encode(), "line 1: The file is one JSON array"),
        (CLEAN.decode().encode("utf-16"), "line 1: The line is not JSON.*UTF-8"),
    ],
    ids=["syntax", "encoding", "gzip", "zstd", "array", "utf-16"],
)
def test_an_error_names_the_file_and_the_line(data, message, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(data)
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"a.jsonl', {message}"):
        list(tfsnap.from_files(tmp_path, len).batch(999))


def table(count):
    return pa.table(
        {
            "n": pa.array(range(count), pa.int32()),
            "text": [f"é{n}" * (n % 9) for n in range(count)],
            "tokens": pa.array([[n] * (n % 4) for n in range(count)], pa.list_(pa.uint16())),
            "fixed": pa.array([[n, 0.5] for n in range(count)], pa.list_(pa.float64(), 2)),
            "meta": [{"ok": n % 2 == 0, "tags": ["a"] * (n % 3)} for n in range(count)],
            "kind": pa.array(["xy"[n % 2] for n in range(count)]).dictionary_encode(),
            "nested": [[[n], []] for n in range(count)],
            "day": [datetime.date(2024, 1, 1 + n % 9) for n in range(count)],
        }
    )


@pytest.mark.parametrize("group", [7, 300, 5000])
def test_parquet_is_divided_whatever_its_row_groups(group, tmp_path):
    pq.write_table(table(2000), tmp_path / "a.parquet", row_group_size=group)
    assert read_here(tmp_path) == table(2000).to_pylist()
    inputs = records.Records(list_files(tmp_path, ["n"]), ["n"], None)
    for portion in [3, 5, 1, inputs.portions - 1, 2]:
        assert all(number == row["n"] for number, row in inputs.read(portion))
    assert inputs.portions > 8


def encoded(value):
    if isinstance(value, dict):
        return {key: encoded(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(encoded, value))
    return str(value).encode() if isinstance(value, str | datetime.date) else value


@pytest.mark.parametrize("columns", [None, ["n", "text", "tokens", "fixed", "meta", "kind"]])
def test_parquet_without_a_function_keeps_its_types(columns, tmp_path, save):
    pq.write_table(table(300), tmp_path / "a.parquet", row_group_size=70)
    dataset = tfsnap.from_files(tmp_path / "a.parquet", columns=columns)
    assert len(dataset) == 300 and dataset.element_spec["fixed"] == tf.TensorSpec([2], tf.float64)
    assert dataset.element_spec["tokens"] == tf.TensorSpec([None], tf.uint16)

    got = as_lists(tfsnap.load(save(dataset)))
    assert got == encoded(table(300).select(columns or table(1).column_names).to_pylist())


def test_a_null_in_parquet_is_an_error_of_its_row(tmp_path):
    pq.write_table(pa.table({"n": [1, None, 3]}), tmp_path / "a.parquet")
    dataset = tfsnap.from_files(tmp_path / "a.parquet")
    tfsnap.distributed_save(dataset, tmp_path / "s", max_errors=1).wait(120)
    assert [int(row["n"]) for row in tfsnap.load(tmp_path / "s")] == [1, 3]
    ((where, why),) = read_skipped(str(tmp_path / "s"))
    assert where.endswith("a.parquet', row 1") and why.startswith("element['n'] is null")


def test_mistakes_are_explained(tmp_path):
    pq.write_table(table(3), tmp_path / "a.parquet")
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "a.parquet").read_bytes()[:-9])
    (tmp_path / "a.jsonl").write_bytes(CLEAN)
    with pytest.raises(tf.errors.NotFoundError, match=r"No file matches .*\*\.csv"):
        tfsnap.from_files(tmp_path / "*.csv")
    with pytest.raises(ValueError, match=r"cut\.parquet' is damaged"):
        tfsnap.from_files(tmp_path / "*.parquet")
    for name in ("a.parquet", "a.jsonl"):
        with pytest.raises(ValueError, match="column 'txet'"):
            tfsnap.from_files(tmp_path / name, columns=["n", "txet"])
