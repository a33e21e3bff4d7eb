"""The snapshots that a node offers. They are made on request, and deleted when nobody reads them.

Anyone may ask. So making them gets a twentieth of the time at most, and two files of the disk.
"""

import logging
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from priorchain import v1 as pb
from priorchain.chain.errors import Busy, Unavailable
from priorchain.node.consensus.engine import Engine
from priorchain.node.protocol import snapshots
from priorchain_ledger import Fault, PriorchainError, Reason, Rejected
from priorchain_ledger.history import earliest_height

log = logging.getLogger(__name__)

MAX_FILES = 2
MIN_REST_SECONDS, _REST_PER_WORK = 10.0, 19
IN_USE_SECONDS = 30.0  # a file that was read this lately does not give way to a newer one
UNREAD_SECONDS = 300.0
MAX_AGE_SECONDS = 6 * 3_600.0  # or a reader could hold pruning back for ever
_SPARE_BYTES = 2**28  # of the disk, left for blocks


@dataclass
class _File:
    offer: pb.GetSnapshotResponse
    made_at: float
    read_at: float


class Snapshots:
    def __init__(
        self, engine: Engine, folder: Path, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._engine, self._folder, self._clock = engine, folder, clock
        self._lock = threading.Lock()
        self._files: dict[int, _File] = {}  # by height
        self._is_wanted = False
        self._rest_until = 0.0
        self._failure: PriorchainError | None = None
        shutil.rmtree(folder, ignore_errors=True)

    def offer(self) -> pb.GetSnapshotResponse:
        with self._lock:
            now = self._clock()
            if now >= self._rest_until and self._make_room(now):
                self._is_wanted = True
                raise Busy("it is making a snapshot")
            if not self._files:
                raise (self._failure or Busy("it is making a snapshot")).with_traceback(None)
            newest = self._files[max(self._files)]
            newest.read_at = now
            return newest.offer

    def chunk(self, height: int, offset: int) -> bytes:
        with self._lock:
            if file := self._files.get(height):
                file.read_at = self._clock()
                with suppress(FileNotFoundError), self._path(height).open("rb") as data:
                    data.seek(min(offset, file.offer.size))
                    return data.read(snapshots.CHUNK_BYTES)
                self._delete(height)  # someone removed it, so the next request makes another
            cause = f"this node has no snapshot of height {height}, or it has expired: try again"
            raise Rejected(Reason.NOT_FOUND, cause)

    @contextmanager
    def kept_up(self) -> Iterator[None]:
        def loop() -> None:
            while not self._engine.stopping.wait(0.2):
                self.step()

        thread = threading.Thread(target=loop, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._engine.stop()
            thread.join()
            shutil.rmtree(self._folder, ignore_errors=True)

    def step(self) -> None:
        """Delete what has expired, and make what is wanted."""
        start = self._clock()
        with self._lock:
            for height, file in list(self._files.items()):
                if start > min(file.read_at + UNREAD_SECONDS, file.made_at + MAX_AGE_SECONDS):
                    self._delete(height)
            # Whoever restores a snapshot then needs every block after it.
            self._engine.needed_height = min(self._files, default=None)
        if self._is_wanted:
            made, seconds = self._try_to_make()
            with self._lock:
                now = self._clock()
                self._files |= {offer.height: _File(offer, now, now) for offer in made}
                self._rest_until = now + max(MIN_REST_SECONDS, seconds * _REST_PER_WORK)
                self._is_wanted = False
                self._tidy()

    def _try_to_make(self) -> tuple[list[pb.GetSnapshotResponse], float]:
        """The offer if there is one, and the processor time that it took."""
        start, made, self._failure = time.thread_time(), [], None
        try:
            made.append(self._make())
        except (Rejected, Unavailable) as error:
            self._failure = error
        except (Fault, OSError) as error:
            log.warning("cannot make a snapshot", extra={"cause": str(error)})
            self._failure = Unavailable("the node cannot write a snapshot: its log says why")
        return made, time.thread_time() - start

    def _make(self) -> pb.GetSnapshotResponse:
        engine = self._engine
        self._folder.mkdir(exist_ok=True)
        with engine.store.snapshot() as ledger:
            height = ledger.head().height
            if height < max(earliest_height(ledger), 1):
                raise Unavailable("the node has yet to commit a block of its own")
            if file := self._files.get(height):
                return file.offer
            engine.needed_height = min([height, *self._files])
            with self._path(height).open("wb") as data:
                for chunk in snapshots.write(ledger):
                    engine.require_running()
                    if shutil.disk_usage(self._folder).free < _SPARE_BYTES:
                        raise Fault(f"the disk of {self._folder} is nearly full")
                    data.write(chunk)
                size = data.tell()
        offer = pb.GetSnapshotResponse(height=height, size=size, genesis=engine.genesis.canonical())
        engine.complete(offer)
        return offer

    def _make_room(self, now: float) -> bool:
        idle = [h for h, file in self._files.items() if now > file.read_at + IN_USE_SECONDS]
        if len(self._files) == MAX_FILES and idle:
            self._delete(min(idle))
        return len(self._files) < MAX_FILES

    def _delete(self, height: int) -> None:
        del self._files[height]
        self._path(height).unlink(missing_ok=True)

    def _tidy(self) -> None:
        """Remove a file that was left unfinished."""
        for path in set(self._folder.glob("*")) - set(map(self._path, self._files)):
            path.unlink()

    def _path(self, height: int) -> Path:
        return self._folder / f"{height}.snapshot"
