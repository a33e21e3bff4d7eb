"""A ledger of 10,000 accounts and 100 rounds, against one with ten times as many of each."""

import statistics
from collections.abc import Callable
from contextlib import ExitStack
from urllib import request

import psutil

from bench.load.filled import (
    RANDOM,
    SCHEMA,
    FilledLedger,
    batches,
    new_ledger,
    print_table,
    seconds,
)
from priorchain import Client
from priorchain.client import Trust

SIZES = [(10_000, 100), (100_000, 1_000)]
SHAPE, AGENTS, VALIDATORS = (257, 1_024), 4, 2


def compare(
    name: str, repeats: int, small: Callable[[], float], large: Callable[[], float]
) -> list[str]:
    turns = [(small(), large()) for _ in range(repeats)]
    a, b = map(statistics.median, zip(*turns, strict=True))
    return [f"{name}, ms", f"{1_000 * a:.1f}", f"{1_000 * b:.1f}", f"{b / a:.2f}"]


def block_work(filled: FilledLedger) -> dict[str, Callable[[], float]]:
    def block(transfers: int) -> float:
        filled.commit(filled.transfers(transfers))
        return filled.block_seconds[-1]

    return {
        "A block of 2,000 transfers": lambda: block(2_000),
        "A block of 100 transfers": lambda: block(100),
        "The blocks of a round": lambda: sum(map(sum, filled.play().values())),
    }


def query_work(
    filled: FilledLedger, client: Client, verified: Client
) -> dict[str, Callable[[], float]]:
    rounds, opener = client.closed_rounds(SCHEMA), request.build_opener(request.ProxyHandler({}))
    site = f"http://{filled.node.config().explorer}"

    def any_round() -> int:
        return int(RANDOM.integers(1, rounds))

    queries: dict[str, Callable[[], object]] = {
        "An account": lambda: client.account(
            filled.keys[RANDOM.integers(len(filled.keys))].address
        ),
        "A page of accounts": lambda: next(client.accounts()),
        "A page of payouts": lambda: next(client.payouts(filled.agents[0].address)),
        "Any round's aggregate": lambda: client.aggregate(SCHEMA, any_round()),
        "Any round's record, with its proof": lambda: verified.round(SCHEMA, any_round()),
        "The current bank": lambda: client.bank(SCHEMA),
        "Any round's bank": lambda: client.bank(SCHEMA, any_round()),
        "The explorer's page of the schema": lambda: opener.open(f"{site}/schemas/{SCHEMA}").read(),
    }
    return {name: lambda query=query: seconds(query) for name, query in queries.items()}


def main() -> None:
    with ExitStack() as stack:
        ledgers = [stack.enter_context(new_ledger()) for _ in SIZES]
        for filled, (accounts, rounds) in zip(ledgers, SIZES, strict=True):
            filled.fund(accounts)
            filled.seat(AGENTS, VALIDATORS, SHAPE)
            for _ in range(rounds):
                filled.play()
        small, large = map(block_work, ledgers)
        rows = [compare(name, 15, small[name], large[name]) for name in small]

        work = []
        for filled in ledgers:
            client = stack.enter_context(filled.served())
            trust = Trust.genesis(filled.node.genesis_file, expires=False)
            work.append(
                query_work(filled, client, stack.enter_context(filled.node.client(trust=trust)))
            )
            for batch in batches(filled.transfers(5_000)):
                sent = client.send_batch(batch)
            client.await_receipt(sent[-1].transaction_id)
        small, large = work
        rows += [compare(name, 101, small[name], large[name]) for name in small]
        a, b = (psutil.Process(filled.node.pid()).memory_info().rss / 1e6 for filled in ledgers)
        rows.append(
            ["The node's memory after all that, MB", f"{a:.0f}", f"{b:.0f}", f"{b / a:.2f}"]
        )
    print_table(["", "Small", "Large", "Ratio"], rows)
