"""Designing a schema from a public sample. Nothing is published yet."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from priorchain.member import kinds
from priorchain.member.corpus import Corpus, Tally
from priorchain.member.corpus.options import TextOptions
from priorchain.member.corpus.sources import Records
from priorchain.member.kinds.info import Job, KindInfo
from priorchain.member.models.options import NewModelOptions
from priorchain.member.options import Options, option
from priorchain.member.privacy.options import LEAST_EPSILON, MOST_EPSILON
from priorchain.member.progress import Progress, logged
from priorchain.priors import Schema
from priorchain.priors.stated_privacy import StatedPrivacy
from priorchain_ledger import Reason, Rejected

if TYPE_CHECKING:
    from priorchain.member.kinds.interface import Kind
    from priorchain.member.measures.comparison import Comparison
    from priorchain.member.models.model import Model

_SUMMARIES = " ".join(info.summary for info in kinds.KINDS)


class KindOptions(Options):
    kind: str | None = option(
        f"{_SUMMARIES} Required, unless --from gives it.",
        metavar="|".join(info.name for info in kinds.KINDS),
    )


class SampleOptions(KindOptions, TextOptions, NewModelOptions):
    epsilon: float | None = option(
        "The differential privacy that members have, unless they choose their own. A "
        "classifier's is 3.",
        panel="Privacy",
        ge=LEAST_EPSILON,
        le=MOST_EPSILON,
    )
    no_privacy: bool = option(
        "State that there is none. Each member must then accept that.", False, panel="Privacy"
    )

    def privacy(self, info: KindInfo, inherited: StatedPrivacy | None = None) -> StatedPrivacy:
        if self.epsilon is not None:
            info.check_can_be_private()
            if self.no_privacy:
                raise Rejected(Reason.BAD_ARGUMENT, "give --no-privacy or --epsilon, not both")
        if self.epsilon is not None or self.no_privacy:
            return StatedPrivacy(epsilon=self.epsilon)
        if inherited:
            return inherited
        if info.default_epsilon:
            return StatedPrivacy(epsilon=info.default_epsilon)
        exposed = "whoever has one of a member's records can tell that it was used"
        cause = f"a schema of kind {info.name} has no privacy, so {exposed}: add --no-privacy"
        if not info.why_not_private:
            cause = (
                "choose the members' privacy. With --epsilon 8 or less, noise hides each record, "
                f"at a cost in quality. With --no-privacy, {exposed}"
            )
        raise Rejected(Reason.BAD_ARGUMENT, cause)

    def find_sample(self, info: KindInfo, sample: Records) -> Corpus:
        if sample is None and info.needs_a_sample:
            cause = f"a schema of kind {info.name} needs a --sample of public text"
            raise Rejected(Reason.BAD_ARGUMENT, cause)
        return self.find(sample, purpose=info.sample_purpose)


@dataclass(frozen=True)
class Design:
    """A schema that has its model, its basis and its kind's rules, but no name or members yet."""

    schema: Schema
    basis: bytes
    revision: str | None  # the model's commit, unless it is a folder
    read: Tally  # of the sample
    carried: "Comparison | None" = None  # on the sample: a bank that it takes over from another

    @classmethod
    def of(cls, kind: "Kind", model: "Model", privacy: StatedPrivacy, read: Tally) -> "Design":
        from priorchain.member.models.pinning import pinned

        schema, basis = pinned(kind.schema, privacy.written_into(kind.basis_data), model)
        # Noise hides the signal of honest private work, which must be paid all the same.
        signal = kind.min_signal if privacy.epsilon is None else 0
        rules = replace(schema.rules, min_signal=signal, pays_for_work=kind.can_examine)
        return cls(replace(schema, rules=rules), basis, model.commit, read)

    def __str__(self) -> str:
        shape = kinds.info_of(self.schema).describe(self.schema, self.basis)
        shape += f", with {StatedPrivacy.read(self.basis)}"
        if self.revision:
            shape += f", for commit {self.revision} of the model"
        if origin := self.schema.origin:
            shape += f", from the bank of {origin.schema} at round {origin.round}"
        return shape

    def __repr__(self) -> str:
        return f"<Design: {self}>"  # and not its megabytes of basis


def design_schema(sample: Records = None, *, progress: Progress = logged, **options: Any) -> Design:
    """Design a schema from PUBLIC labels, or PUBLIC records like everyone's. It needs no node.

    It takes `kind=`, `model=`, `labels=`, `epsilon=` or `no_privacy=`, and the other options of
    `priorchain schema create` that shape the basis. `create_schema` records the result.
    """
    chosen, others = SampleOptions.split(options)
    if chosen.kind is None:
        choices = " or ".join(f"--kind {info.name}" for info in kinds.KINDS)
        raise Rejected(Reason.BAD_ARGUMENT, f"choose {choices}. {_SUMMARIES}")
    info = kinds.named(chosen.kind)
    own = kinds.own_options(info, Job.DESIGN, others)
    privacy, corpus = chosen.privacy(info), chosen.find_sample(info, sample)
    model = chosen.load_to_pin(info.default_model, as_a=info.model_class)
    kind = info.implementation().design(
        model, "unnamed", corpus, own, progress, is_private=privacy.epsilon is not None
    )
    corpus.tally.warn()
    return Design.of(kind, model, privacy, corpus.tally)
