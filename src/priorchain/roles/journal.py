"""What a participant must remember across a restart."""

from pathlib import Path
from typing import Literal, Self

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.file_model import FileModel
from priorchain.disk.files import write_durably
from priorchain_ledger.hashing import digest


class Memory(FileModel):
    version: Literal[1] = 1
    text_id: str = ""  # the text behind the agent's latest submission or pass
    at_risk: int = 0  # the round of that submission, until a burn in it has been reported
    since: int = 0  # the first round after the last change, for a behaviour that settles


class Journal:
    """A folder for one account in one role of one schema."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._memory_file = folder / "memory.json"
        self.learner_file = folder / "learner.json"  # an adapter's agent keeps its place here
        self.holdout_file = folder / "holdout.json"  # and a validator, what it has set aside
        # A member keeps these in the journal of no role.
        self.stake_file, self.lock_file = folder / "stake.json", folder / "member.pid"
        self.privacy_file = folder / "privacy.json"

    @classmethod
    def under(cls, home: Path, chain_id: str, schema: str, address: str, role: int) -> Self:
        # Hashed, since the chain id comes from a node and must not choose a path.
        return cls(
            home / "journal" / digest("journal/1", chain_id, schema, address, role).hex()[:32]
        )

    def keep_opening(self, seal: bytes, opening: pb.Open) -> None:
        # Named by its seal: if a restart seals twice, whichever seal landed can be opened.
        if not (file := self._opening_file(seal)).exists():
            write_durably(file, wire.encode(opening))

    def opening(self, seal: bytes) -> pb.Open | None:
        file = self._opening_file(seal)
        return wire.decode(pb.Open, file.read_bytes()) if file.exists() else None

    def has_openings(self) -> bool:
        return any(self._folder.glob("*.v1.opening"))

    def forget_openings(self) -> None:
        for file in self._folder.glob("*.v1.opening"):
            file.unlink(missing_ok=True)

    def recall(self) -> Memory:
        return Memory.load(self._memory_file) if self._memory_file.exists() else Memory()

    def remember(self, **changes: object) -> None:
        self.recall().model_copy(update=changes).save(self._memory_file, overwrite=True)

    def _opening_file(self, seal: bytes) -> Path:
        return self._folder / f"{seal.hex()}.v1.opening"
