"""What an honest validator does with its text."""

from dataclasses import dataclass

from priorchain.member.kinds.logits import scoring
from priorchain.member.kinds.logits.reading import Reading
from priorchain.priors import Bank, Prior


@dataclass(frozen=True)
class HoldoutJudge:
    """It abstains if no token is a candidate: such a holdout would reward demoting them all."""

    holdout: Reading
    probe: int

    def score(self, bank: Bank, priors: list[Prior]) -> list[int] | None:
        if not self.holdout.candidate_tokens:
            return None
        holdout = self.holdout.with_bank(bank)
        return [scoring.score(holdout, prior, self.probe) for prior in priors]

    def appraise(self, bank: Bank, aggregate: Prior) -> list[int] | None:
        if not self.holdout.candidate_tokens:
            return None
        return scoring.appraise(self.holdout.with_bank(bank), aggregate)
