import csv
import gzip
import io
import json
import tracemalloc

import pytest

from priorchain.corpus import Corpus
from priorchain.corpus.excerpts import choose
from priorchain.corpus.records import plain_text
from priorchain_ledger import Reason
from tests.world import rejected

TEXTS = ['café, "bar"\nbaz', "second"]


def read(*paths, **options):
    return sorted(
        one.text for one in choose(map(plain_text, Corpus.find(paths, **options).records()), 100)
    )


def as_table(delimiter):
    table = io.StringIO()
    rows = [["id", " Text"], *enumerate(TEXTS), ["", ""]]
    csv.writer(table, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return table.getvalue()


FILES = {
    "a.txt": TEXTS[0] + "\n\n",
    "a.jsonl": "\n\n".join(json.dumps({"text": t}, ensure_ascii=False) for t in [*TEXTS, None]),
    "a.CSV": as_table(","),
    "b.csv": as_table(";"),
    "a.tsv": as_table("\t"),
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("saved", "told"),
    [("utf-8", "utf-8"), ("utf-8-sig", "utf-8"), ("utf-16",) * 2, ("cp1252",) * 2],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, line_end, saved, told):
    data = FILES[name].replace("\n", line_end).encode(saved)
    for path, content in {
        tmp_path / name: data,
        tmp_path / f"{name}.gz": gzip.compress(data),
    }.items():
        path.write_bytes(content)
        assert read(path, encoding=told) == (TEXTS[:1] if name == "a.txt" else TEXTS)


def test_chat_messages_and_other_fields_are_read(tmp_path):
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "hi\r\nyou"}, {"type": "image"}]},
        {"role": "assistant", "content": "hello"},
    ]
    (tmp_path / "a.jsonl").write_text(f'{json.dumps({"messages": messages})}\n{{"body": "b"}}')
    assert read(tmp_path, field="body") == ["b", "user: hi\nyou\nassistant: hello"]


def test_folders_and_globs_give_their_text_files_and_name_what_they_skip(tmp_path):
    files = {
        "b.txt": b"b",
        "a/z.py": b"z",
        "empty.csv": b"",
        ".git/x": b"x",
        "logo.png": b"\x89P\0",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    assert read(tmp_path / "**/*.py") == ["z"]
    (tmp_path / "loop").symlink_to(tmp_path)
    assert read(tmp_path, tmp_path / "b.txt") == ["b", "z"]
    assert list(Corpus.find([tmp_path]).tally.skipped) == [tmp_path / "logo.png"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", b"ok\n" * 50_000 + b"caf\xe9", r"a\.txt: line 50001 is not UTF-8"),
        ("a.txt", "plain".encode("utf-16"), "line 1 .*UTF-16 and needs --encoding"),
        ("a.txt", None, "there is no file or folder"),
        ("*.txt", None, "there is no file or folder"),
        ("a.gz", b"plain", "Not a gzipped file"),
        ("a.gz", gzip.compress(b"plain")[:-5], "ended before"),
        ("a.jsonl", b'{"text": "a"}\n\n{"text": ', "line 3 is not JSON"),
        ("a.jsonl", b"[1]", "line 1 is not a JSON object"),
        ("a.jsonl", b'{"body": "a"}', r"only \['body'\]: see --field"),
        ("a.jsonl", b'{"text": 5}', "neither text nor"),
        ("a.jsonl", b'{"messages": [{"role": "user"}]}', "a message without"),
        ("a.jsonl", b'{"text": "\\ud800"}', "surrogate"),
        ("a.csv", b"id,body\n1,a", r"line 1 needs one column 'text', and has \['id', 'body'\]"),
        ("a.csv", b"id,text\n1,a\n2,b,c", "line 3 has 3 cells"),
        ("a.csv", b'text\n"open', "line 2 is not CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(tmp_path, name, content, cause):
    if content:
        (tmp_path / name).write_bytes(content)
    with rejected(Reason.BAD_FILE, cause):
        read(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-9", "hex"])
def test_an_unknown_encoding_is_refused(encoding):
    with rejected(Reason.BAD_ARGUMENT, "not a text encoding"):
        Corpus.find([], encoding=encoding)


def test_excerpts_cover_a_document_wherever_its_chunks_end():
    text = "".join(f"{n} " + "\n" * (n % 400 == 0) for n in range(3_000)) + "x" * 1_500
    whole = choose([[text]], 100)
    assert whole == choose([[text[at : at + 97] for at in range(0, len(text), 97)]], 100)
    assert sorted("".join(one.text for one in whole).replace(" ", "").replace("\n", "")) == sorted(
        "".join(text.split())
    )


def test_documents_take_turns_and_a_copy_counts_once():
    long = "".join(f"line {n}\n" for n in range(5_000))
    chosen = choose([[long], ["short"], [long], ["short"]], 4)
    assert sorted(one.document for one in chosen[:2]) == [0, 1]
    assert [one.document for one in chosen[2:]] == [0, 0]


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.csv"])
def test_memory_does_not_grow_with_the_corpus(tmp_path, name):
    def peak(records):
        lines = (json.dumps({"text": f"{n} " * 200}) + "\n" for n in range(records))
        (tmp_path / name).write_text("text\n" * (name == "a.csv") + "".join(lines))
        tracemalloc.start()
        read(tmp_path / name)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak(5_000) < 1.5 * peak(500)
