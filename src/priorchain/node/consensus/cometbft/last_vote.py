"""CometBFT's own signing record. It signs nothing at or before the vote that this file names."""

import json
from pathlib import Path

from pydantic import Field

from priorchain.chain.file_model import FileModel
from priorchain.disk.files import write_durably


class _LastVote(FileModel):
    height: int = Field(ge=0, lt=2**62)
    round: int = Field(ge=0)
    step: int = Field(ge=0, le=3)  # 0 before anything is signed at the height
    signature: str = ""
    signbytes: str = ""


def file_in(folder: Path) -> Path:
    return folder / "data" / "priv_validator_state.json"


def signed_height(folder: Path) -> int:
    vote = _LastVote.load(file_in(folder))
    return vote.height if vote.step else max(vote.height - 1, 0)


def start_after(folder: Path, height: int) -> None:
    vote = {"height": str(height + 1), "round": 0, "step": 0}
    write_durably(file_in(folder), json.dumps(vote).encode(), overwrite=True)
