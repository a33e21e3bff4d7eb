"""The demo's participants: enrolling them, and running each one's loop on its own thread."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from priorchain import v1 as pb
from priorchain.chain.keys import Key
from priorchain.client import Client
from priorchain.roles import Agent, BondBurned
from priorchain.roles.participant import Participant
from priorchain_ledger import Amount

GRANT, STAKE = Amount.tokens(2_000), Amount.tokens(1_000)


@dataclass(frozen=True)
class Member:
    name: str
    behaviour: str
    loop: Participant


def enrol(client: Client, faucet: Key, key: Key, name: str, rounds: int) -> None:
    # Enough for an attacker to lose its bond in every round.
    client.transfer(faucet, key.address, GRANT + Amount.tokens(100 * rounds))
    client.register(key, name)


def seat_all(members: Sequence[Member], faucet: Key, rounds: int) -> None:
    def seat(roles: list[Member]) -> None:
        client, key, schema = roles[0].loop.client, roles[0].loop.key, roles[0].loop.schema
        enrol(client, faucet, key, f"{schema}-{roles[0].name}", rounds)
        client.stake(key, STAKE)
        for member in roles:
            client.join(key, schema, member.loop.role)

    with ThreadPoolExecutor(len(members)) as threads:
        list(threads.map(seat, by_account(members)))


def by_account(members: Sequence[Member]) -> list[list[Member]]:
    """One key may play both roles."""
    accounts = dict.fromkeys(member.loop.account for member in members)
    return [[member for member in members if member.loop.account == one] for one in accounts]


def play(
    members: Sequence[Member], observer: Client, schema: str, rounds: int
) -> Iterator[pb.Round]:
    """Yield each round as it closes, until there have been enough or the agents all rest."""
    stop = threading.Event()

    def take_part(member: Member) -> None:
        def is_over(status: pb.SchemaStatus) -> bool:
            return stop.is_set() or status.closed_rounds >= rounds

        while not is_over(member.loop.client.schema_status(schema)):
            with suppress(BondBurned):  # an attacker is not put off
                member.loop.run(until=is_over)

    agents = [member.loop for member in members if isinstance(member.loop, Agent)]
    with ThreadPoolExecutor(len(members)) as threads:
        loops = [threads.submit(take_part, member) for member in members]
        try:
            shown = 0
            while shown < rounds:
                status = observer.schema_status(schema)
                if status.closed_rounds > shown:
                    shown += 1
                    yield observer.round(schema, shown)
                    continue
                events = observer.watch_rounds(schema, after=status.last_event, duration=3.0)
                if next(events, None) is None and all(a.has_converged(status) for a in agents):
                    return
                for loop in loops:
                    if loop.done():
                        loop.result()  # a participant's failure is the demo's
        finally:
            stop.set()
