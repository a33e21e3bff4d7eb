import pytest

from priorchain.model.corpus import read_documents
from priorchain_ledger import Reason
from tests.world import rejected

TEXT = "café\nbar\n"


@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, start, line_end):
    (tmp_path / "a.txt").write_bytes((start + TEXT.replace("\n", line_end)).encode())
    assert read_documents([tmp_path / "a.txt"]) == ["café\nbar"]


def test_a_folder_gives_its_text_files_in_order_and_names_what_it_skips(tmp_path, caplog):
    files = {
        "b.txt": b"b",
        "a/z.py": b"z",
        "empty": b" \n",
        ".git/x": b"x",
        "logo.png": b"\x89PNG\0",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    (tmp_path / "loop").symlink_to(tmp_path)
    assert read_documents([tmp_path, tmp_path / "b.txt"]) == ["z", "b"]
    assert "logo.png" in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (("ok\n" + TEXT).encode("cp1252"), r"a\.txt: line 2 is not UTF-8"),
        (TEXT.encode("utf-16"), "line 1 is not UTF-8"),
        ("plain".encode("utf-16-le"), "binary or UTF-16"),
        (b"\n", "there is no text"),
        (None, "there is no file or folder"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, content, cause):
    if content:
        (tmp_path / "a.txt").write_bytes(content)
    with rejected(Reason.BAD_FILE, cause):
        read_documents([tmp_path / "a.txt"])
