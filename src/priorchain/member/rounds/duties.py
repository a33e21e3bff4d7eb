"""The one place that chooses a member's learner and judge, with privacy or without.

It knows no chain, so the demo, the lab and the benchmarks get theirs here too.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from priorchain.disk.home import home_folder
from priorchain.member import kinds
from priorchain.member.corpus import Corpus
from priorchain.member.kinds.info import Job
from priorchain.member.measures.marks import Marks
from priorchain.member.options import Options
from priorchain.member.privacy.budgets import Budget, Plan
from priorchain.member.progress import Progress, logged
from priorchain.member.rounds.options import MemberOptions
from priorchain.priors import MICRO, Bank, Schema
from priorchain.roles.validator import Examiner
from priorchain_ledger import Reason, Rejected

if TYPE_CHECKING:
    from priorchain.member.kinds.interface import Judging, Kind, Learning, Tester
    from priorchain.member.models.model import Model


_TESTED_RECORDS, _TESTED_TOKENS = 40, 600


@dataclass(frozen=True)
class Duties:
    kind: "Kind"
    model: Any  # of the class that the kind names
    options: MemberOptions
    learning_options: Options  # the kind's own
    progress: Progress = logged
    owner: str = ""  # the chain and the account, since one home may have several members

    @classmethod
    def of(cls, kind: "Kind", model: "Model", **given: Any) -> Self:
        """With the options of `Member`. A simulation publishes nothing, so it needs no ε."""
        options, others = MemberOptions.split(given)
        return cls(kind, model, options, learning_options_for(kind.schema, options, others))

    def learner(self, text: Corpus, state_file: Path | None = None) -> "Learning":
        budget = self._budget(is_validator=False)
        if budget:
            return self.kind.learn_privately(self.model, text, budget, self.progress)
        return self.kind.learn(self.model, text, self.learning_options, state_file, self.progress)

    def judge(self, holdout: Corpus) -> "Judging":
        budget = self._budget(is_validator=True)
        if budget:
            return self.kind.judge_privately(self.model, holdout, budget, self.progress)
        return self.kind.judge(self.model, holdout, self.options.holdout_tokens, self.progress)

    def examiner(self) -> Examiner | None:
        return self.kind.examiner(self.model) if self.kind.schema.rules.pays_for_work else None

    def tester(self, text: Corpus) -> "Tester":
        """Of a few records, so that it can run in every round."""
        return self.kind.tester(self.model, text.few(_TESTED_RECORDS), _TESTED_TOKENS, logged)

    def marks(self, tester: "Tester", bank: Bank) -> Marks:
        import torch

        return tester(self.kind, torch.from_numpy(bank.values / MICRO).float())

    def rounds_in_a_new_budget(self) -> int | None:
        budget = self._budget(is_validator=False)
        return budget.plan.releases if budget and not budget.share_spent() else None

    def plan(self, *, is_validator: bool) -> Plan | None:
        if kinds.info_of(self.kind.schema).releases_once:
            return self.options.plan_for_series(self.kind.series_of(self.owner))
        return self.options.plan_for(is_validator=is_validator)

    def _budget(self, *, is_validator: bool) -> Budget | None:
        plan = self.plan(is_validator=is_validator)
        return Budget(home_folder(self.options.home), plan) if plan else None


def learning_options_for(schema: Schema, options: MemberOptions, others: dict[str, Any]) -> Options:
    """The options of the schema's kind. It refuses any that do not go together."""
    info = kinds.info_of(schema)
    own = kinds.own_options(info, Job.LEARN, others)
    limits_tokens = own.model_fields_set or "holdout_tokens" in options.model_fields_set
    if info.releases_once:
        options.refuse_rounds()
        if limits_tokens:
            raise Rejected(
                Reason.BAD_ARGUMENT, f"a {info.name} reads every record, with no limit on tokens"
            )
    elif options.epsilon is not None and limits_tokens:
        cause = "one record could then push another out. To read less, lower --sampling-rate"
        raise Rejected(Reason.BAD_ARGUMENT, f"--epsilon allows no limit on tokens, as {cause}")
    return own
