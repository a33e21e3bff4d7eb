"""The end of a round: bonds, rewards, attendance and the record."""

from dataclasses import replace
from itertools import compress

from priorchain import v1 as pb
from priorchain.chain import proofs, wire
from priorchain.node.protocol import schemas, seats, windows
from priorchain.node.protocol.record import describe_closed, verdict_on_work, weight
from priorchain.node.protocol.state import State, note_payout
from priorchain.node.protocol.terms import charter_of, terms_of
from priorchain.priors import Rules
from priorchain_ledger import Address, Amount, merkle, money
from priorchain_ledger.ledger import Ledger
from priorchain_ledger.money import BURNED, Pool
from priorchain_ledger.records import (
    Approved,
    ClosedRound,
    Deadline,
    Excused,
    Freeze,
    Grace,
    OpenRound,
    Turn,
)


def close_round(state: State, round: OpenRound, outcome: pb.Outcome.ValueType) -> None:
    rules = terms_of(state.ledger, round.schema).rules
    _return_bonds(state, round)
    if outcome in (pb.OUTCOME_ACCEPTED, pb.OUTCOME_REJECTED):
        agents, validators = _earners(state.ledger, round, rules)
        _pay_validators(state, round, validators, rules)
        if outcome == pb.OUTCOME_ACCEPTED:
            _pay(state, round, agents, rules.agent_reward, pb.CAUSE_AGENT_REWARD)
    _note_attendance(state, round)
    # After the money, so that the record's hash covers what each seat earned or lost.
    keep_record(state.ledger, describe_closed(state, round, outcome))
    _clear(state, round)
    _begin_interval(state, round)
    event = pb.RoundEvent(kind=pb.EVENT_KIND_ROUND_CLOSED, round=round.number, outcome=outcome)
    windows.announce(state, round.schema, event)


def burn_bond(
    state: State, round: OpenRound, turn: Turn, offence: pb.Cause.ValueType, amount: Amount
) -> Turn:
    """Burn it whole or in part, and return the turn for the caller to store."""
    money.move(state.ledger, amount, source=(turn.address, Pool.BONDED), target=BURNED)
    note_payout(state, turn.address, offence, amount, schema=round.schema, round=round.number)
    return replace(turn, burned=amount, offence=offence)


def keep_record(ledger: Ledger, record: pb.Round) -> None:
    data = wire.encode(record)
    ledger.put(ClosedRound(record.schema, record.number, data))
    merkle.update(ledger, *proofs.round_leaf(record.schema, record.number, data))


def _return_bonds(state: State, round: OpenRound) -> None:
    for turn in state.ledger.scan(Turn, round.schema, pb.PHASE_SUBMIT):
        bonded, free = (turn.address, Pool.BONDED), (turn.address, Pool.FREE)
        money.move(state.ledger, turn.bond - turn.burned, source=bonded, target=free)


def _earners(ledger: Ledger, round: OpenRound, rules: Rules) -> tuple[list[Turn], list[Turn]]:
    """The priors and the ballots of scores that deserve pay."""
    agents = windows.opened(ledger, round, pb.PHASE_SUBMIT)
    votes = windows.opened(ledger, round, pb.PHASE_VALIDATE)
    if rules.pays_for_work:
        verdict = verdict_on_work(ledger, round)
        workers = [turn for turn in compress(agents, verdict.is_work) if weight(turn, rules)]
        # Or validators could drain the pool with rounds of copies.
        return workers, list(compress(votes, verdict.is_checked)) if workers else []
    if rules.min_signal:
        return _with_signal(agents, votes, rules), votes
    return [turn for turn in agents if weight(turn, rules)], votes


def _pay_validators(state: State, round: OpenRound, votes: list[Turn], rules: Rules) -> None:
    validated = [turn.address for turn in votes]
    appraised = windows.opened(state.ledger, round, pb.PHASE_APPRAISE)
    earners = [turn for turn in appraised if turn.address in validated]
    _pay(state, round, earners, rules.validator_reward, pb.CAUSE_VALIDATOR_REWARD)


def _with_signal(agents: list[Turn], votes: list[Turn], rules: Rules) -> list[Turn]:
    """The agents whose priors a third of the voting stake could tell from noise.

    Random signs score near 0 with every validator. A member whose data differs scores far from 0,
    either way, and a loss counts only if the prior passed the gate.
    """
    stakes = [vote.stake for vote in votes]
    columns = zip(*(pb.Ballot.FromString(vote.content).gains for vote in votes), strict=True)
    earners = []
    for turn, gains in zip(agents, columns, strict=True):
        signals = map(abs, gains) if weight(turn, rules) else gains
        backing = sum(compress(stakes, (signal >= rules.min_signal for signal in signals)))
        if not turn.offence and 3 * backing >= sum(stakes):
            earners.append(turn)
    return earners


def _pay(
    state: State, round: OpenRound, earners: list[Turn], reward: Amount, cause: pb.Cause.ValueType
) -> None:
    """Split by stake, so that more identities buy nothing. The remainder stays in the pool.

    It is not split by quality, since recombining earlier priors scores well and takes no work.
    """
    pool = (round.schema, Pool.REWARDS)
    reward = min(reward, money.held(state.ledger, *pool))
    staked = sum(turn.stake for turn in earners)
    for turn in earners:
        share = reward.share(turn.stake, staked)
        money.move(state.ledger, share, source=pool, target=(turn.address, Pool.FREE))
        note_payout(state, turn.address, cause, share, schema=round.schema, round=round.number)
        state.ledger.put(replace(turn, reward=share))


def _note_attendance(state: State, round: OpenRound) -> None:
    attended: dict[tuple[pb.Role.ValueType, Address], bool] = {}
    for turn in state.ledger.scan(Turn, round.schema):
        if turn.phase <= round.phase:  # nobody misses a phase that never began
            role = pb.ROLE_AGENT if turn.phase == pb.PHASE_SUBMIT else pb.ROLE_VALIDATOR
            acted = turn.status in (pb.ACT_OPENED, pb.ACT_PASSED)
            attended[role, turn.address] = acted and attended.get((role, turn.address), True)
    length = max(state.now - round.opened_at, 1)
    for (role, address), acted in attended.items():
        seats.note_attendance(state, round.schema, role, address, missed_ms=0 if acted else length)


def _clear(state: State, round: OpenRound) -> None:
    for kind in (Turn, Excused, Grace):
        for record in state.ledger.scan(kind, round.schema):
            state.ledger.delete(kind, *record.key())
    state.ledger.delete(OpenRound, round.schema)
    state.ledger.delete(Freeze, round.opened_at, round.schema)


def _begin_interval(state: State, round: OpenRound) -> None:
    # Approved changes come first, and the interval follows them.
    has_changes = bool(state.ledger.scan(Approved, round.schema))
    interval = 0 if has_changes else charter_of(state.ledger, round.schema).interval_ms
    ready_at = state.now + interval
    progress = schemas.progress_of(state.ledger, round.schema)
    schemas.publish(state.ledger, replace(progress, closed_rounds=round.number, ready_at=ready_at))
    if interval or has_changes:
        # Running time passes only while something is due.
        state.ledger.put(Deadline(ready_at, round.schema))
