"""What happens when a window closes.

    submit -> validate -> (aggregate) -> appraise -> accepted or rejected

A round ends early as *empty* when there is nothing to go on with, and as *void* without a quorum.
"""

from dataclasses import replace

from priorchain import v1 as pb
from priorchain.node.protocol import banks, proposals, windows
from priorchain.node.protocol.record import weight
from priorchain.node.protocol.schemas import progress_of
from priorchain.node.protocol.settlement import burn_bond, close_round
from priorchain.node.protocol.state import State
from priorchain.node.protocol.terms import terms_of
from priorchain.priors import Prior, aggregate_priors
from priorchain.priors.voting import best_strength, has_quorum, quality
from priorchain_ledger.records import Deadline, OpenRound, StoredPrior, Turn


def close(state: State, deadline: Deadline) -> None:
    state.ledger.delete(Deadline, *deadline.key())
    round = state.ledger.get(OpenRound, deadline.schema)
    if round is None:
        _close_interval(state, deadline.schema)
    elif round.window == pb.WINDOW_SEAL:
        windows.begin_window(state, round, pb.Phase.ValueType(round.phase), pb.WINDOW_OPEN)
    elif round.phase == pb.PHASE_SUBMIT:
        _close_submit(state, round)
    elif not _has_quorum(state, round):
        close_round(state, round, pb.OUTCOME_VOID)
    elif round.phase == pb.PHASE_VALIDATE:
        _close_validate(state, round)
    else:
        _close_appraise(state, round)


def _close_interval(state: State, schema: str) -> None:
    if proposals.waiting(state.ledger, schema):
        proposals.enact_waiting(state, schema)
        return
    last = progress_of(state.ledger, schema).closed_rounds
    windows.announce(state, schema, pb.RoundEvent(kind=pb.EVENT_KIND_INTERVAL_ENDED, round=last))


def _close_submit(state: State, round: OpenRound) -> None:
    for turn in windows.awaited(state.ledger, round):
        penalty = turn.bond.share(state.parameters.unopened_burn_percent, 100)
        state.ledger.put(burn_bond(state, round, turn, pb.CAUSE_UNOPENED_SEAL, penalty))
    if windows.opened(state.ledger, round, pb.PHASE_SUBMIT):
        windows.begin_window(state, round, pb.PHASE_VALIDATE, pb.WINDOW_SEAL)
    else:
        close_round(state, round, pb.OUTCOME_EMPTY)


def _close_validate(state: State, round: OpenRound) -> None:
    _score_priors(state, round)
    aggregate = _aggregate(state, round)
    if aggregate is None or aggregate.is_empty:
        close_round(state, round, pb.OUTCOME_EMPTY)
        return
    state.ledger.put(StoredPrior(aggregate.id, aggregate.data))
    state.version.excuse_absent(state, round)
    validators = state.ledger.scan(Turn, round.schema, pb.PHASE_VALIDATE)
    seats = {turn.address: turn.stake for turn in validators}
    windows.begin_phase(state, replace(round, aggregate_id=aggregate.id), pb.PHASE_APPRAISE, seats)


def _close_appraise(state: State, round: OpenRound) -> None:
    quarters, gain = best_strength(windows.tally(state.ledger, round, pb.PHASE_APPRAISE))
    if gain < terms_of(state.ledger, round.schema).rules.min_gain:
        close_round(state, round, pb.OUTCOME_REJECTED)
        return
    banks.add(state.ledger, round, quarters)
    close_round(state, round, pb.OUTCOME_ACCEPTED)


def _has_quorum(state: State, round: OpenRound) -> bool:
    turns = state.ledger.scan(Turn, round.schema, round.phase)
    acted = sum(turn.stake for turn in turns if turn.status == pb.ACT_OPENED)
    return has_quorum(acted=acted, seated=sum(turn.stake for turn in turns))


def _score_priors(state: State, round: OpenRound) -> None:
    gains = windows.tally(state.ledger, round, pb.PHASE_VALIDATE)
    for turn, gain in zip(windows.opened(state.ledger, round, pb.PHASE_SUBMIT), gains, strict=True):
        turn = replace(turn, scored=True, gain=gain)
        if quality(gain) < state.parameters.harmful_quality:
            turn = burn_bond(state, round, turn, pb.CAUSE_HARMFUL_PRIOR, turn.bond)
        state.ledger.put(turn)


def _aggregate(state: State, round: OpenRound) -> Prior | None:
    rules = terms_of(state.ledger, round.schema).rules
    agents = state.ledger.scan(Turn, round.schema, pb.PHASE_SUBMIT)
    weighted = [turn for turn in agents if weight(turn, rules)]
    if not weighted:
        return None
    return aggregate_priors(
        [banks.prior_of(state.ledger, turn.content) for turn in weighted],
        [weight(turn, rules) for turn in weighted],
        stakes=[turn.stake for turn in weighted],
        seated=sum(turn.stake for turn in agents),
    )
