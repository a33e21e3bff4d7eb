"""A round as the pages tell it: why it ended as it did, and what became of each seat."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.chain.standings import why_agent_unpaid, why_validator_unpaid
from priorchain.node.explorer import formats
from priorchain.node.explorer.index import rounds as indexed
from priorchain.node.explorer.visit import Visit
from priorchain.priors import Rules


class Prior(NamedTuple):
    turn: pb.Submission
    fate: str
    why_unpaid: str


class Validator(NamedTuple):
    address: str
    stake: int
    scores: str  # how far it got in each phase
    appraisal: str
    reward: int
    why_unpaid: str


def told(visit: Visit, record: pb.Round, rules: Rules, most: int | None = None) -> dict[str, Any]:
    """With the first `most` of each role's seats, or all."""
    ranked = sorted(record.submissions, key=lambda turn: (not turn.HasField("gain"), -turn.gain))
    priors = [Prior(t, _fate(t, record), why_agent_unpaid(record, t)) for t in ranked[:most]]
    validators = _validators(record, record.validations[:most])
    visit.look_up([*(one.turn.address for one in priors), *(one.address for one in validators)])
    found = indexed.summaries(visit.index, record.schema, count=1, before=record.number + 1)
    return {
        "round": record,
        "reason": reason(record, rules),
        "undone_in": found[0].undone_in if found and found[0].number == record.number else 0,
        "priors": priors,
        "validators": validators,
    }


def reason(record: pb.Round, rules: Rules) -> str:
    """Nothing for an open round or a rollback."""
    gain, least = formats.nats(record.aggregate.gain), formats.nats(rules.min_gain)
    match record.outcome:
        case pb.OUTCOME_ACCEPTED:
            strength = f"{record.aggregate.strength / 1_000:g}"
            return f"Its aggregate gains {gain} nats at strength {strength}, and needed {least}."
        case pb.OUTCOME_REJECTED:
            return f"Its aggregate gains {gain} nats at best, and the schema asks for {least}."
        case pb.OUTCOME_VOID:
            votes = record.appraisals or record.validations
            acted = formats.tokens(sum(vote.stake for vote in votes if vote.act == pb.ACT_OPENED))
            seated = formats.tokens(sum(vote.stake for vote in votes))
            what = "appraised the aggregate" if record.appraisals else "scored the priors"
            return f"Validators with {acted} of the {seated} staked {what}. It takes two thirds."
        case pb.OUTCOME_EMPTY:
            return _why_empty(record.submissions, rules)
    return ""


def _why_empty(turns: Sequence[pb.Submission], rules: Rules) -> str:
    if not any(turn.act == pb.ACT_OPENED for turn in turns):
        return "No agent opened a well-formed prior."
    if any(turn.weight for turn in turns):
        return "The priors agreed on no sign with enough weight and stake behind it."
    best, gate = max(turn.quality for turn in turns) / 1_000, rules.min_quality / 1_000
    return f"No prior passed the gate: the best quality was {best:.3f}, and it takes {gate:.3f}."


def _fate(turn: pb.Submission, record: pb.Round) -> str:
    if turn.offence:
        return formats.OFFENCES[turn.offence]
    if turn.HasField("gain"):
        return "counted" if turn.weight else "below the gate"
    if turn.act == pb.ACT_OPENED and record.outcome:
        return "not scored"
    return _act(turn.act, record, pb.PHASE_SUBMIT)


def _validators(record: pb.Round, votes: Sequence[pb.Vote]) -> list[Validator]:
    appraisals = {vote.address: vote for vote in record.appraisals}
    was_asked = any(turn.act == pb.ACT_OPENED for turn in record.submissions)
    found = []
    for vote in votes:
        appraisal = appraisals.get(vote.address)
        found.append(
            Validator(
                address=vote.address,
                stake=vote.stake,
                scores=_act(vote.act, record, pb.PHASE_VALIDATE) if was_asked else "",
                appraisal=_act(appraisal.act, record, pb.PHASE_APPRAISE) if appraisal else "",
                reward=appraisal.reward if appraisal else 0,
                why_unpaid=why_validator_unpaid(record, vote),
            )
        )
    return found


def _act(act: int, record: pb.Round, phase: int) -> str:
    if act != pb.ACT_NONE:
        return wire.label(pb.Act.DESCRIPTOR, act)
    may_still_act = not record.outcome and (record.phase, record.window) <= (phase, pb.WINDOW_SEAL)
    return "awaited" if may_still_act else "absent"
