"""A schema's reward pool: who funds it, and how it goes back to them when the schema closes."""

from dataclasses import replace

from priorchain import v1 as pb
from priorchain.node.protocol.schemas import progress_of
from priorchain.node.protocol.state import State, note_payout
from priorchain_ledger import Address, Amount, Reason, Rejected, money
from priorchain_ledger.ledger import Ledger, Reader
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Definition, Funding, Life, Seat

MAX_FUNDERS = 256  # besides the creator. They are all refunded in one block.


def life_of(ledger: Reader, name: str) -> Life:
    return ledger.get(Life, name) or Life(name)


def require_open(ledger: Reader, name: str) -> None:
    if height := life_of(ledger, name).closed:
        raise Rejected(Reason.NOT_AUTHORISED, f"the admins closed {name} at height {height}")


def fund(state: State, owner: Address, name: str, amount: Amount) -> None:
    progress_of(state.ledger, name)
    if state.version.keeps_lives:
        require_open(state.ledger, name)
        _note_creator(state.ledger, name)
        _note_funding(state.ledger, name, owner, amount)
    money.spend(state.ledger, owner, amount, target=(name, Pool.REWARDS), verb="fund the pool with")


def close(state: State, name: str) -> None:
    """Funders share what is left by what each put in. The last one gets any rounding remainder."""
    ledger, pool = state.ledger, (name, Pool.REWARDS)
    _note_creator(ledger, name)
    fundings = [funding for funding in ledger.scan(Funding, name) if funding.amount]
    unpaid: int = sum(funding.amount for funding in fundings)
    for funding in fundings:
        share = money.held(ledger, *pool).share(funding.amount, unpaid)
        money.move(ledger, share, source=pool, target=(funding.address, Pool.FREE))
        note_payout(state, funding.address, pb.CAUSE_REFUND, share, schema=name)
        unpaid -= funding.amount
    for seat in ledger.scan(Seat, name):
        ledger.delete(Seat, *seat.key())
    ledger.put(replace(life_of(ledger, name), closed=state.height))


def _note_creator(ledger: Ledger, name: str) -> None:
    """Earlier protocols noted no funders, so what the pool holds counts as the creator's."""
    life = life_of(ledger, name)
    if not life.funders:
        (definition,) = ledger.scan(Definition, name)
        ledger.put(Funding(name, definition.creator, money.held(ledger, name, Pool.REWARDS)))
        ledger.put(replace(life, funders=1))


def _note_funding(ledger: Ledger, name: str, owner: Address, amount: Amount) -> None:
    before, life = ledger.get(Funding, name, owner), life_of(ledger, name)
    if before is None:
        if life.funders > MAX_FUNDERS:
            cause = f"{name} already has {MAX_FUNDERS} funders: send the tokens to one of them"
            raise Rejected(Reason.LIMIT_REACHED, cause)
        ledger.put(replace(life, funders=life.funders + 1))
    # Rewards can be put back again and again, so the sum is not bounded by the supply.
    total = min(amount + (before.amount if before else 0), 2**63 - 1)
    ledger.put(Funding(name, owner, Amount(total)))
