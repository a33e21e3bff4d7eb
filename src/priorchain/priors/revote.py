"""A schema's rounds voted again without some members, from its records and its priors.

It is all in integers, so each approver and each auditor gets the same bank.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from priorchain import v1 as pb
from priorchain.priors.bank import Bank
from priorchain.priors.label_layout import LabelLayout
from priorchain.priors.median import aggregate_priors
from priorchain.priors.prior import Prior
from priorchain.priors.schema import CLASSIFIER, Rules, Schema
from priorchain.priors.voting import QUALITY_UNIT, median_gains, quality


@dataclass(frozen=True)
class History:
    """Where to read a schema's past: from a node, or from a ledger."""

    schema: Schema
    record: Callable[[int], pb.Round]
    prior: Callable[[bytes], Prior]
    first_bank: Callable[[], Bank]  # for one that began with another's
    basis: Callable[[], bytes]

    def accepted(self, last: int) -> Iterator[tuple[pb.Round, frozenset[str]]]:
        """The rounds that make up the bank after round `last`, newest first.

        Each comes with the members who have been forgotten since.
        """
        number, forgotten = last, frozenset[str]()
        while number:
            record = self.record(number)
            if record.outcome == pb.OUTCOME_ROLLED_BACK:
                number, forgotten = record.restored_round, forgotten.union(record.forgotten)
                continue
            if record.outcome == pb.OUTCOME_ACCEPTED:
                yield record, forgotten
            number -= 1

    def members(self, last: int) -> list[str]:
        """Those whose priors are in that bank."""
        found = {
            turn.address
            for record, forgotten in self.accepted(last)
            for turn in record.submissions
            if turn.weight and turn.address not in forgotten
        }
        return sorted(found)

    def without(self, members: Collection[str], last: int) -> Bank:
        """Each accepted round keeps the strength that it was given."""
        schema = self.schema
        is_classifier = schema.basis_kind == CLASSIFIER
        # A classifier's members send all that they know again, so it needs no carried bank.
        bank = (
            self.first_bank() if schema.origin and not is_classifier else Bank.empty(*schema.shape)
        )
        for record, forgotten in self.accepted(last):
            aggregate = self._aggregate(record, forgotten.union(members))
            if aggregate:
                bank = bank.plus(aggregate, 4 * record.aggregate.strength // QUALITY_UNIT)
        if is_classifier:
            # Its refinements answered the bank as it was, so they too would remember.
            bank.values[LabelLayout.read(schema, self.basis()).capacity :] = 0
        return bank

    def _aggregate(self, record: pb.Round, absent: frozenset[str]) -> Prior | None:
        """As if they had had no seat, in either role."""
        weights = _weights(record, absent, self.schema.rules)
        staying = [turn for turn in record.submissions if turn.address not in absent]
        weighted = [turn for turn in staying if weights.get(turn.address)]
        if not weighted:
            return None
        return aggregate_priors(
            [self.prior(turn.prior_id) for turn in weighted],
            [weights[turn.address] for turn in weighted],
            stakes=[turn.stake for turn in weighted],
            seated=sum(turn.stake for turn in staying),
        )


def _weights(record: pb.Round, absent: frozenset[str], rules: Rules) -> dict[str, int]:
    """By the other validators' ballots. If there were no others, by those that were cast."""
    cast = [vote for vote in record.validations if vote.act == pb.ACT_OPENED]
    votes = [vote for vote in cast if vote.address not in absent] or cast
    gains = median_gains([vote.gains for vote in votes], [vote.stake for vote in votes])
    opened = (turn for turn in record.submissions if turn.act == pb.ACT_OPENED)
    return {
        turn.address: turn.stake * quality(gain)
        for turn, gain in zip(opened, gains, strict=True)
        if quality(gain) >= rules.min_quality
    }
