"""The values that `from_files` and `from_sequence` store are those that they were given."""

import base64
import bz2
import datetime
import decimal
import gzip
import io
import itertools
import json
import struct
import tarfile
import uuid
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from pyarrow import feather
from pyarrow.parquet import encryption

import tfsnap
from npsnap._format.skipped import read_skipped
from npsnap._sources import encoding, fields
from npsnap._sources.failures import UnfitError
from npsnap._sources.formats import arrow_ipc
from npsnap._sources.formats.file import zstd
from npsnap._sources.listing.file_list import list_files
from npsnap._sources.records import Records
from record_files import as_lists, numbered, read_here

IMAGES = [{"image": {"bytes": b"png%d" % n, "path": path}} for n, path in enumerate([None, "b"])]


@pytest.fixture
def parquet(tmp_path):
    def write(columns, **options):
        pq.write_table(pa.table(columns), tmp_path / "a.parquet", **options)
        return tmp_path / "a.parquet"

    return write


def test_int96_times_do_not_wrap_around(parquet):
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1, 0, 0, 0, 7)]
    table = pa.table({"t": times, "in": [[t] for t in times]})
    assert read_here(parquet(table, use_deprecated_int96_timestamps=True)) == table.to_pylist()


def test_a_value_that_python_cannot_hold_costs_its_row(parquet):
    text = pa.array([b"a", b"b", b"\xff"]).view(pa.string())
    path = parquet({"t": pa.array([0, 2**50, 0], pa.timestamp("ms")), "s": text})
    good, late, broken = read_here(path)
    assert good == {"t": datetime.datetime(1970, 1, 1), "s": "a"}
    assert "column 't'" in str(late) and "9999" in str(late) and "column 's'" in str(broken)


def test_each_type_is_read_without_a_function(parquet):
    key, price = uuid.UUID(int=7), decimal.Decimal("1234567.89")
    columns = {
        "image": [record["image"] for record in IMAGES],
        "map": pa.array([[("a", [1]), ("b", [])], []], pa.map_(pa.string(), pa.list_(pa.int8()))),
        "json": pa.array(['{"a": 1}', "2"], pa.json_()),
        "uuid": pa.array([key.bytes] * 2, pa.uuid()),
        "price": [price, -price],
    }
    first, second = as_lists(tfsnap.from_files(parquet(columns)))
    assert first == {
        "image": {"bytes": b"png0", "path": b""},
        "map": ([b"a", b"b"], [[1], []]),
        "json": b'{"a": 1}',
        "uuid": str(key).encode(),
        "price": 1234567.89,
    }
    assert second["image"]["path"] == b"b" and second["map"] == ([], [])


def test_a_type_that_no_tensor_holds_is_refused_by_its_column(parquet):
    path = parquet({"n": [1], "long": [decimal.Decimal("0.1234567890123456789")]})
    with pytest.raises(ValueError, match=r"\['long'\] is of type decimal.*`columns`"):
        tfsnap.from_files(path)


def test_columns_reach_into_structs(parquet, tmp_path):
    records = [{"image": {"bytes": "x", "path": None}, "a.b": 1}, {"image": None, "a.b": 2}]
    columns = ["a.b", "image.bytes"]
    path = parquet(pa.Table.from_pylist(records))
    want = [{"a.b": 1, "image.bytes": "x"}, {"a.b": 2, "image.bytes": None}]
    assert read_here(path, columns) == want
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert read_here(tmp_path / "a.jsonl", columns) == [want[0], {"a.b": 2}]
    with pytest.raises(ValueError, match=r"no column 'image\.size'"):
        read_here(path, ["image.size"])


def stored(values, later=()):
    """The field that is inferred from some values, and the bytes of the last of all."""
    structure, row = fields.infer([{"t": value} for value in values]), []
    encode = encoding.encoder(structure, may_round=False)
    for value in (*values, *later):
        encode({"t": value}, row)
    return structure["t"], row[-1]


