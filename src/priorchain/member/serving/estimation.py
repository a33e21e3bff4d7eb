"""Whether there is anything to gain from one's records. It needs no node, and sends nothing."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from priorchain.member import kinds
from priorchain.member.corpus import Corpus, Tally, Text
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


def estimate(records: Records, *, progress: Progress = logged, **options: Any) -> Estimate:
    """What these records alone would gain on a `model=`, as `priorchain eval --model` shows it."""
    hardware, others = ModelOptions.split(options)
    chosen = EstimateOptions.of(others)
    if hardware.model is None:
        cause = "an estimate needs a --model"
        raise Rejected(Reason.BAD_ARGUMENT, cause)
    corpus = chosen.find(records, chosen.privacy_unit)
    info = kinds.named(chosen.kind) if chosen.kind else _suited_to(corpus, chosen)
    chosen.check(info)
    model = hardware.load(hardware.model)
    probe = probe_of(corpus, chosen, progress)
    found = info.implementation().estimate(model, probe)
    corpus.tally.warn()
    return Estimate.of(found, info.name, model.id, probe)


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
    )


def _suited_to(text: Corpus, options: EstimateOptions) -> KindInfo:
    """A kind that can be private if that is asked, and learns answers if the text has any."""
    has_answers = not isinstance(next(text.records(), Text(())), Text)
    able = [info for info in kinds.KINDS if options.epsilon is None or not info.why_not_private]
    return next((info for info in able if info.learns_answers == has_answers), able[0])
