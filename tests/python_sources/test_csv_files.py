"""CSV and TSV as spreadsheets and programs save them, against the records that were written."""

import csv
import gzip
import io
import random

import pytest
import tensorflow as tf

import tfsnap
from npsnap._format.skipped import read_skipped
from npsnap._sources.formats import csv_text
from npsnap._sources.listing.file_list import list_files
from npsnap._sources.records import Records
from record_files import as_lists, numbered, read_here

TEXTS = ["plain", "a, b; c\td", 'say "hi"', "two\nlines", "", "NA", " é "]
RECORDS = [
    {"id": n, "text": text, "score": n / 4 - 1, "zip": f"{n:05}", "ok": n % 2 == 0}
    for n, text in enumerate(TEXTS)
]


def written(records=RECORDS, cell=str, **dialect):
    out = io.StringIO()
    rows = [records[0], *(map(cell, record.values()) for record in records)]
    csv.writer(out, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return out.getvalue().encode()


def in_german(value):
    return str(value).replace(".", ",") if isinstance(value, float) else str(value)


def with_rows_between(filler):
    return written(lineterminator="\r\n").replace(b"\r\n", b"\r\n" + filler)


CLEAN = written()
FORMS = {
    "clean.csv": CLEAN,
    "UPPER.CSV": CLEAN,
    "bom.csv": b"\xef\xbb\xbf" + written(quoting=csv.QUOTE_ALL),
    "crlf.csv": written(lineterminator="\r\n"),
    "cr.csv": written(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "unended.csv": CLEAN[:-1],
    "semicolons.csv": written(delimiter=";"),
    "decimal commas.csv": written(cell=in_german, delimiter=";"),
    "sep.csv": b"sep=;\r\n" + written(delimiter=";"),
    "tabs.csv": written(delimiter="\t"),
    "tabs.tsv": written(delimiter="\t"),
    "pipes.csv": written(delimiter="|"),
    "empty lines.csv": b"\n\r\n" + with_rows_between(b"\r\n  \n"),
    "empty rows.csv": b",,,,\r\n" + with_rows_between(b",,,,\r\n,,\r\n"),
    "empty columns.csv": written(lineterminator="\r\n").replace(b"\r\n", b",,\r\n"),
    "spaces in the header.csv": CLEAN.replace(b"id,text,", b"id, text ,", 1),
    "typed.csv": written(quoting=csv.QUOTE_NONNUMERIC, delimiter="|").replace(b"|", b", "),
    "TRUE.csv": CLEAN.replace(b"True", b"TRUE").replace(b"False", b"false"),
    "packed.csv.gz": gzip.compress(CLEAN),
}


@pytest.fixture
def file(tmp_path):
    def write(data, name="a.csv"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_records(name, file, tmp_path):
    file(FORMS[name], name)
    assert repr(read_here(tmp_path)) == repr(RECORDS)
    assert read_here(tmp_path, ["zip", "id"]) == [{"zip": r["zip"], "id": r["id"]} for r in RECORDS]


@pytest.mark.parametrize("seed", range(30))
def test_no_row_is_lost_or_repeated_where_a_file_is_divided(seed, file, monkeypatch):
    draw = random.Random(seed)
    monkeypatch.setattr(csv_text, "BUFFER", draw.randint(16, 200))

    def text():
        return "".join(draw.choices('\ufeffa",;\t\r\né', k=draw.choice([1, 3, 150])))

    records = [{"t": text(), "n": n, "u": text()} for n in range(60)]
    path = file(written(records, delimiter=draw.choice(",;\t"), lineterminator="\r\n"))
    inputs = Records(list_files(path, None), None, None)
    portions = draw.sample(range(inputs.portions), inputs.portions)
    found = sorted(each for portion in portions for each in inputs.read(portion))
    assert inputs.portions > 2 and found == list(enumerate(records, 2))


@pytest.mark.parametrize(
    ("late", "first", "last"),
    [
        ("0.5", 1.0, 0.5),
        ("-1e3", 1.0, -1000.0),
        ("", 1, None),
        ("#N/A", 1, None),
        (" +2 ", 1, 2),
        ("9223372036854775807", 1, 2**63 - 1),
        ("9223372036854775808", "1", "9223372036854775808"),
        ("007", "1", "007"),
        ("true", "1", "true"),
        ("1E999", "1", "1E999"),
        ('"1,5"', "1", "1,5"),
    ],
)
@pytest.mark.parametrize("apart", [False, True])
def test_a_type_fits_every_row_of_every_file(late, first, last, apart, file, tmp_path, monkeypatch):
    monkeypatch.setattr(csv_text, "BUFFER", 64)
    row = f"{late},x\n".encode()
    file(b"v,w\n" + b"1,x\n" * 50 + (b"" if apart else row))
    file(b"v,w\n" + (row if apart else b""), "b.csv")
    assert repr([record["v"] for record in read_here(tmp_path)]) == repr([first] * 50 + [last])


def test_a_long_integer_is_not_rounded_for_a_float(file):
    assert read_here(file(b"v\n9007199254740993\n0.5")) == [{"v": "9007199254740993"}, {"v": "0.5"}]


def test_numbers_that_are_read_as_text_get_a_warning(file, caplog):
    data = b'v,w,zip\n1,"1,000.5",01\n\n2,"2,000",02\n3O,3,03\n'
    assert read_here(file(data))[0] == {"v": "1", "w": "1,000.5", "zip": "01"}
    assert "'v' is read as text, since row 5 of" in caplog.text and "'3O'" in caplog.text
    assert "'w' is read as text" in caplog.text and "'zip'" not in caplog.text


def test_quotes_do_not_join_the_whole_rows_of_tsv(file, caplog):
    path = file(b'n\ttext\n1\t"so\n2\tplain\n3\t6 foot 2"\n', "a.tsv")
    assert [record["text"] for record in read_here(path)] == ['"so', "plain", '6 foot 2"']
    assert "quotes are read as text" in caplog.text


def test_an_only_cell_may_be_empty(file):
    assert read_here(file(b'PAR1\na\n""\n\nb\n')) == [{"PAR1": text} for text in ("a", "", "b")]


def test_tsv_whose_quotes_are_text_is_read_as_it_is(file):
    path = file(b'n\ttext\n1\t"Yes," I said\n2\t"so\n3\t5" long\n', "a.tsv")
    assert [record["text"] for record in read_here(path)] == ['"Yes," I said', '"so', '5" long']


def test_pandas_index_and_names_that_are_numbers(file):
    assert read_here(file(b",a\n0,x\n")) == [{"": 0, "a": "x"}]
    assert read_here(file(b"2020,2021\n1,2\n"), ["2021"]) == [{"2021": 2}]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a,b;c\n1,2;3\n", "is ambiguous: both ',' and ';'"),
        (b"a;b\n1.234;1,5\n", r"is ambiguous: .*'1\.234' \(row 2, column 'a'\)"),
        (b"a;b\n1,234;x\n12.5;y\n", r"is ambiguous: .*'12\.5'"),
        (b"Report\n\n" + CLEAN, r"has \['Report'\] in row 1.*title"),
        (b"Report,,,,\n" + CLEAN, "column 2 has no name.*title"),
        (b"1,x\n2,y\n", "looks like data"),
        (b"a,a\n1,2\n", "has 2 columns named 'a'"),
        (b'a,b\n1,2\n3,"x\n4,y\n', "line 3 that begins with a quote and is never closed"),
        (b'a,b\n1,"say \\"hi\\""\n', "line 2 that .* more text after its last quote"),
        (b'"a,b\n1,2\n', "header that does not end"),
        (CLEAN.decode().encode("cp1252"), r"is not in UTF-8, as in .*\\xe9"),
        (CLEAN.decode().encode("utf-16"), "is not in UTF-8"),
        (gzip.compress(CLEAN)[:-9], "is damaged"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_refusal_names_the_cause(data, message, file):
    with pytest.raises(ValueError, match=rf"a\.csv'.*{message}"):
        read_here(file(data))


def test_rows_have_the_numbers_that_a_spreadsheet_shows(file):
    found = numbered(file(b'\na,b\n1,"x\ny"\n\n2\n3,z\n'))
    assert [name.rpartition(" ")[2] for name, _ in found] == ["3", "5", "6"]


def test_a_file_is_saved_without_a_function_and_a_bad_row_costs_only_itself(file, tmp_path):
    dataset = tfsnap.from_files(file(CLEAN.replace(b"\n2,", b"\n9,too few\n2,")))
    assert dataset.element_spec["score"] == tf.TensorSpec([], tf.float64)
    tfsnap.distributed_save(dataset, tmp_path / "s", max_errors=1).wait(120)
    want = [r | {"text": r["text"].encode(), "zip": r["zip"].encode()} for r in RECORDS]
    assert as_lists(tfsnap.load(tmp_path / "s")) == want
    ((where, why),) = read_skipped(str(tmp_path / "s"))
    assert where.endswith("a.csv', row 4") and "has 2 cells, and the header has 5" in why