def test_a_function_may_return_an_image_with_no_path():
    field, path = stored([IMAGES[0]["image"]])
    assert field["path"].dtype == fields.STRING and path == b""


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x], lambda x: [[0.5], [x]]])
@pytest.mark.parametrize("large", [1700000002.5, -1700000001.0, 2**24 + 1, 1e39])
def test_no_float_moves_by_one_or_more(wrap, large):
    assert stored([wrap(0.5), wrap(large)])[0].dtype == np.float64
    with pytest.raises(UnfitError, match=r"element\['t'\] .* float32 would change by 1 or more"):
        stored([wrap(0.5)], later=[wrap(large)])


def test_floats_that_fit_stay_float32():
    field, last = stored([0.1, 2.0**24 + 0.5, -1e9, float("inf"), float("nan")], later=[2.0**40])
    assert field.dtype == np.float32 and last == struct.pack("<f", 2.0**40)


def test_times_are_kept_unless_the_signature_rounds_them():
    times = [1700000001.0, 1700000002.5]
    assert as_lists(tfsnap.from_sequence(times)) == times
    rounded = tfsnap.from_sequence(times, output_signature=tf.TensorSpec([], tf.float32))
    assert as_lists(rounded) == [1700000000.0] * 2


def test_zstd_may_have_a_window_of_two_gibibytes(tmp_path):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    data = packer.compress(b"1\n2\n") + packer.flush()
    with pytest.raises(zstd.ZstdError, match="too much memory"):
        zstd.decompress(data)
    (tmp_path / "a.jsonl.zst").write_bytes(data)
    assert read_here(tmp_path) == [1, 2]


@pytest.mark.parametrize("batch_size", [None, 2])
def test_a_lone_surrogate_costs_its_own_line(batch_size, tmp_path):
    (tmp_path / "a.jsonl").write_text(
        "\n".join(json.dumps({"t": [text]}) for text in ["\ud83d", "a", "\U0001f600", "b\udc00"])
    )
    dataset = tfsnap.from_files(tmp_path / "a.jsonl", lambda r: r["t"], batch_size=batch_size)
    tfsnap.distributed_save(dataset, tmp_path / "s", max_errors=2).wait(120)
    assert as_lists(tfsnap.load(tmp_path / "s")) == [[b"a"], ["\U0001f600".encode()]]
    for (where, why), line in zip(read_skipped(str(tmp_path / "s")), (1, 4), strict=True):
        assert where.endswith(f"a.jsonl', line {line}") and "lone surrogate" in why


def arrow_table(with_dictionary):
    texts = pa.array([f"é{n % 7}" for n in range(3000)])
    return pa.table(
        {"n": range(3000), "t": texts.dictionary_encode() if with_dictionary else texts}
    )


@pytest.mark.parametrize("with_dictionary", [False, True])
@pytest.mark.parametrize("compression", [None, "lz4"])
@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_arrow_is_read_from_any_portion(new, compression, with_dictionary, tmp_path, monkeypatch):
    monkeypatch.setattr(arrow_ipc, "_BYTES_BETWEEN_STARTS", 5000)
    table = arrow_table(with_dictionary)
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with new(tmp_path / "a", table.schema, options=options) as writer:
        writer.write_table(table, 170)
    inputs, want = Records(list_files(tmp_path, None), None, None), table.to_pylist()
    found = [each for n in reversed(range(inputs.portions)) for each in inputs.read(n)]
    assert inputs.portions > 8 and sorted(found) == list(enumerate(want))


def test_damaged_arrow_is_reported(tmp_path):
    table = pa.table({"t": ["abc", "de", "fghi"]})
    with pa.ipc.new_stream(tmp_path / "a.arrow", table.schema) as writer:
        writer.write(table)
    data = (tmp_path / "a.arrow").read_bytes()
    (tmp_path / "a.arrow").write_bytes(data.replace(struct.pack("<2i", 3, 5), b"\x7f" * 8))
    ((_, error),) = numbered(tmp_path)
    assert "to row 2 is damaged" in str(error)
    (tmp_path / "a.arrow").write_bytes(data[:-20])
    with pytest.raises(ValueError, match=r"a\.arrow' is damaged"):
        read_here(tmp_path)


