import os
import shutil
import stat
from pathlib import Path

import pytest

from priorchain.chain.key_encryption import is_weak
from priorchain.chain.keys import Key
from priorchain.cli.keyring import Keyring
from tests.compatibility.record import PASSPHRASE
from tests.in_process import ALICE

SECRET = " grüne Tür "


@pytest.fixture
def terminal(new_terminal):
    return new_terminal()


@pytest.fixture
def old_key(terminal, monkeypatch):
    """A file of release 0.1."""
    monkeypatch.setenv("PRIORCHAIN_PASSPHRASE", PASSPHRASE)
    (terminal.home / "keys").mkdir(parents=True)
    source = Path(__file__).parents[1] / "compatibility/0.1/key.pem"
    return Path(shutil.copy(source, terminal.home / "keys/old.pem"))


@pytest.mark.parametrize(
    "content",
    [
        SECRET.encode(),
        f"{SECRET}\n\n".encode(),
        f"{SECRET}\r\n".encode("utf-8-sig"),
        f"{SECRET}\r\n".encode("utf-16"),
    ],
)
def test_a_passphrase_file_gives_what_would_be_typed(terminal, tmp_path, content):
    (tmp_path / "secret").write_bytes(content)
    made = terminal("keys", "new", "a", "--passphrase-file", tmp_path / "secret")
    assert Key.load(terminal.home / "keys/a.pem", SECRET).address == made["address"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\n", "on one line, and has 0"),
        (b"hunter2\nhunter3\n", "on one line, and has 2"),
        ("hunter2ü".encode("cp1252"), "not UTF-8"),
        ("hunter2".encode("utf-16-le"), "NUL bytes"),
        (b"hunter2" * 600, "longer than the limit"),
    ],
)
def test_a_doubtful_passphrase_file_makes_no_key(terminal, tmp_path, monkeypatch, content, cause):
    (tmp_path / "secret").write_bytes(content)
    monkeypatch.setenv("PRIORCHAIN_PASSPHRASE_FILE", str(tmp_path / "secret"))
    error = terminal.fails("keys", "new", "a")
    assert (cause in error, "hunter" in error) == (True, False)
    assert terminal("keys", "list") == {"keys": []}


def test_an_old_key_gets_a_new_passphrase_from_a_pipe(terminal, old_key):
    source, sink = os.pipe()
    os.write(sink, SECRET.encode())
    os.close(sink)
    terminal("keys", "change-passphrase", "old", "--new-passphrase-file", f"/dev/fd/{source}")
    os.close(source)
    assert Key.load(old_key, SECRET).address == ALICE.address
    assert stat.S_IMODE(old_key.stat().st_mode) == 0o600
    assert list(old_key.parent.iterdir()) == [old_key]
    assert "wrong passphrase" in terminal.fails("keys", "change-passphrase", "old")


def test_a_weakly_encrypted_key_is_encrypted_again_when_it_is_unlocked(old_key):
    keys, files = [], [old_key.read_text()]
    for _ in range(2):
        keys.append(Keyring(old_key.parent).unlock("old").address)
        files.append(old_key.read_text())
    assert [is_weak(text, old_key) for text in files] == [True, False, False]
    assert (keys[0], files[1]) == (keys[1], files[2])


def test_a_change_that_fails_leaves_the_key_as_it_was(terminal, old_key, monkeypatch):
    Keyring(old_key.parent).unlock("old")  # which encrypts it again
    before, change = old_key.read_bytes(), ["keys", "change-passphrase", "old"]
    assert "set PRIORCHAIN_NEW_PASSPHRASE" in terminal.fails(*change)
    monkeypatch.setenv("PRIORCHAIN_NEW_PASSPHRASE", "")
    assert "must not be empty" in terminal.fails(*change)

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setenv("PRIORCHAIN_NEW_PASSPHRASE", SECRET)
    monkeypatch.setattr(os, "fsync", full_disk)
    assert "No space" in terminal.fails(*change)
    assert (old_key.read_bytes(), list(old_key.parent.iterdir())) == (before, [old_key])


def test_a_linked_key_is_changed_where_it_is_kept(terminal, old_key, tmp_path, monkeypatch):
    old_key.symlink_to(old_key.rename(tmp_path / "kept.pem"))
    monkeypatch.setenv("PRIORCHAIN_NEW_PASSPHRASE", SECRET)
    terminal("keys", "change-passphrase", "old")
    assert Key.load(tmp_path / "kept.pem", SECRET).address == ALICE.address
