import fcntl
import signal
import subprocess
import sys

from priorchain.disk.files import write_durably
from priorchain.disk.scratch import scratch_folder

KILLED = """
import os, pathlib, signal, sys
from priorchain.disk.scratch import scratch_folder

with scratch_folder(pathlib.Path(sys.argv[1])) as folder:
    (folder / "half").touch()
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_process_leaves_a_folder_only_until_the_next_is_made(tmp_path):
    (tmp_path / ".mine").mkdir()
    with scratch_folder(tmp_path) as in_use:
        (in_use / "busy").touch()
        assert (
            subprocess.run([sys.executable, "-c", KILLED, tmp_path]).returncode == -signal.SIGKILL
        )
        assert list(tmp_path.rglob("half"))
        with scratch_folder(tmp_path):
            assert not list(tmp_path.rglob("half"))
        assert (in_use / "busy").exists()
    assert [path.name for path in tmp_path.iterdir()] == [".mine"]


def test_a_file_and_its_folder_get_a_full_sync_where_the_system_has_one(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda descriptor, command: asked.append(command))
    write_durably(tmp_path / "file", b"data")
    assert asked == [51, 51]
