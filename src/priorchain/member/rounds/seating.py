"""Who signs for which seats of a schema, and where that account's journals are."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from priorchain import v1 as pb
from priorchain.chain.keys import Key
from priorchain.client import Client
from priorchain.client.names import address_of
from priorchain.disk.files import write_durably
from priorchain.disk.home import home_folder
from priorchain.disk.pid_lock import PidLock
from priorchain.member.rounds.options import MemberOptions
from priorchain.member.rounds.signals import Abandoned, stopping_on_signals
from priorchain.priors import Schema
from priorchain.roles import Journal
from priorchain.roles.opener import Opener
from priorchain.roles.seats import require_seat
from priorchain_ledger import Address, Fault, Reason, Rejected

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Seating:
    client: Client
    home: Path
    schema: str
    key: Key
    account: Address
    roles: Sequence[pb.Role.ValueType]

    @classmethod
    def of(
        cls,
        client: Client,
        key: Key,
        schema: str,
        options: MemberOptions,
        roles: Sequence[pb.Role.ValueType],
    ) -> Self:
        owner = address_of(client, options.account) if options.account else key.address
        if key.address not in (owner, *client.account(owner).operators):
            advice = f"its owner must run `priorchain authorise KEY {key.address}`"
            cause = f"this key is no operating key of {options.account}: {advice}"
            raise Rejected(Reason.NOT_AUTHORISED, cause)
        return cls(client, home_folder(options.home), schema, key, owner, roles)

    def require_seats(self) -> None:
        """Refuse now what the node would refuse only once the model has read the text."""
        for role in self.roles:
            require_seat(self.client, self.account, self.schema, role)

    def journal(self, role: pb.Role.ValueType) -> Journal:
        return Journal.under(self.home, self.client.chain_id, self.schema, self.account, role)

    @property
    def privacy_file(self) -> Path:
        return self.journal(pb.ROLE_UNSPECIFIED).privacy_file

    def place(self, role: pb.Role.ValueType) -> tuple[Client, Key, str, Journal]:
        """The first arguments of every participant."""
        return self.client, self.key, self.schema, self.journal(role)

    def inherit_holdout(self, schema: Schema) -> None:
        """A bank that was carried over has learned from all but the holdout of its first schema."""
        if schema.origin is None:
            return
        earlier = replace(self, schema=schema.origin.schema)
        old, new = (one.journal(pb.ROLE_VALIDATOR).holdout_file for one in (earlier, self))
        if old.exists() and not new.exists():
            write_durably(
                new, old.read_bytes()
            )  # without what it has seen, so it takes nothing old

    @contextmanager
    def running_alone(self) -> Iterator[None]:
        """A second process would stake again, and each would delete the other's openings."""
        file = self.journal(pb.ROLE_UNSPECIFIED).lock_file
        file.parent.mkdir(parents=True, exist_ok=True)
        lock = PidLock(file)
        with ExitStack() as stack:
            try:
                print(os.getpid(), file=stack.enter_context(lock.held()))
            except Fault:
                cause = f"this member of {self.schema} already runs, as process {lock.pid()}"
                raise Rejected(Reason.ALREADY_EXISTS, cause) from None
            yield

    @contextmanager
    def settling(self) -> Iterator[None]:
        """However the block ends, it leaves no seal unopened, unless the user will not wait.

        It first opens any that is due from an earlier run, since loading may be slow.
        """
        openers = [Opener(*self.place(role), role, account=self.account) for role in self.roles]
        for opener in openers:
            opener.open_if_due()
        try:
            yield
        except Abandoned:
            raise
        except BaseException:
            _open_all(openers)
            raise
        _open_all(openers)


def _open_all(openers: Sequence[Opener]) -> None:
    for opener in openers:
        with stopping_on_signals(opener) as signals:
            opener.wait_and_open()
        if signals:
            log.warning("warning: a seal is unopened: start again before its window closes")
            raise Abandoned
