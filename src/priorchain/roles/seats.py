"""Who holds a schema's seats, and who may."""

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.client import Client
from priorchain_ledger import Reason, Rejected

ROLES = (pb.ROLE_AGENT, pb.ROLE_VALIDATOR)


def title(role: int) -> str:
    return wire.label(pb.Role.DESCRIPTOR, role)


def access(client: Client, name: str) -> dict[pb.Role.ValueType, pb.Access]:
    """Who may take a seat in each role now."""
    charter = client.charter(name)
    return {pb.ROLE_AGENT: charter.agents, pb.ROLE_VALIDATOR: charter.validators}


def allowed_roles(client: Client, name: str, address: str) -> list[pb.Role.ValueType]:
    return [
        role
        for role, who in access(client, name).items()
        if address not in who.expelled and (who.open or address in who.allowed)
    ]


def held_roles(client: Client, name: str, address: str) -> list[pb.Role.ValueType]:
    return [seat.role for seat in client.seats(schema=name, address=address)]


def require_seat(client: Client, address: str, schema: str, role: pb.Role.ValueType) -> None:
    if role in held_roles(client, schema, address):
        return
    advice = f"take one with `priorchain schema join {schema} --key KEY --as {title(role)}`"
    if role not in allowed_roles(client, schema, address):
        advice = "it is not on the allow-list, or was expelled"
    if client.schema_status(schema).is_closed:
        advice = "its admins have closed it"
    raise Rejected(Reason.NOT_SEATED, f"{address} has no {title(role)} seat in {schema}: {advice}")
