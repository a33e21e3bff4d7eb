"""A bank in the forms that other programs serve. Each records where it came from."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from transformers.pytorch_utils import Conv1D

from priorchain.disk.files import sync_tree
from priorchain.member.kinds.adapter.kind import AdapterKind
from priorchain.member.kinds.adapter.layers import modules_of
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.serving.portable import PortableBank
from priorchain_ledger import Reason, Rejected

ORIGIN_FILE = "priorchain.json"
_PEFT_CONFIG, _MODEL_CONFIG = "adapter_config.json", "config.json"
PEFT_WEIGHTS, PEFT_PREFIX = "adapter_model.safetensors", "base_model.model."


def save_peft(bank: PortableBank, network: Callable[[], Any], folder: Path) -> None:
    _refuse_to_mix(folder, _MODEL_CONFIG)
    lora, origin = bank.kind.export(bank.nats, network), bank.origin()
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": origin["base_model"],
        "revision": origin.get("revision"),
        "lora_alpha": lora.config["r"],  # a scale of 1, which every server reads alike
        **lora.config,
    }
    weights = {PEFT_PREFIX + name: tensor for name, tensor in lora.weights.items()}
    with _draft_of_folder(folder, bank) as draft:
        (draft / PEFT_WEIGHTS).write_bytes(safetensors.torch.save(weights, {"format": "pt"}))
        (draft / _PEFT_CONFIG).write_text(json.dumps(config, indent=2), "utf-8")


@torch.no_grad()
def save_merged(bank: PortableBank, model: LanguageModel, folder: Path) -> None:
    """It adds the adapter to the weights of `model`."""
    _refuse_to_mix(folder, _PEFT_CONFIG)
    basis = _adapter(bank, "merged").basis
    modules = modules_of(model.network, basis.layout)
    for name, up in basis.up(bank.nats).items():
        change, weight = up.T @ basis.down[name].float(), modules[name].get_parameter("weight")
        change = change.T if isinstance(modules[name], Conv1D) else change
        weight.copy_(weight.float() + change.to(weight.device))
    with _draft_of_folder(folder, bank) as draft:
        model.network.save_pretrained(draft)
        model.tokenizer.save_pretrained(draft)


def save_gguf(bank: PortableBank, file: Path) -> None:
    from priorchain.member.kinds.adapter import gguf_file

    basis = _adapter(bank, "gguf").basis
    with _drafts_in(file.parent) as draft:
        gguf_file.write(draft / file.name, basis, bank.nats, bank.origin())


def _refuse_to_mix(folder: Path, other: str) -> None:
    """From a folder with both a model and an adapter, transformers would load the two together."""
    if (folder / other).exists():
        raise Rejected(Reason.ALREADY_EXISTS, f"{folder} has another format's {other}: empty it")


def _adapter(bank: PortableBank, format: str) -> AdapterKind:
    if not isinstance(bank.kind, AdapterKind):
        raise Rejected(Reason.BAD_ARGUMENT, f"only an adapter schema has a {format} export")
    return bank.kind


@contextmanager
def _draft_of_folder(folder: Path, bank: PortableBank) -> Iterator[Path]:
    with _drafts_in(folder) as draft:
        yield draft
        (draft / ORIGIN_FILE).write_text(json.dumps(bank.origin(), indent=2), "utf-8")


@contextmanager
def _drafts_in(folder: Path) -> Iterator[Path]:
    """Its files move to `folder` once all are whole, so a failure spoils no earlier export."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        yield (draft := Path(scratch))
        sync_tree(draft)
        for file in draft.iterdir():
            file.replace(folder / file.name)
