"""What honest participants do with their text."""

from dataclasses import dataclass

from priorchain.model import scoring
from priorchain.model.fitting import fit_prior
from priorchain.model.reading import Reading
from priorchain.priors import Bank, Prior
from priorchain.roles.agent import Behaviour


def learn_from(text: Reading) -> Behaviour:
    """Fit what the bank still gets wrong, and pass when there is nothing."""

    def behave(bank: Bank) -> Prior | None:
        prior = fit_prior(text.with_bank(bank))
        return None if prior.is_empty else prior

    return behave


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
