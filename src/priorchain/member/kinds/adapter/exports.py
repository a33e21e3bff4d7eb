"""An adapter in the forms that other programs serve, and back from PEFT's."""

import base64
import shutil
import zlib
from pathlib import Path

import torch
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from priorchain.member.kinds import exports
from priorchain.member.kinds.adapter.basis import Basis
from priorchain.member.kinds.adapter.layers import IN_A_MAMBA_MIXER, modules_of
from priorchain.member.kinds.exports import PEFT_PREFIX, PEFT_WEIGHTS, Export
from priorchain.model.own_prior import read_tensors
from priorchain_ledger import Reason, Rejected

# Converters and servers need these, and `save_pretrained` leaves them out.
_BESIDE_A_MODEL = (
    *("tokenizer.model", "tekken.json", "vocab.json", "merges.txt", "added_tokens.json"),
    *("special_tokens_map.json", "preprocessor_config.json", "processor_config.json"),
)


def save_peft(basis: Basis, export: Export) -> None:
    if any(IN_A_MAMBA_MIXER.search(layer.name) for layer in basis.layout.layers):
        cause = "PEFT takes no LoRA on the out_proj of a Mamba mixer, and this schema has one"
        raise Rejected(Reason.BAD_ARGUMENT, f"{cause}: use --format merged")
    weights = {}
    for name, up in basis.up(export.values).items():
        weights[f"{name}.lora_A.weight"] = basis.down[name].float()
        weights[f"{name}.lora_B.weight"] = up.T.contiguous()
    config = {
        "target_modules": [layer.name for layer in basis.layout.layers],
        "r": basis.layout.rank,
        "fan_in_fan_out": basis.layout.is_conv1d,
    }
    exports.save_peft(export, config, weights)


@torch.no_grad()
def save_merged(basis: Basis, export: Export) -> None:
    exports.refuse_to_mix(export.out, exports.PEFT_CONFIG)
    model = export.load_model()
    if model.placement.is_quantised:
        cause = "an adapter cannot be merged into 4-bit weights"
        raise Rejected(Reason.BAD_ARGUMENT, f"{cause}: use --dtype bfloat16, or --format peft")
    modules = modules_of(model.network, basis.layout)
    for name, up in basis.up(export.values).items():
        change = up.T @ basis.down[name].float()  # [outputs, inputs]
        if isinstance(modules[name], Conv1D):
            change = change.T
        weight = modules[name].get_parameter("weight")
        weight.copy_(weight.float() + change.to(weight.device))
    with exports.draft_of_folder(export) as draft:
        model.network.save_pretrained(draft)
        model.tokenizer.save_pretrained(draft)
        for name in _BESIDE_A_MODEL:
            if not (draft / name).exists() and (file := model.file(name)):
                shutil.copyfile(file, draft / name)


def save_gguf(basis: Basis, export: Export) -> None:
    from priorchain.member.kinds.adapter import gguf_file

    packed = base64.b64encode(zlib.compress(export.bank_file)).decode()
    with exports.drafts_in(export.out.parent) as draft:
        gguf_file.write(
            draft / export.out.name, basis, export.values, export.origin | {"bank": packed}
        )


WRITERS = {"peft": save_peft, "merged": save_merged, "gguf": save_gguf}


def values_in_peft(basis: Basis, folder: Path) -> Tensor:
    """The bank that a PEFT export stands for, if only its `lora_B` was trained since."""
    file = folder / PEFT_WEIGHTS
    weights, values = read_tensors(file), torch.zeros(basis.layout.shape)
    for name, up in basis.up(values).items():
        a, b = (weights.get(f"{PEFT_PREFIX}{name}.lora_{half}.weight") for half in "AB")
        if b is None or b.T.shape != up.shape or a is None or a.shape != basis.down[name].shape:
            raise Rejected(Reason.BAD_FILE, f"{file} has no LoRA of the schema's shape on {name}")
        if not a.equal(basis.down[name].to(a.dtype)):
            advice = "start from `priorchain export --format peft`, and freeze every lora_A"
            raise Rejected(Reason.BAD_FILE, f"{file} has another lora_A on {name}: {advice}")
        up.copy_(b.T)
    return values
