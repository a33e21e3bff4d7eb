import bz2

import pytest
from dulwich.repo import Repo

from priorchain.member.corpus import Corpus
from priorchain_ledger import Reason
from tests.in_process import rejected
from tests.member.corpus.files import as_lines, read, texts, write

CHECKOUT = {
    ".gitignore": "\ufeffnode_modules/\r\n*.env\r\n!public.env\r\n/data/\r\n",
    "a.py": "a",
    "local.env": "secret",
    "local.env~": "secret",
    "public.env": "public",
    "node_modules/x/x.js": "vendored",
    "src/.gitignore": "made.js",
    "src/made.js": "made",
    "src/b.js": "b",
    "src/deep.env": "secret",
    "data/rows.txt": "rows",
}


def skipped(corpus, folder):
    return {str(file.relative_to(folder)): cause for file, cause in corpus.tally.skipped.items()}


@pytest.mark.parametrize("has_git", [True, False])
def test_what_git_ignores_is_left_out_and_listed(tmp_path, has_git):
    write(tmp_path, CHECKOUT)
    if has_git:
        Repo.init(tmp_path).close()
    corpus = Corpus.find([tmp_path])
    assert texts(corpus) == ["a", "public", "b"]
    left_out = {"data", "local.env", "local.env~", "node_modules", "src/deep.env", "src/made.js"}
    assert skipped(corpus, tmp_path).keys() == left_out
    globbed = Corpus.find([tmp_path / "**/*.js"])
    assert texts(globbed) == ["b"]
    assert skipped(globbed, tmp_path).keys() == {"node_modules", "src/made.js"}
    assert read(tmp_path / "**") == read(tmp_path / "*") == texts(corpus)


def test_rules_from_above_hold_unless_the_ignored_thing_is_named(tmp_path, monkeypatch):
    root = tmp_path / "checkout"
    write(root, CHECKOUT | {"src/notes.txt": "mine", "src/c.bak": "old"})
    Repo.init(root).close()
    write(tmp_path, {"checkout/.git/info/exclude": "notes.txt", "config/git/ignore": "*.bak"})
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.chdir(root / "src")
    assert read(".") == read("*") == ["b"]
    assert read(root / "data") == read(root / "data/*.txt") == ["rows"]
    named = Corpus.find([root / "src", "deep.env"])
    assert texts(named) == ["b", "secret"]
    assert "src/deep.env" not in skipped(named, root)


def test_a_stray_file_is_skipped_with_its_cause(tmp_path):
    strays = {
        "logo.png": (b"\x89P\0", "NUL bytes"),
        "manual.pdf": (b"%PDF-1.4", "a PDF"),
        "readings.csv": ("day,bar\n1,2", "only ['day', 'bar']"),
        "package.json": ('{"name": "private"}', "only ['name']"),
        "old.txt": (b"caf\xe9", "not UTF-8"),
        ".hidden": ("x", "hidden"),
    }
    write(tmp_path, {name: content for name, (content, _) in strays.items()})
    write(tmp_path, {"a.md": "café".encode("utf-16"), "b.md": "thé"})
    (tmp_path / "loop").symlink_to(tmp_path)
    corpus = Corpus.find([tmp_path, tmp_path / "loop/b.md"])
    assert texts(corpus) == ["café", "thé"]
    causes = skipped(corpus, tmp_path)
    assert causes.keys() == {*strays, "loop"}
    assert all(cause in causes[name] for name, (_, cause) in strays.items())


@pytest.mark.parametrize("before", [0, 1, 3])
def test_a_bad_row_in_a_folder_is_dropped_alone_wherever_it_is(tmp_path, before):
    rows = [{"text": letter * 2**19} for letter in "abc"]
    write(tmp_path, {"a.jsonl": as_lines(rows[:before]) + "\n{\n" + as_lines(rows[before:])})
    corpus = Corpus.find([tmp_path])
    assert [text[0] for text in texts(corpus)] == ["a", "b", "c"]
    assert sum(corpus.tally.dropped.values()) == 1
    with rejected(Reason.BAD_FILE, "is not JSON"):
        read(tmp_path / "a.jsonl")


def test_a_data_set_is_its_rows_and_not_its_card(tmp_path):
    rows = bz2.compress(as_lines([{"text": "row"}]).encode())
    write(tmp_path, {"README.md": "# Card", "data/train.jsonl.bz2": rows})
    assert read(tmp_path) == ["row"]
    write(tmp_path, {"main.py": "code"})
    assert read(tmp_path) == ["# Card", "row", "code"]


def test_a_data_set_that_was_never_fetched_says_so(tmp_path):
    pointer = "version https://git-lfs.github.com/spec/v1\n"
    write(tmp_path, {"README.md": "# Card", ".a": "", ".b": "", "data/train.parquet": pointer})
    corpus = Corpus.find([tmp_path])
    assert texts(corpus) == []
    assert "train.parquet was skipped, as it is a Git LFS pointer" in str(corpus.nothing_found())
