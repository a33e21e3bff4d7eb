"""Designing a schema from a public sample. Nothing is published yet."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from priorchain.member import kinds
from priorchain.member.corpus import Tally
from priorchain.member.corpus.options import TextOptions
from priorchain.member.corpus.sources import Records
from priorchain.member.kinds.info import Job
from priorchain.member.models.options import NewModelOptions
from priorchain.member.options import Options, option
from priorchain.member.progress import Progress, logged
from priorchain.priors import Schema

if TYPE_CHECKING:
    from priorchain.member.kinds.interface import Kind
    from priorchain.member.measures.comparison import Comparison
    from priorchain.member.models.language_model import LanguageModel

_SUMMARIES = " ".join(info.summary for info in kinds.KINDS)


class KindOptions(Options):
    kind: str | None = option(
        f"{_SUMMARIES} By default, {kinds.DEFAULT_KIND}.",
        metavar="|".join(info.name for info in kinds.KINDS),
    )


class SampleOptions(KindOptions, TextOptions, NewModelOptions):
    pass


@dataclass(frozen=True)
class Design:
    """A schema that has its model, its basis and its kind's rules, but no name or members yet."""

    schema: Schema
    basis: bytes
    revision: str | None  # the model's commit, unless it is a folder
    read: Tally  # of the sample
    carried: "Comparison | None" = None  # on the sample: a bank that it takes over from another

    @classmethod
    def of(cls, kind: "Kind", model: "LanguageModel", read: Tally) -> "Design":
        from priorchain.member.models.pinning import pinned

        schema, basis = pinned(kind.schema, kind.basis_data, model)
        rules = replace(schema.rules, min_signal=kind.min_signal)
        return cls(replace(schema, rules=rules), basis, model.commit, read)

    def __str__(self) -> str:
        shape = kinds.info_of(self.schema).describe(self.schema, self.basis)
        if self.revision:
            shape += f", for commit {self.revision} of the model"
        if origin := self.schema.origin:
            shape += f", from the bank of {origin.schema} at round {origin.round}"
        return shape

    def __repr__(self) -> str:
        return f"<Design: {self}>"  # and not its megabytes of basis


def design_schema(sample: Records, *, progress: Progress = logged, **options: Any) -> Design:
    """Design a schema from PUBLIC records like everyone's. It needs no node.

    It takes `model=`, `kind=` and the other options of `priorchain schema create` that shape the
    basis, with underscores. `create_schema` records the result.
    """
    chosen, others = SampleOptions.split(options)
    info = kinds.named(chosen.kind or kinds.DEFAULT_KIND)
    own = kinds.own_options(info, Job.DESIGN, others)
    corpus = chosen.find(sample)
    model = chosen.load_to_pin()
    kind = info.implementation().design(model, "unnamed", corpus, own, progress)
    corpus.tally.warn()
    return Design.of(kind, model, corpus.tally)
