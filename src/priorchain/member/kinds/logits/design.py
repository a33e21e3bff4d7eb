"""Designing a schema from public sample text: its candidates, its basis and its probe."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from priorchain.member.kinds.logits import DEFAULT_CANDIDATES, DEFAULT_FEATURES, LogitsInfo, general
from priorchain.member.kinds.logits.basis import Basis
from priorchain.member.kinds.logits.fitting import Background, Learner, similarity
from priorchain.member.kinds.logits.reading import Reading
from priorchain.member.models.language_model import LanguageModel, OnTokens, Pass, Passage
from priorchain.priors import MICRO, Rules, Schema
from priorchain.priors.schema import split_basis
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import sha256

MIN_SAMPLE_TOKENS = 500

# A loss of 0.0133 nats burns a bond by default. An honest prior must stay well clear of it.
_TOLERABLE_COST = 0.005


def general_tokens(sample: Sequence[Passage]) -> int:
    """How much general text `design_schema` writes: no more than there is of the sample."""
    return general.PASSAGES * min(general.MAX_LENGTH, sum(map(len, sample)) // general.PASSAGES)


def design_schema(
    model: LanguageModel,
    name: str,
    sample: Sequence[Passage],
    *,
    features: int = DEFAULT_FEATURES,
    candidates: int = DEFAULT_CANDIDATES,
    probe: int | None = None,
    protect_general: bool = True,
    on_tokens: OnTokens | None = None,
) -> tuple[Schema, Basis]:
    """With no `probe`, take the default, halved until it suits the features."""
    features = min(features, model.head.in_features)
    _check_sample(sample, features)
    hidden, targets, mass = _survey(model, sample, on_tokens)
    chosen = mass.topk(min(candidates, len(mass))).indices.sort().values.tolist()
    text, origin = torch.zeros(0, 0), hidden.mean(dim=0)
    if protect_general:  # features that are near zero on general text leave it alone
        text, origin = general.write(model, general_tokens(sample) // general.PASSAGES, on_tokens)
    basis = Basis.fit(hidden, features, origin, text)
    first, second = (
        _reread(model, *half, basis, chosen)
        for half in zip(hidden.chunk(2), targets.chunk(2), strict=True)
    )
    densest = Learner(first, Background(similarity(model.head.weight[chosen]), None), 1)
    signs = densest.step(torch.zeros(basis.elements, len(chosen))).sign()
    schema = Schema(
        name=name,
        model_id=model.id,
        model_fingerprint=model.fingerprint,
        tokenizer_fingerprint=model.tokenizer_fingerprint,
        candidates=tuple(chosen),
        candidate_text=tuple(model.tokenizer.decode([token]) for token in chosen),
        elements=basis.elements,
        basis_kind=LogitsInfo.basis_kind,
        basis_parts=tuple(map(sha256, split_basis(basis.encode()))),
        rules=replace(Rules(), probe=_checked_probe(signs, second, probe)),
    )
    return schema, basis


def _check_sample(sample: Sequence[Passage], features: int) -> None:
    tokens, needed = sum(map(len, sample)), max(MIN_SAMPLE_TOKENS, 2 * features)
    if tokens < needed:
        cause = f"the sample has {tokens} tokens, and {features} features need at least {needed}"
        raise Rejected(Reason.BAD_FILE, cause)


def _survey(
    model: LanguageModel, sample: Sequence[Passage], on_tokens: OnTokens | None
) -> tuple[Tensor, Tensor, Tensor]:
    """Hidden states, next tokens, and each token's observed plus predicted mass."""
    hidden, targets, mass = [], [], torch.tensor(0.0)
    for one in model.read(sample, on_tokens):
        hidden.append(one.hidden)
        targets.append(one.targets)
        observed = one.targets.bincount(minlength=one.logits.shape[1])
        mass = mass + observed + sum(rows.softmax(dim=1).sum(dim=0) for rows in one.logits.split(8))
    # A padded vocabulary has rows that are no token.
    return torch.cat(hidden).cpu(), torch.cat(targets), mass[: len(model.tokenizer)]


def _reread(
    model: LanguageModel, hidden: Tensor, targets: Tensor, basis: Basis, candidates: list[int]
) -> Reading:
    """From the kept hidden states, since all the logits would not have fitted in memory."""
    pieces = zip(hidden.split(256), targets.split(256), strict=True)
    passes = (Pass(h, model.logits(h), t, 0) for h, t in pieces)
    return Reading.of(passes, basis, candidates)


def _checked_probe(signs: Tensor, holdout: Reading, wanted: int | None) -> int:
    """Signs cost something at any size, right or wrong. Measure that for an honest prior's."""

    def cost(probe: int) -> float:
        # What is left when the gains in the two directions cancel.
        return -sum(holdout.gains(signs, [probe / MICRO, -probe / MICRO])) / 2

    probe = wanted or Rules().probe
    while probe > 1 and cost(probe) > _TOLERABLE_COST:
        probe //= 2
    if wanted and probe != wanted:
        raise Rejected(
            Reason.BAD_SCHEMA,
            f"a probe of {wanted / MICRO} is too large for these features: it costs an honest "
            f"prior {cost(wanted):.4f} nats on the sample and could burn its bond; "
            f"{probe / MICRO} would do",
        )
    return probe
