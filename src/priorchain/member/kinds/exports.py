"""What the kinds' exports share: a PEFT folder, and writing files whole or not at all."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from priorchain.disk.files import SHARED, sync_tree
from priorchain.member.corpus import Tally
from priorchain.member.progress import Progress
from priorchain_ledger import Reason, Rejected

ORIGIN_FILE = "priorchain.json"
# The bank and its evidence. Servers would take a file that ends in .safetensors for weights.
BANK_FILE = GGUF_BANK_KEY = "priorchain.bank"
PEFT_CONFIG, MODEL_CONFIG = "adapter_config.json", "config.json"
PEFT_WEIGHTS, PEFT_PREFIX = "adapter_model.safetensors", "base_model.model."


@dataclass(frozen=True)
class Export:
    """A request to write one."""

    format: str
    out: Path
    values: Tensor  # the bank at its strength
    origin: dict[str, str]  # what the export records of where it came from
    bank_file: bytes  # which it carries, to be checked by
    options: Any
    load_model: Callable[[], Any]  # the export may change it
    progress: Progress


@dataclass(frozen=True)
class Exported:
    """An export that is only close to the bank says how close."""

    note: str = ""
    figures: dict[str, Any] = field(default_factory=dict)
    read: Tally | None = None  # of the text that it was fitted on


def save_peft(export: Export, config: dict[str, Any], weights: dict[str, Tensor]) -> None:
    """`config` has the keys of PEFT's config that vary, and `weights` are by module."""
    refuse_to_mix(export.out, MODEL_CONFIG)
    whole_config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": export.origin["base_model"],
        "revision": export.origin.get("revision"),
        "lora_alpha": config["r"],  # a scale of 1, which every server reads alike
        **config,
    }
    named = {PEFT_PREFIX + name: tensor for name, tensor in weights.items()}
    with draft_of_folder(export) as draft:
        (draft / PEFT_WEIGHTS).write_bytes(safetensors.torch.save(named, {"format": "pt"}))
        (draft / PEFT_CONFIG).write_text(json.dumps(whole_config, indent=2), "utf-8")


def refuse_to_mix(folder: Path, other: str) -> None:
    """From a folder with both a model and an adapter, transformers would load the two together."""
    if (folder / other).exists():
        raise Rejected(Reason.ALREADY_EXISTS, f"{folder} has another format's {other}: empty it")


@contextmanager
def draft_of_folder(export: Export) -> Iterator[Path]:
    with drafts_in(export.out) as draft:
        yield draft
        (draft / BANK_FILE).write_bytes(export.bank_file)
        hashes = {name: hash_of(file) for name, file in files_in(draft).items()}
        origin = {**export.origin, "export": export.format, "files": hashes}
        (draft / ORIGIN_FILE).write_text(json.dumps(origin, indent=2), "utf-8")


def files_in(folder: Path) -> dict[str, Path]:
    """By their paths within it. An export is at most two levels deep."""
    found = sorted([*folder.glob("*"), *folder.glob("*/*")])
    return {file.relative_to(folder).as_posix(): file for file in found if not file.is_dir()}


def hash_of(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


@contextmanager
def drafts_in(folder: Path) -> Iterator[Path]:
    """Its files move to `folder` once all are whole, so a failure spoils no earlier export."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        draft = Path(scratch)
        yield draft
        # Some libraries write files that only their owner can read, and a server is another user.
        (usual := draft / ".mode").touch(SHARED)
        for path in filter(Path.is_file, draft.rglob("*")):
            shutil.copymode(usual, path)
        usual.unlink()
        sync_tree(draft)
        for path in sorted(draft.rglob("*")):
            target = folder / path.relative_to(draft)
            if path.is_dir():
                target.mkdir(exist_ok=True)
            else:
                path.replace(target)
