"""What the commands that play rounds share: who signs for which seats, and running their loop."""

import math
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

import typer

from priorchain import v1 as pb
from priorchain.chain.keys import Key
from priorchain.cli.command import Env
from priorchain.client import Client
from priorchain_ledger import Address, Amount, Reason, Rejected

if TYPE_CHECKING:
    from priorchain.roles import Journal
    from priorchain.roles.loop import Loop

Rounds = Annotated[
    int | None, typer.Option(min=1, help="Stop once this many more rounds have closed.")
]
Account = Annotated[
    str | None,
    typer.Option(metavar="WHO", help="The seat's owner, if --key is an operating key of theirs."),
]


@dataclass(frozen=True)
class Seating:
    client: Client
    home: Path
    schema: str
    key: Key
    account: Address
    roles: Sequence[pb.Role.ValueType] = ()

    @classmethod
    def unlock(
        cls, env: Env, schema: str, key: str, account: str | None, *roles: pb.Role.ValueType
    ) -> Self:
        """Refuse now what the node would refuse only once the model has read the text."""
        from priorchain.roles.seats import require_seat

        signer = env.keys.unlock(key)
        owner = env.address(account) if account else signer.address
        if signer.address not in (owner, *env.client.account(owner).operators):
            advice = f"its owner must run `priorchain authorise KEY {signer.address}`"
            cause = f"{key} is no operating key of {account}: {advice}"
            raise Rejected(Reason.NOT_AUTHORISED, cause)
        for role in roles:
            require_seat(env.client, owner, schema, role)
        return cls(env.client, env.home, schema, signer, owner, roles)

    def journal(self, role: pb.Role.ValueType) -> "Journal":
        from priorchain.roles import Journal

        return Journal.under(self.home, self.client.chain_id, self.schema, self.account, role)

    def place(self, role: pb.Role.ValueType) -> "tuple[Client, Key, str, Journal]":
        """The first arguments of every participant."""
        return self.client, self.key, self.schema, self.journal(role)

    @contextmanager
    def opening_earlier_seals(self) -> Iterator[None]:
        """Loading may be slow or be refused, and neither must cost the bond of an earlier run."""
        from priorchain.roles.opener import Opener

        openers = [Opener(*self.place(role), role, account=self.account) for role in self.roles]
        for opener in openers:
            opener.open_if_due()
        try:
            yield
        except Rejected:
            for opener in openers:
                with stopping_on_signals(opener):
                    opener.wait_and_open()
            raise

    def play(
        self,
        loop: "Loop",
        rounds: int | None,
        is_done: Callable[[pb.SchemaStatus], bool] = lambda status: False,
    ) -> dict[str, Any]:
        """Run the loop, and sum up what came of it."""
        client, name = self.client, self.schema
        first, height = client.schema_status(name).closed_rounds, client.status().height
        with stopping_on_signals(loop):
            loop.run(lambda s: s.closed_rounds - first >= (rounds or math.inf) or is_done(s))
        payouts = takewhile(lambda p: p.height > height, client.payouts(self.account))
        ours = [payout for payout in payouts if payout.schema == name]
        status = client.schema_status(name)
        causes = {"agent": pb.CAUSE_AGENT_REWARD, "validator": pb.CAUSE_VALIDATOR_REWARD}
        by_role = {
            role: str(Amount(sum(payout.reward for payout in ours if payout.cause == cause)))
            for role, cause in causes.items()
        }
        return {
            "rounds": status.closed_rounds - first,
            "earned": str(Amount(sum(payout.reward for payout in ours))),
            "earned_as": by_role,
            "burned": str(Amount(sum(payout.burned for payout in ours))),
            "bank_id": status.bank_id.hex(),
        }


@contextmanager
def stopping_on_signals(loop: "Loop") -> Iterator[None]:
    with ExitStack() as restore:
        # Not by an exception: one that lands inside gRPC can leave its channel unable to close.
        for stop in (signal.SIGINT, signal.SIGTERM):
            before = signal.signal(stop, lambda *_: loop.stop())
            restore.callback(signal.signal, stop, before)
        yield
