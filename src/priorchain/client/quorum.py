"""Warning of a schema whose rounds depend on one member."""

from priorchain import v1 as pb
from priorchain.client.queries import Queries
from priorchain.priors.voting import has_quorum
from priorchain_ledger import Amount


def absence_warnings(client: Queries, schema: str) -> list[str]:
    """One for each seat without which no round could be accepted, by the stakes as they are now."""
    staked = [seat for seat in client.seats(schema=schema) if seat.stake]
    least = client.schema(schema).rules.min_stake if staked else 0
    seats = [seat for seat in staked if seat.stake >= least]
    warnings = []
    for seat in seats:
        seated = sum(other.stake for other in seats if other.role == seat.role)
        rest = seated - seat.stake
        if seat.role == pb.ROLE_VALIDATOR and not has_quorum(acted=rest, seated=seated):
            outcome, role, need = "void", "validators", "a quorum is two thirds"
        elif seat.role == pb.ROLE_AGENT and 3 * rest <= seated:
            outcome, role, need = "empty", "agents", "a sign needs more than a third"
        else:
            continue
        who = client.account(seat.address).name
        warnings.append(
            f"rounds of {schema} are {outcome} while {who} is absent: the other {role} hold "
            f"{Amount(rest)} of {Amount(seated)} staked, and {need}"
        )
    return warnings
