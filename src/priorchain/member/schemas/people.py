"""Who may join a new schema, and who can expel them. It is closed unless its creator opens it."""

from dataclasses import dataclass, replace

from priorchain import v1 as pb
from priorchain.client import Client
from priorchain.client.names import address_of
from priorchain.member.schemas.terms import MAX_ADMINS, Terms, choose_admins
from priorchain.priors import Schema
from priorchain_ledger import Address, Reason, Rejected


@dataclass(frozen=True)
class People:
    agents: tuple[Address, ...]  # an empty list admits anyone
    validators: tuple[Address, ...]
    admins: pb.Admins
    expulsions: tuple[pb.Membership, ...]  # which only a proposal can record

    def applied_to(self, schema: Schema) -> Schema:
        return replace(
            schema,
            allowed_agents=self.agents,
            allowed_validators=self.validators,
            admins=tuple(map(Address, self.admins.admins)),
            approvals=self.admins.approvals,
        )


def choose_people(
    client: Client, creator: Address, terms: Terms, source: pb.Charter | None
) -> People:
    """With the `source` of a carried bank, its members and admins stand unless others are named."""
    _check(terms)
    allowed = [address_of(client, who) for who in terms.allow]
    only_validators = [address_of(client, who) for who in terms.allow_validator]
    expulsions: list[pb.Membership] = []
    if source and not (terms.open or allowed or only_validators):
        agents, validators = (
            _inherited(creator, one) for one in (source.agents, source.validators)
        )
        expulsions = _expulsions(source)
    else:
        agents = () if terms.open else _once([creator, *allowed])
        is_open = terms.open and not only_validators
        validators = () if is_open else _once([creator, *allowed, *only_validators])
    admins = _admins(client, terms, source, usual=_once([creator, *agents]))
    if expulsions and not (creator in admins.admins and admins.approvals == 1):
        cause = f"{source and source.schema} has expelled members, whom an open schema would admit"
        advice = "name the members with --allow, be its only --admin, or admit anyone with --open"
        raise Rejected(Reason.BAD_ARGUMENT, f"{cause}: {advice}")
    return People(agents, validators, admins, tuple(expulsions))


def _check(terms: Terms) -> None:
    if terms.open and terms.allow:
        raise Rejected(Reason.BAD_ARGUMENT, "give --open or --allow, not both")
    if terms.no_admins and (terms.admin or terms.approvals):
        raise Rejected(Reason.BAD_ARGUMENT, "--no-admins takes no --admin or --approvals")


def _admins(
    client: Client, terms: Terms, source: pb.Charter | None, usual: tuple[Address, ...]
) -> pb.Admins:
    if terms.admin or terms.no_admins:
        return choose_admins([address_of(client, who) for who in terms.admin], terms.approvals)
    if source and source.admins:
        return choose_admins(source.admins, terms.approvals or source.approvals)
    if len(usual) > MAX_ADMINS:
        cause = f"{len(usual)} members cannot all be admins: name up to {MAX_ADMINS} with --admin"
        raise Rejected(Reason.BAD_ARGUMENT, cause)
    return choose_admins(usual, terms.approvals)


def _inherited(creator: Address, access: pb.Access) -> tuple[Address, ...]:
    staying = [Address(one) for one in access.allowed if one not in access.expelled]
    return () if access.open else _once([creator, *staying])


def _expulsions(source: pb.Charter) -> list[pb.Membership]:
    """From a list they are simply left off."""
    roles = {pb.ROLE_AGENT: source.agents, pb.ROLE_VALIDATOR: source.validators}
    return [
        pb.Membership(address=address, role=role)
        for role, access in roles.items()
        if access.open
        for address in access.expelled
    ]


def _once(addresses: list[Address]) -> tuple[Address, ...]:
    return tuple(dict.fromkeys(addresses))
