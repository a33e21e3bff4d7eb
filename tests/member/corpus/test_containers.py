import bz2
import csv
import gzip
import io
import json
import lzma
import os
import pickle
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from priorchain.member.corpus import Corpus, Text, limits, text_files
from priorchain_ledger import Reason
from tests.in_process import rejected
from tests.member.corpus.files import as_lines, read, texts, write

TEXTS = ['café, "bar"\nbaz', "second"]
ROWS = [{"text": text, "owner": "private"} for text in [*TEXTS, None]]
LFS = "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n"


def as_table(delimiter, texts=TEXTS, **style):
    table = io.StringIO()
    rows = [["id", "Text "], *enumerate(texts), ["", ""]]
    csv.writer(table, delimiter=delimiter, lineterminator="\n", **style).writerows(rows)
    return table.getvalue()


FILES = {
    "a.jsonl": as_lines(ROWS).replace("}\n", "}\n\n"),
    "lines.json": as_lines(ROWS),
    "array.JSON": json.dumps(ROWS, ensure_ascii=False, indent=2),
    "a.CSV": as_table(","),
    "semicolons.csv": as_table(";"),
    "tabs.csv": as_table("\t"),
    "quoted.csv": as_table(";", quoting=csv.QUOTE_ALL),
    "excel.csv": "sep=|\n" + as_table("|"),
    "a.tsv": as_table("\t"),
}


@pytest.mark.parametrize("name", [*FILES, "a.txt"])
@pytest.mark.parametrize(
    ("saved", "mark", "told"),
    [
        ("utf-8", "", "utf-8"),
        ("utf-8", "\ufeff", "utf-8"),
        ("utf-8", "\ufeff", "cp1252"),
        ("utf-16-le", "\ufeff", "utf-8"),
        ("utf-16-be", "\ufeff", "utf-16"),
        ("utf-16-le", "", "utf-16-le"),
        ("utf-32-le", "\ufeff", "utf-32"),
        ("cp1252", "", "cp1252"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, saved, mark, told):
    for line_end in ["\n", "\r\n", "\r"]:
        content = mark + FILES.get(name, TEXTS[0]).replace("\n", line_end)
        write(tmp_path, {name: content.encode(saved)})
        assert read(tmp_path / name, encoding=told) == (TEXTS if name in FILES else TEXTS[:1])


@pytest.mark.parametrize("name", FILES)
def test_where_the_chunks_end_makes_no_difference(tmp_path, name, monkeypatch):
    write(tmp_path, {name: FILES[name].replace("\n", "\r\n").encode("utf-16")})
    for size in range(1, 12):
        monkeypatch.setattr(text_files, "_CHUNK", size)
        assert read(tmp_path / name) == TEXTS


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        (".gz", gzip.compress),
        (".BZ2", bz2.compress),
        (".xz", lzma.compress),
        (".zst", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ],
)
def test_a_compressed_file_is_read_whole_or_refused(tmp_path, suffix, compress):
    data, path = compress(FILES["a.jsonl"].encode()), tmp_path / f"a.jsonl{suffix}"
    path.write_bytes(data + data)
    counts = []
    assert len(list(Corpus.find([path]).records(counts.append))) == 4
    assert sum(counts) == 2 * len(data)
    for damaged in (data[:-5], b"plain"):
        path.write_bytes(damaged)
        with rejected(Reason.BAD_FILE, f"cannot read {path}"):
            read(path)


def save_arrow(new):
    def save(table, path):
        with new(path, table.schema) as writer:
            writer.write_table(table, max_chunksize=50)

    return save


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.parquet", lambda table, path: pq.write_table(table, path, row_group_size=50)),
        ("a.arrow", save_arrow(pa.ipc.new_stream)),
        ("a.feather", save_arrow(pa.ipc.new_file)),
    ],
)
def test_arrow_gives_the_records_that_json_does(tmp_path, name, save):
    calls = [{"function": {"name": "f", "arguments": {key: 1}}} for key in "ab"]
    turns = [{"role": "user", "content": "Go.", "tool_calls": None}]
    chat = [*turns, {"role": "assistant", "content": None, "tool_calls": calls}]
    rows = [{"text": t, "messages": None if t else chat, "id": 1} for t in [*TEXTS, None] * 40]
    write(tmp_path, {"a.jsonl": as_lines(rows)})
    table, path = pa.Table.from_pylist(rows), tmp_path / name
    save(table.set_column(0, "Text", table["text"].dictionary_encode()), path)
    expected = list(Corpus.find([tmp_path / "a.jsonl"]).records())
    assert len(expected) == 120
    assert list(Corpus.find([path]).records()) == expected
    with rejected(Reason.BAD_FILE, r"it has no 'body', only \['Text', 'messages', 'id'\]"):
        read(path, field="body")
    path.write_bytes(path.read_bytes()[:-40])
    with rejected(Reason.BAD_FILE, "or is damaged"):
        read(path)


