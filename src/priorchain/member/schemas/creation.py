"""Recording a schema on a chain, for good."""

import logging
from dataclasses import dataclass, field, replace
from typing import Any

from priorchain import v1 as pb
from priorchain.chain.keys import Key
from priorchain.client import Client
from priorchain.member import kinds
from priorchain.member.corpus.sources import Records
from priorchain.member.kinds.info import Job
from priorchain.member.options import flag
from priorchain.member.progress import Progress, logged
from priorchain.member.schemas.carrying import carry_over
from priorchain.member.schemas.design import Design, SampleOptions, design_schema
from priorchain.member.schemas.people import choose_people
from priorchain.member.schemas.terms import Terms
from priorchain.priors import Schema
from priorchain.priors.stated_privacy import StatedPrivacy
from priorchain_ledger import Amount, Reason, Rejected
from priorchain_ledger.values import check_name

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Created:
    schema: Schema
    design: Design
    receipt: pb.Receipt = field(repr=False)


def create_schema(
    client: Client,
    key: Key,
    name: str,
    sample: Records | Design = None,
    *,
    from_schema: str | None = None,
    progress: Progress = logged,
    **options: Any,
) -> Created:
    """Design a schema from a PUBLIC sample, or take what `design_schema` gave, and record it.

    The options are those of `priorchain schema create`, with underscores, such as `model=`,
    `kind=`, `allow=[...]` and `fund=`. `from_schema` is its `--from`.
    """
    terms, design_options = Terms.split(options)
    kinds.check_known(Job.DESIGN, design_options.keys() - SampleOptions.model_fields.keys())
    source = None if from_schema is None else client.schema(from_schema)
    charter = None if source is None else client.charter(source.name)
    people = choose_people(client, key.address, terms, charter)
    _check_can_create(client, key, name, terms.fund)
    if isinstance(sample, Design):
        if source or design_options:
            unwanted = flag(next(iter(design_options), "from"))
            raise Rejected(Reason.BAD_ARGUMENT, f"the design is already made: leave out {unwanted}")
        design = sample
    elif source:
        design = carry_over(client, source, sample, progress, design_options)
        _refuse_harm(design, terms)
    else:
        design = design_schema(sample, progress=progress, **design_options)
    if source and charter:
        is_as_private = StatedPrivacy.read(design.basis) == client.stated_privacy(source)
        terms = terms.inheriting(source, charter, with_signal=is_as_private)
    schema = people.applied_to(terms.applied_to(design.schema, name))
    if schema.rules.pays_for_work and client.status().protocol_version < 3:
        log.warning("warning: this chain is not yet on protocol 3, so %s will pay copies too", name)
        schema = replace(schema, rules=replace(schema.rules, pays_for_work=False))
    receipt = client.create_schema(key, schema, design.basis)
    for expulsion in people.expulsions:
        client.propose(key, name, pb.Change(expel=expulsion))
    if terms.fund:
        client.fund(key, name, terms.fund)
    return Created(schema, design, receipt)


def _refuse_harm(design: Design, terms: Terms) -> None:
    if design.carried and design.carried.high < 0 and not terms.force:
        cause = f"that bank makes this model worse on the sample ({design.carried})"
        raise Rejected(Reason.BAD_ARGUMENT, f"{cause}: leave out --from, or add --force")


def _check_can_create(client: Client, key: Key, name: str, pool: Amount | None) -> None:
    """The node would refuse these too, but only after the model has read the whole sample."""
    if client.status().protocol_version < 2:
        cause = "a new schema needs protocol 2, and this chain runs 1"
        raise Rejected(Reason.BAD_ARGUMENT, f"{cause}: see `priorchain upgrade status`")
    account = client.account(key.address)
    if not account.name:
        cause = "this key has no name yet: first run `priorchain register`, or `client.register`"
        raise Rejected(Reason.NOT_REGISTERED, cause)
    if pool and pool >= account.balance:
        cause = f"cannot fund the pool with {pool}: the balance is {Amount(account.balance)}"
        raise Rejected(Reason.BALANCE_TOO_LOW, cause)
    try:
        client.schema_status(check_name(name))
    except Rejected as error:
        if error.reason != Reason.NOT_FOUND:
            raise
    else:
        raise Rejected(Reason.ALREADY_EXISTS, f"schema {name} already exists")
