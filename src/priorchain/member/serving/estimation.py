"""Whether there is anything to gain from one's records. It needs no node, and sends nothing."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from priorchain.member import kinds
from priorchain.member.corpus import Corpus, Tally, Text
from priorchain.member.corpus.corpus import Purpose
from priorchain.member.corpus.sources import Records
from priorchain.member.kinds.info import KindInfo
from priorchain.member.models.options import ModelOptions
from priorchain.member.privacy.budgets import Plan
from priorchain.member.progress import Progress, logged
from priorchain.member.serving.options import EstimateOptions
from priorchain_ledger import Reason, Rejected

if TYPE_CHECKING:
    from priorchain.member.kinds.interface import Probe
    from priorchain.member.measures.comparison import Comparison
    from priorchain.member.measures.labels import PrivacyCost
    from priorchain.member.measures.measurement import Answers, Measurement


@dataclass(frozen=True)
class Estimate:
    """Of what is fitted on half of the records, on another quarter. The figures are not private."""

    kind: str
    model: str
    tokens: int
    loss: "Comparison"
    answers: "Answers | None"
    plan: Plan | None  # the privacy whose noise it simulated
    members: int
    read: Tally

    @classmethod
    def of(cls, found: "Measurement", kind: str, model: str, probe: "Probe") -> "Estimate":
        return cls(
            kind=kind,
            model=model,
            tokens=found.tokens,
            loss=found.loss,
            answers=found.answers,
            plan=probe.plan,
            members=probe.members,
            read=probe.text.tally,
        )


@dataclass(frozen=True)
class LabelEstimate:
    """What privacy would cost a classifier on these records. The figures are not private."""

    kind: str
    model: str
    cost: "PrivacyCost"
    plan: Plan
    members: int
    read: Tally

    @classmethod
    def of(cls, cost: "PrivacyCost", kind: str, model: str, probe: "Probe") -> "LabelEstimate":
        assert probe.plan
        return cls(kind, model, cost, probe.plan, probe.members, probe.text.tally)


def estimate(
    records: Records, *, progress: Progress = logged, **options: Any
) -> Estimate | LabelEstimate:
    """What these records alone would gain, as `priorchain eval` shows it with no schema."""
    hardware, others = ModelOptions.split(options)
    asked = EstimateOptions.of(others)
    info = kinds.named(asked.kind) if asked.kind else _suited_to(records, asked, hardware.model)
    model_id = hardware.model or info.default_model
    if model_id is None:
        raise Rejected(Reason.BAD_ARGUMENT, f"an estimate for kind {info.name} needs a --model")
    chosen = asked.for_kind(info, info.default_epsilon)
    corpus = chosen.find(records, chosen.privacy_unit, purpose=info.purpose)
    model = hardware.load(model_id, as_a=info.model_class)
    from priorchain.member.kinds.interface import LabellingKind, LanguageKind

    probe, kind = probe_of(corpus, chosen, progress), info.implementation()
    found: Estimate | LabelEstimate
    if issubclass(kind, LabellingKind):
        found = LabelEstimate.of(kind.estimate(model, probe), info.name, model.id, probe)
    else:
        assert issubclass(kind, LanguageKind)
        found = Estimate.of(kind.estimate(model, probe), info.name, model.id, probe)
    corpus.tally.warn()
    return found


def probe_of(
    text: Corpus, options: EstimateOptions, progress: Progress, examples: int = 0
) -> "Probe":
    from priorchain.member.kinds.interface import Probe

    return Probe(
        text=text,
        max_tokens=options.max_tokens,
        progress=progress,
        examples=examples,
        plan=options.plan(),
        members=options.members or 1,
        labels=options.labels,
    )


def _suited_to(records: Records, options: EstimateOptions, model: str | None) -> KindInfo:
    """A classifier unless a language model is named. Then, a kind that suits the first record."""
    from priorchain.member.models.checkpoint import is_an_encoder

    if model is None or options.labels is not None or is_an_encoder(model):
        return next(info for info in kinds.KINDS if info.purpose == Purpose.LABELS)
    first = next(options.find(records, options.privacy_unit).records(), Text(()))
    has_answers = not isinstance(first, Text)
    writers = (info for info in kinds.KINDS if info.purpose == Purpose.LANGUAGE)
    able = [info for info in writers if options.epsilon is None or not info.why_not_private]
    return next((info for info in able if info.learns_answers == has_answers), able[0])
