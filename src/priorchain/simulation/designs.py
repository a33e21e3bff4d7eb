"""A schema as `schema create` would record it, for a model that is already loaded."""

from collections.abc import Sequence
from typing import Any

from priorchain.member import kinds
from priorchain.member.corpus import Corpus, Record
from priorchain.member.kinds.info import Job
from priorchain.member.progress import Progress, logged
from priorchain.member.schemas.design import Design
from priorchain.priors.stated_privacy import StatedPrivacy
from priorchain.simulation.records import corpus_of


def design_of(
    kind: str,
    model: Any,
    sample: Sequence[Record],
    epsilon: float | None,
    progress: Progress = logged,
    **options: Any,
) -> Design:
    info, public = kinds.named(kind), corpus_of(sample) if sample else Corpus.find(None)
    chosen = info.options[Job.DESIGN].of(options)
    designed = info.implementation().design(
        model, "lab", public, chosen, progress, is_private=epsilon is not None
    )
    return Design.of(designed, model, StatedPrivacy(epsilon=epsilon), public.tally)