@pytest.mark.parametrize(
    "cells",
    [
        ['"Stop, she said.', "It was empty.", 'It measures 12"', "Fine."],
        ['"Stop," she said.', "It was empty."],
        ['"Never closed', "It was empty."],
    ],
)
def test_tsv_that_no_spreadsheet_wrote_is_refused_until_its_quotes_are_called_text(tmp_path, cells):
    write(tmp_path, {"a.tsv": "id\ttext\n" + "".join(f"1\t{cell}\n" for cell in cells)})
    with rejected(Reason.BAD_FILE, "line 2 .*--quoting none"):
        read(tmp_path / "a.tsv")
    assert read(tmp_path / "a.tsv", quoting="none") == cells


def test_no_row_of_a_tsv_changes_how_another_is_read(tmp_path):
    write(tmp_path, {"a.tsv": 'id\ttext\n1\t"say ""hi"" now"\n2\t"5" inch nail\n'})
    records = Corpus.find(tmp_path / "a.tsv").records()
    assert next(records).chunks == ('say "hi" now',)
    with rejected(Reason.BAD_FILE, "line 3"):
        next(records)


def test_a_cell_that_looks_like_two_rows_is_read_once_its_quoting_is_stated(tmp_path):
    write(tmp_path, {"a.tsv": 'id\ttext\n1\t"One\ntwo\tthree"\n'})
    with rejected(Reason.BAD_FILE, "would join whole rows.*--quoting spreadsheet"):
        read(tmp_path / "a.tsv")
    assert read(tmp_path / "a.tsv", quoting="spreadsheet") == ["One\ntwo\tthree"]


def test_a_comma_in_a_columns_name_is_not_the_delimiter(tmp_path):
    write(tmp_path, {"a.csv": "price, in euros;text\n1,50;One, two\n"})
    assert read(tmp_path / "a.csv") == ["One, two"]


def test_utf_16_needs_its_mark_or_its_byte_order(tmp_path):
    write(tmp_path, {"a.txt": "plain".encode("utf-16-be")})
    with rejected(Reason.BAD_FILE, "BOM.*see --encoding"):
        read(tmp_path / "a.txt", encoding="utf-16")


def test_one_column_is_not_split(tmp_path):
    write(tmp_path, {"a.tsv": 'text\nOne, two; three\n"Four\nfive"\n'})
    assert read(tmp_path / "a.tsv") == ["One, two; three", "Four\nfive"]


def test_a_notebook_is_the_source_of_its_cells(tmp_path):
    plot = {"cell_type": "code", "source": "plot()", "outputs": [{"data": {"image/png": "AAAA"}}]}
    cells = [{"cell_type": "markdown", "source": ["# Log\n", "By day."]}, {"source": []}, plot]
    write(tmp_path, {"a.ipynb": json.dumps({"nbformat": 4, "cells": cells})})
    assert read(tmp_path / "a.ipynb") == ["# Log\nBy day.\n\nplot()"]


def test_a_pipe_is_read_once():
    reader, writer = os.pipe()
    os.write(writer, b"piped")
    os.close(writer)
    assert read(f"/dev/fd/{reader}") == ["piped"]
    os.close(reader)


