"""Holding back a schema's first round while its members are still joining.

A round counts only the seats that are taken when it opens. So the first member to start would
otherwise train the bank on its own text, judge that on its own holdout, and take all the pay.
"""

import time
from collections.abc import Callable

from priorchain import v1 as pb
from priorchain.client import Client
from priorchain.client.names import AddressBook
from priorchain.roles.seats import access

# Seconds without a newcomer, before it starts without those who are listed or might yet come.
LISTED_PATIENCE, OPEN_PATIENCE, OPEN_GROUP_PATIENCE = 300, 120, 15
_GROUP = 3


class Gathering:
    def __init__(
        self,
        client: Client,
        schema: str,
        members: int | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """With `members`, it waits for that many agents, however long they take."""
        self._client, self._schema, self._members = client, schema, members
        self._clock, self._names = clock, AddressBook(client).listed
        self._seen, self._joined_at = set[tuple[int, str]](), clock()

    def obstacle(self, status: pb.SchemaStatus) -> str:
        """What the first round still waits for, or nothing."""
        if status.open_round or status.closed_rounds:
            return ""
        seated = {(seat.role, seat.address) for seat in self._client.seats(schema=self._schema)}
        if not seated <= self._seen:
            self._seen, self._joined_at = self._seen | seated, self._clock()
        # A member takes its agent's seat last, so these have both if they are going to.
        agents = [address for role, address in seated if role == pb.ROLE_AGENT]
        if self._members is not None:
            cause = f"waiting for {self._members} members; so far {self._names(agents)}"
            return cause if len(agents) < self._members else ""
        roles = access(self._client, self._schema)
        listed = {(role, address) for role, who in roles.items() for address in who.allowed}
        cause = self._missing(listed, listed - seated, status.creator)
        if not cause and roles[pb.ROLE_AGENT].open:
            cause = self._strangers(agents)
        return cause and f"{cause} (`--wait-for {len(agents)}` would start now)"

    def _missing(
        self,
        listed: set[tuple[pb.Role.ValueType, str]],
        missing: set[tuple[pb.Role.ValueType, str]],
        creator: str,
    ) -> str:
        if not missing:
            return ""
        cause = f"waiting for {self._names(address for _, address in missing)} to join"
        # A schema's creator is on its list by default, and may never mean to take part.
        expected = {seat for seat in missing if seat[1] != creator}
        if 3 * len(expected) > len(listed - (missing - expected)):
            return cause
        return self._unless_quiet(LISTED_PATIENCE, cause)

    def _strangers(self, agents: list[str]) -> str:
        patience = OPEN_GROUP_PATIENCE if len(agents) >= _GROUP else OPEN_PATIENCE
        return self._unless_quiet(patience, f"waiting for others to join {self._names(agents)}")

    def _unless_quiet(self, seconds: int, cause: str) -> str:
        is_quiet = self._clock() - self._joined_at >= seconds
        return "" if is_quiet else f"{cause}, for up to {seconds} s"
