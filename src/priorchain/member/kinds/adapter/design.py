"""Designing an adapter schema from a public sample: its layout, each layer's A, and its rules."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor

from priorchain.member.batches import stream
from priorchain.member.batches.examples import Example
from priorchain.member.batches.predictor import Predictor
from priorchain.member.kinds.adapter import AdapterInfo
from priorchain.member.kinds.adapter.basis import Basis
from priorchain.member.kinds.adapter.layers import choose_layout, modules_of
from priorchain.member.models.language_model import LanguageModel, OnTokens
from priorchain.priors import Rules, Schema
from priorchain.priors.layout import MAX_RANK, ROW, Layout
from priorchain.priors.schema import split_basis
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import sha256

MIN_SAMPLE_TOKENS = 500
# The gate stops only clear harm: a member with other labels than a validator's often scores < 0.
RULES = Rules(min_quality=400, min_gain=100)

_KEPT = 128  # directions that a layer's sketch remembers


def design_schema(
    model: LanguageModel,
    name: str,
    sample: Sequence[Example],
    *,
    rank: int = MAX_RANK,
    general: Sequence[Example] = (),
    on_tokens: OnTokens | None = None,
) -> tuple[Schema, Basis]:
    """The sample shows which inputs occur. Nothing is trained on it, so it needs few labels."""
    if (tokens := stream.size(sample)) < MIN_SAMPLE_TOKENS:
        cause = f"the sample has {tokens} tokens, and an adapter needs {MIN_SAMPLE_TOKENS}"
        raise Rejected(Reason.BAD_FILE, cause)
    layout = choose_layout(model.network, rank)
    sketches = _sketch(model, layout, [*sample, *general], on_tokens)
    chance = torch.Generator().manual_seed(0)
    down = {name: sketch.down(layout.rank, chance) for name, sketch in sketches.items()}
    basis = Basis(layout, down, tuple(general))
    schema = Schema(
        name=name,
        model_id=model.id,
        model_fingerprint=model.fingerprint,
        tokenizer_fingerprint=model.tokenizer_fingerprint,
        candidates=tuple(range(ROW)),
        candidate_text=("",) * ROW,
        elements=layout.shape[0],
        basis_kind=AdapterInfo.basis_kind,
        basis_parts=tuple(map(sha256, split_basis(basis.encode()))),
        rules=RULES,
    )
    return schema, basis


class _Sketch:
    """The main directions of one layer's inputs, by incremental SVD, in memory that stays small."""

    def __init__(self, width: int) -> None:
        self._rows, self._count, self._output_power = torch.zeros(0, width), 0, 0.0

    def add(self, inputs: Tensor, outputs: Tensor) -> None:
        rows = torch.cat([self._rows, inputs.float().cpu()])
        _, mixes = torch.linalg.eigh((rows @ rows.T).double())
        self._rows = mixes.flip(1)[:, :_KEPT].T.float() @ rows  # the strongest first
        self._count += len(inputs)
        self._output_power += float(outputs.float().square().mean(dim=1).sum())

    def down(self, rank: int, chance: torch.Generator) -> Tensor:
        """A[rank, inputs]. Its features are uncorrelated, and each is as large as the output.

        So one step means the same share of its output to every layer of every model.

        All layers have much the same strongest directions. So only a quarter of the features are
        those, and the rest are random mixes of weaker ones, which differ from layer to layer.
        """
        power = self._rows.square().sum(dim=1, keepdim=True)
        occurs = power[:, 0] > (1e-6 * power.max()).clamp(min=1e-12)
        directions = (self._rows / power)[occurs] * math.sqrt(self._output_power)
        strongest, weaker = directions[: rank // 4], directions[rank // 4 :]
        mixes, _ = torch.linalg.qr(torch.randn(len(weaker), rank - rank // 4, generator=chance))
        found = torch.cat([strongest, mixes.T @ weaker])
        # A sample with fewer directions than the rank leaves the last features at 0.
        return torch.nn.functional.pad(found, (0, 0, 0, rank - len(found))).half()


def _sketch(
    model: LanguageModel, layout: Layout, sample: Sequence[Example], on_tokens: OnTokens | None
) -> dict[str, _Sketch]:
    sketches = {layer.name: _Sketch(layer.inputs) for layer in layout.layers}

    def record(name: str, _: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        # The first position is an attention sink, many times larger than any other.
        kept = torch.tensor(pack.positions) > 0
        rows = (tensor.flatten(0, -2)[kept].split(512) for tensor in (inputs[0], output))
        for some_inputs, some_outputs in zip(*rows, strict=True):
            sketches[name].add(some_inputs, some_outputs)

    predictor = Predictor(model)
    packs = list(predictor.pack(sample))
    with ExitStack() as hooks:
        for name, module in modules_of(model.network, layout).items():
            hooks.enter_context(module.register_forward_hook(partial(record, name)))
        for pack in packs:
            predictor.predict([pack], on_tokens)
    return sketches