def nested(depth):
    return '{"text": "a", "b": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", b"ok\r" * 50_000 + b"caf\xe9", r"a\.txt: line 50001 is not UTF-8"),
        ("a.txt", "plain".encode("utf-16-le"), "line 1 has NUL bytes.*--encoding"),
        ("a.txt", None, "there is no file or folder"),
        ("*.txt", None, "there is no file or folder"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": ', "line 3 is not JSON"),
        ("a.jsonl", '{"text": "a"}\n{"text": "b\n{"text": "c"}', "line 2 is not JSON"),
        ("a.json", '[{"text": "a"},\n{"text": "b"}', "line 2 ends before the array does"),
        ("a.jsonl", "[1]", "line 1 is not a JSON object"),
        ("a.json", '[{"text": "\\ud83d and"}]', "half a surrogate"),
        ("a.json", nested(101), "nested more than 100"),
        ("a.json", nested(100_000), "nested more than 100"),
        ("a.csv", "id,body\n1,a", r"line 1 has no 'text'.*only \['id', 'body'\]"),
        ("a.csv", "text,Text\n1,a", "2 columns named 'text'"),
        ("a.csv", 'id,text\n1,"a\nb"\n2,b,c', "line 4 has 3 cells"),
        ("a.tsv", "id\ttext\n1\ta\n2\tb\tc", "line 3 has 3 cells"),
        ("a.csv", 'text\n"open', "line 2 is not CSV"),
        ("a.ipynb", '{"worksheets": []}', "notebook of format 4"),
        ("a.xlsx", b"PK\3\4\0", "an Excel workbook: save it as CSV"),
        ("a.tar.gz", gzip.compress(b"a"), "an archive: unpack it"),
        ("a.txt", LFS, "Git LFS pointer"),
        ("a.parquet", LFS, "Git LFS pointer"),
        ("a.jsonl.gz", LFS, "Git LFS pointer"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(tmp_path, name, content, cause):
    write(tmp_path, {name: content} if content else {})
    with rejected(Reason.BAD_FILE, cause):
        read(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-9", "hex"])
def test_an_unknown_encoding_is_refused(encoding):
    with rejected(Reason.BAD_ARGUMENT, "not a text encoding"):
        Corpus.find([], encoding=encoding)


def test_the_deepest_and_longest_records_that_are_allowed_are_read(tmp_path):
    longest = "a" * (limits.MAX_RECORD - len('{"text": ""}'))
    write(tmp_path, {"a.jsonl": nested(100) + "\n" + as_lines([{"text": longest}])})
    assert list(map(len, read(tmp_path / "a.jsonl"))) == [1, len(longest)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "start", "unit"),
    [("a.json", '[{"text": "', "a"), ("a.csv", "text\n", "a"), ("a.csv", "text\n", '"{}\n",')],
)
def test_a_long_record_is_refused_before_it_is_all_read(tmp_path, name, start, unit):
    unit, counts = unit.format("a" * 999), []
    write(tmp_path, {name: start + unit * (2 * limits.MAX_RECORD // len(unit))})
    with rejected(Reason.BAD_FILE, "longer than the limit of 16,777,216"):
        list(Corpus.find([tmp_path / name]).records(counts.append))
    assert sum(counts) < 1.1 * limits.MAX_RECORD


def test_a_long_row_of_parquet_is_refused(tmp_path):
    pq.write_table(pa.table({"text": ["a", "a" * (limits.MAX_RECORD + 1)]}), tmp_path / "a.parquet")
    with rejected(Reason.BAD_FILE, "row 2 is longer than the limit"):
        read(tmp_path / "a.parquet")


def test_a_file_that_expands_without_end_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION", 1_000)
    write(tmp_path, {"a.txt.bz2": bz2.compress(b"a" * 10**6)})
    pq.write_table(pa.table({"text": ["a" * 10**7]}), tmp_path / "page.parquet", compression="zstd")
    pq.write_table(pa.table({"text": ["a" * 10**4] * 5_000}), tmp_path / "repeats.parquet")
    for path in tmp_path.iterdir():
        with rejected(Reason.BAD_FILE, "expands to more than 500 times"):
            read(path)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.json", "a.csv", "a.tsv"])
def test_memory_does_not_grow_with_the_corpus(tmp_path, name):
    def peak(records):
        lines = as_lines({"text": f"{n:5} " * 200} for n in range(records))
        if name == "a.json":
            lines = "[" + lines.rstrip().replace("\n", ",") + "]"
        write(tmp_path, {name: "text\n" * name.endswith("sv") + lines})
        corpus = Corpus.find([tmp_path / name])
        tracemalloc.start()
        length = sum(len(chunk) for record in corpus.records() for chunk in record.chunks)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert length >= 1_200 * records
        return peak

    assert peak(3_000) < 1.5 * peak(300)


def test_records_can_be_pickled_and_empty_ones_are_counted(tmp_path):
    write(tmp_path, {"a.txt": "plain", "b.jsonl": FILES["a.jsonl"], "c.csv": "", "d.md": " \n"})
    corpus = Corpus.find([tmp_path])
    records = pickle.loads(pickle.dumps(list(corpus.records(lambda count: None))))
    assert ["".join(record.chunks) for record in records] == texts(corpus) == ["plain", *TEXTS]
    assert corpus.tally.documents == 3
    assert corpus.tally.dropped == {"empty files": 2, "records with no text, question or answer": 1}


@given(st.lists(st.text("ab \n", max_size=30), max_size=5), st.integers(1, 12))
def test_pieces_are_bounded_and_lose_nothing(chunks, size):
    pieces = ["".join(piece.chunks) for piece in Text(chunks).pieces(size)]
    assert "".join(pieces) == "".join(chunks)
    assert all(0 < len(piece) <= size for piece in pieces)
