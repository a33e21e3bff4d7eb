"""Before a member publishes anything: which privacy it has, and whether its count can be true."""

import logging
from collections.abc import Iterator

from priorchain import v1 as pb
from priorchain.member import kinds
from priorchain.member.privacy import budgets, choice, publications
from priorchain.member.rounds.options import MemberOptions
from priorchain.member.rounds.seating import Seating
from priorchain.priors import Schema
from priorchain_ledger import Reason, Rejected

log = logging.getLogger(__name__)


def with_privacy(seating: Seating, schema: Schema, given: MemberOptions) -> MemberOptions:
    """The options with the privacy that this run has. It refuses if there is none to assume."""
    if given.accept_uncounted:
        budgets.restore_counts(seating.home)
    stated, info = seating.client.stated_privacy(schema), kinds.info_of(schema)
    options = choice.choose(given, schema.name, stated, info.why_not_private, seating.privacy_file)
    if options.epsilon is None:
        log.warning("warning: with no privacy, what is published can show which records it read")
        return options
    info.check_can_be_private()
    if not info.releases_once:
        options = choice.within_earlier_limits(options, given, seating.home)
    _require_counted(seating, options)
    whom = f"each value of {options.privacy_unit!r}" if options.privacy_unit else "each record"
    log.info("Protecting %s at ε = %g, over all rounds.", whom, options.epsilon)
    if schema.rules.min_signal and pb.ROLE_AGENT in seating.roles:
        log.warning("warning: %s pays only for a signal, which noise often hides", schema.name)
    return options


def require_no_privacy(seating: Seating, given: MemberOptions) -> None:
    """For a prior that was made elsewhere. It is asked each time, unless it is the kept choice."""
    if given.epsilon is not None:
        cause = "no noise can be added to a prior that is already made: use `agent run --epsilon`"
        raise Rejected(Reason.BAD_ARGUMENT, cause)
    if not (given.no_privacy or choice.is_without_privacy(seating.privacy_file)):
        cause = "a prior of your own has no privacy, and can show which records it was made from"
        raise Rejected(Reason.BAD_ARGUMENT, f"nothing was sent: {cause}. Add --no-privacy")


def _require_counted(seating: Seating, options: MemberOptions) -> None:
    client, home, account = seating.client, seating.home, seating.account
    prefix = f"{options.budget or 'default'}/"
    used = [one for one in budgets.spendings(home) if one.name.startswith(prefix) and one.releases]
    ours = (client.chain_id, seating.schema, account)
    is_listed = any((p.chain, p.schema, p.account) == ours for p in publications.listed(home))
    # A budget of release 0.2 counted its releases, and kept no list of where they went.
    predates_the_list = not is_listed and any(one.unlisted for one in used)
    # A new budget may be for records that another home has published in any schema.
    schemas = {seating.schema} if used else {seating.schema, *_schemas_of(seating)}
    is_accepted = options.accept_uncounted or predates_the_list
    publications.require_counted(
        client, home, account, sorted(schemas), seating.roles, is_accepted=is_accepted
    )


def _schemas_of(seating: Seating) -> Iterator[str]:
    yield from (seat.schema for seat in seating.client.seats(address=seating.account))
    yield from (one.schema for one in seating.client.payouts(seating.account) if one.schema)
