"""A round as others see it: while it is open, and as its permanent record."""

from priorchain import v1 as pb
from priorchain.node.protocol import sybil, windows
from priorchain.node.protocol.schemas import progress_of
from priorchain.node.protocol.state import State
from priorchain.node.protocol.terms import terms_of
from priorchain.priors import Rules, pay
from priorchain.priors.voting import QUALITY_UNIT, best_strength, quality, weighted_median
from priorchain_ledger.ledger import Reader
from priorchain_ledger.records import OpenRound, Turn


def weight(turn: Turn, rules: Rules) -> int:
    """Stake × quality, for a prior that passed the gate."""
    passed = turn.scored and quality(turn.gain) >= rules.min_quality
    return turn.stake * quality(turn.gain) if passed else 0


def verdict_on_work(ledger: Reader, round: OpenRound) -> pay.Verdict:
    votes = windows.opened(ledger, round, pb.PHASE_VALIDATE)
    ballots = [pb.Ballot.FromString(vote.content) for vote in votes]
    return pay.verdict_of(ballots, [vote.stake for vote in votes])


def describe_open(ledger: Reader, round: OpenRound, now: int) -> pb.Round:
    view = _describe(ledger, round)
    view.phase, view.window = pb.Phase.ValueType(round.phase), pb.Window.ValueType(round.window)
    view.closes_in_ms = max(round.due - now, 0)
    view.awaited.extend(turn.address for turn in windows.awaited(ledger, round))
    return view


def describe_closed(state: State, round: OpenRound, outcome: pb.Outcome.ValueType) -> pb.Round:
    record = _describe(state.ledger, round)
    record.outcome, record.closed_height = outcome, state.height
    rules = terms_of(state.ledger, round.schema).rules
    top_quality = quality(state.parameters.max_gain)
    record.sybil_bound.CopyFrom(sybil.bound(record.submissions, rules, top_quality))
    if rules.pays_for_work and any(turn.HasField("gain") for turn in record.submissions):
        _add_verdict(record, verdict_on_work(state.ledger, round))
    if outcome in (pb.OUTCOME_ACCEPTED, pb.OUTCOME_REJECTED):
        quarters, gain = best_strength(windows.tally(state.ledger, round, pb.PHASE_APPRAISE))
        record.aggregate.gain = gain
        record.aggregate.strength = quarters * QUALITY_UNIT // 4
        record.aggregate.accepted = outcome == pb.OUTCOME_ACCEPTED
    return record


def _add_verdict(record: pb.Round, verdict: pay.Verdict) -> None:
    priors = (turn for turn in record.submissions if turn.act == pb.ACT_OPENED)
    for prior, is_work in zip(priors, verdict.is_work, strict=True):
        prior.is_work = is_work
    votes = (turn for turn in record.validations if turn.act == pb.ACT_OPENED)
    for vote, is_checked in zip(votes, verdict.is_checked, strict=True):
        vote.is_checked = is_checked


def _describe(ledger: Reader, round: OpenRound) -> pb.Round:
    rules = terms_of(ledger, round.schema).rules
    agents = ledger.scan(Turn, round.schema, pb.PHASE_SUBMIT)
    submissions = [_submission(turn, rules) for turn in agents]
    return pb.Round(
        schema=round.schema,
        number=round.number,
        opened_height=round.opened_height,
        submissions=submissions,
        validations=map(_vote, ledger.scan(Turn, round.schema, pb.PHASE_VALIDATE)),
        appraisals=map(_vote, ledger.scan(Turn, round.schema, pb.PHASE_APPRAISE)),
        aggregate=_aggregate(round, submissions) if round.aggregate_id else None,
        bank_id=progress_of(ledger, round.schema).bank_id,
    )


def _aggregate(round: OpenRound, sources: list[pb.Submission]) -> pb.Aggregate:
    median = weighted_median([s.quality for s in sources], [s.weight for s in sources])
    return pb.Aggregate(
        id=round.aggregate_id, schema=round.schema, round=round.number, quality=median
    )


def _submission(turn: Turn, rules: Rules) -> pb.Submission:
    return pb.Submission(
        address=turn.address,
        stake=turn.stake,
        act=pb.Act.ValueType(turn.status),
        seal=turn.seal,
        prior_id=turn.content,
        gain=turn.gain if turn.scored else None,
        quality=quality(turn.gain) if turn.scored else None,
        weight=weight(turn, rules),
        bond=turn.bond,
        burned=turn.burned,
        offence=pb.Cause.ValueType(turn.offence),
        reward=turn.reward,
    )


def _vote(turn: Turn) -> pb.Vote:
    ballot = pb.Ballot.FromString(turn.content)
    return pb.Vote(
        address=turn.address,
        stake=turn.stake,
        act=pb.Act.ValueType(turn.status),
        seal=turn.seal,
        gains=ballot.gains,
        work=ballot.work,
        checks=ballot.checks,
        reward=turn.reward,
    )
