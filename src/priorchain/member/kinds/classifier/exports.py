"""A classifier in the forms that other programs run.

Each gives a logit for each line of labels.txt.
"""

import copy
import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.base.modules import Dense, Normalize
from tokenizers import Tokenizer, normalizers
from torch import Tensor

from priorchain.member.kinds import exports
from priorchain.member.kinds.classifier.basis import Basis
from priorchain.member.kinds.classifier.head import head_of
from priorchain.member.kinds.exports import Export
from priorchain.member.models.encoder import Encoder
from priorchain_ledger import Reason, Rejected

_LABELS_FILE, _ONNX_FILE, _MODULES_FILE = "labels.txt", "model.onnx", "modules.json"
_INPUTS = ("input_ids", "attention_mask")


def save_sentence_transformers(basis: Basis, export: Export) -> None:
    exports.refuse_to_mix(export.out, _ONNX_FILE)
    network = _with_head(export.load_model(), basis, export)
    with exports.draft_of_folder(export) as draft:
        network.save(str(draft), create_model_card=False)
        _save_labels(basis, draft)


def save_onnx(basis: Basis, export: Export) -> None:
    exports.refuse_to_mix(export.out, _MODULES_FILE)
    encoder: Encoder = export.load_model()
    network = _with_head(encoder, basis, export).cpu()
    example = network.preprocess(["One text.", "And a longer one."], prompt=encoder.prompt or None)
    if not (hasattr(encoder.tokenizer, "backend_tokenizer") and example.keys() >= {*_INPUTS}):
        cause = f"{encoder.id} has no transformer with a tokenizer.json"
        raise Rejected(Reason.BAD_ARGUMENT, f"{cause}: use --format sentence-transformers")
    with export.progress("Tracing the encoder", 1):
        program = _traced(network, example, encoder.id)
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    with exports.draft_of_folder(export) as draft:
        program.save(draft / _ONNX_FILE)
        _tokenizer(encoder).save(str(draft / "tokenizer.json"))
        _save_labels(basis, draft)


WRITERS = {"sentence-transformers": save_sentence_transformers, "onnx": save_onnx}


class _Scores(torch.nn.Module):
    def __init__(self, network: SentenceTransformer, example: dict[str, Any]) -> None:
        super().__init__()
        self.network = network
        self._prompt_length = int(example.get("prompt_length", 0))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        features = {"input_ids": input_ids, "attention_mask": attention_mask}
        for module in self.network:
            # The library's own way to leave the prompt out cannot be traced.
            if not getattr(module, "include_prompt", True):
                is_text = attention_mask.cumsum(dim=1) > self._prompt_length
                features["attention_mask"] = attention_mask * is_text
            features = module(features)
        return features["sentence_embedding"]


def _traced(network: SentenceTransformer, example: dict[str, Any], name: str) -> Any:
    scores, inputs = _Scores(network, example).eval(), tuple(example[one] for one in _INPUTS)
    refusal = Rejected(
        Reason.BAD_ARGUMENT, f"{name} cannot be traced for ONNX: use --format sentence-transformers"
    )
    if not torch.allclose(scores(*inputs), network(dict(example))["sentence_embedding"], atol=1e-4):
        raise refusal
    # The exporter warns of optional libraries, and of its own future.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.onnx.export(
                scores,
                inputs,
                input_names=_INPUTS,
                output_names=["scores"],
                dynamic_shapes=({0: "texts", 1: "tokens"},) * len(_INPUTS),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise refusal from error


def _with_head(encoder: Encoder, basis: Basis, export: Export) -> SentenceTransformer:
    head = head_of(basis, export.values.numpy())
    network: SentenceTransformer = encoder.network
    for module in (_linear(basis.transform.T), Normalize(), _linear(head.weights, head.bias)):
        network.append(module.to(network.device))
    return network


def _linear(weights: Any, bias: Any = None) -> Dense:
    return Dense(
        in_features=weights.shape[1],
        out_features=weights.shape[0],
        bias=bias is not None,
        activation_function=torch.nn.Identity(),
        init_weight=torch.tensor(weights).float().contiguous(),
        init_bias=None if bias is None else torch.tensor(bias).float(),
    )


def _tokenizer(encoder: Encoder) -> Tokenizer:
    """One that adds the prompt, cuts and pads by itself."""
    theirs = encoder.tokenizer
    tokenizer: Tokenizer = copy.deepcopy(theirs.backend_tokenizer)
    tokenizer.enable_truncation(encoder.context, direction=theirs.truncation_side)
    tokenizer.enable_padding(
        direction=theirs.padding_side, pad_id=theirs.pad_token_id, pad_token=theirs.pad_token
    )
    if encoder.prompt:
        steps = [normalizers.Prepend(encoder.prompt), tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([step for step in steps if step is not None])
    return tokenizer


def _save_labels(basis: Basis, folder: Path) -> None:
    (folder / _LABELS_FILE).write_text("".join(f"{one}\n" for one in basis.layout.labels), "utf-8")
