import os

from priorchain.member.corpus.watch import Watch


class Watcher:
    def __init__(self, path):
        self.now = 0.0
        self.watch = Watch([path], lambda: self.now)

    def reads_after(self, seconds):
        self.now, reads = self.now + seconds, []
        self.watch.poll(lambda: reads.append(self.now))
        return bool(reads)


def test_each_change_is_read_once_it_has_settled(tmp_path):
    watcher, file = Watcher(tmp_path), tmp_path / "new.txt"
    (tmp_path / ".new.txt.swp").write_text("never read")
    assert [watcher.reads_after(2) for _ in range(3)] == [False] * 3
    for change in (lambda: file.write_text("one"), lambda: file.write_text("three"), file.unlink):
        change()
        assert [watcher.reads_after(2) for _ in range(3)] == [False, True, False]


def test_a_file_that_never_settles_is_read_each_minute(tmp_path):
    watcher, reads = Watcher(tmp_path / "*.log"), []
    for length in range(1, 7):
        (tmp_path / "a.log").write_text("x" * length)
        reads.append(watcher.reads_after(20))
    assert reads == [False, False, True] * 2


def test_a_pipe_is_never_read_again(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    watcher = Watcher(tmp_path / "pipe")
    (tmp_path / "pipe").chmod(0o600)
    assert [watcher.reads_after(60) for _ in range(3)] == [False] * 3