@pytest.mark.parametrize(
    ("write", "later"),
    [
        (pq.write_table, [1, 2, 3]),
        (feather.write_feather, list(range(99))),
        (pyarrow.csv.write_csv, [1, 234, 5]),
        (pyarrow.csv.write_csv, [12, 34]),
    ],
)
def test_a_table_that_has_changed_is_not_read_by_its_old_shape(write, later, tmp_path):
    path = tmp_path / ("a.csv" if write is pyarrow.csv.write_csv else "a")
    write(pa.table({"n": [1, 234]}), path)
    inputs = Records(list_files(path, None), None, None)
    write(pa.table({"n": later}), path)
    with pytest.raises(UnfitError, match="has changed since `from_files`"):
        list(inputs.read(0))


def test_naming_bad_lines_unpacks_a_file_once(tmp_path, monkeypatch):
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(b"1\n" * 50))
    inputs, opened = Records(list_files(tmp_path, None), None, None), []
    offsets, open_file = [offset for offset, _ in inputs.read(0)], gzip.GzipFile
    monkeypatch.setattr(gzip, "GzipFile", lambda **given: opened.append(1) or open_file(**given))
    names = [inputs.name(0, offset).rpartition(" ")[2] for offset in [*offsets, 2]]
    assert names == [*map(str, range(1, 51)), "2"] and len(opened) == 2


def test_a_batch_is_read_again_as_it_was(parquet):
    path = parquet({"n": range(3000)}, row_group_size=70)
    inputs = Records(list_files(path, None), None, 100)
    records = inputs.read(0)
    while group := list(itertools.islice(records, 100)):
        for _, record in group:
            record.clear()
        assert inputs.read_again(0, group) == [(n, {"n": n}) for n, _ in group]


def test_encrypted_columns_are_refused(tmp_path):
    class NoKeys(encryption.KmsClient):
        def wrap_key(self, key, _):
            return base64.b64encode(key)

    factory = encryption.CryptoFactory(lambda _: NoKeys())
    for is_plain in (False, True):
        settings = encryption.EncryptionConfiguration(
            "footer", column_keys={"key": ["n"]}, plaintext_footer=is_plain
        )
        properties = factory.file_encryption_properties(encryption.KmsConnectionConfig(), settings)
        pq.write_table(pa.table({"n": [1]}), tmp_path / "a", encryption_properties=properties)
        with pytest.raises(ValueError, match="a' is an encrypted Parquet file"):
            read_here(tmp_path)


def archive(kind):
    data = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(data, "w") as opened:
            opened.writestr("a.jsonl", "1\n")
    else:
        with tarfile.open(fileobj=data, mode="w") as opened:
            opened.addfile(tarfile.TarInfo("a.jsonl"))
    return data.getvalue()


@pytest.mark.parametrize(
    ("name", "data", "what"),
    [
        ("a.xlsx", archive("zip"), "a zip archive"),
        ("a.tar", archive("tar"), "a tar archive"),
        ("a.jsonl.gz", gzip.compress(archive("tar")), "a tar archive"),
        ("a.jsonl.bz2", bz2.compress(b"1\n"), "compressed with bzip2"),
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "in an unknown format"),
        ("a.txt", b"to be\nor not\n", "neither JSON Lines nor"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_format_is_refused_with_what_is_read(name, data, what, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ValueError, match=rf"(?s){name}' is {what}.*Parquet.*CSV.*from_sequence"):
        tfsnap.from_files(tmp_path)


@pytest.mark.parametrize(
    ("data", "cause"), [(b"", "it is empty"), (b"version https://git-lfs\n", "git lfs pull")]
)
def test_a_table_that_never_arrived_is_refused(data, cause, tmp_path):
    (tmp_path / "a.parquet").write_bytes(data)
    with pytest.raises(ValueError, match=cause):
        tfsnap.from_files(tmp_path)
