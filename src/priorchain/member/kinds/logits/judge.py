"""What an honest validator does with its text."""

from priorchain.member.kinds.logits import scoring
from priorchain.member.kinds.logits.reading import Reading
from priorchain.priors import Bank, Prior


class HoldoutJudge:
    """It abstains if no token is a candidate: such a holdout would reward demoting them all."""

    def __init__(self, holdout: Reading, probe: int) -> None:
        self.holdout, self._probe = holdout, probe
        self._last: tuple[Bank, Reading] | None = None

    def score(self, bank: Bank, priors: list[Prior]) -> list[int] | None:
        if not self.holdout.candidate_tokens:
            return None
        return [scoring.score(self.at(bank), prior, self._probe) for prior in priors]

    def appraise(self, bank: Bank, aggregate: Prior) -> list[int] | None:
        if not self.holdout.candidate_tokens:
            return None
        return scoring.appraise(self.at(bank), aggregate)

    def at(self, bank: Bank) -> Reading:
        """The holdout under the bank, which is the same for both ballots of a round."""
        if self._last is None or self._last[0] != bank:
            self._last = bank, self.holdout.with_bank(bank)
        return self._last[1]
