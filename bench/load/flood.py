"""Rounds with 10 s windows, while 128 senders on the same address flood the same node."""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from bench.load.filled import SCHEMA, print_table, schema_of_shape, similar_priors
from priorchain import Amount, Client
from priorchain import v1 as pb
from priorchain.chain import transactions
from priorchain.chain.file_model import EngineName
from priorchain.chain.keys import Key
from priorchain.client import Busy
from priorchain.node.api.limits import Limits
from priorchain.node.devnet import Devnet, creation
from priorchain.priors import Bank, Prior
from priorchain.roles import Agent, Journal, Validator

SHAPE, SEATS, WINDOW_MS = (257, 1_024), 3, 10_000
FLOODERS, EACH_HAS, FLOOD_SECONDS = 128, 2_000, 30
# The engine, its nodes, and whether the rate limit applies.
CASES: list[tuple[EngineName, int, bool]] = [
    ("embedded", 2, False),
    ("embedded", 2, True),
    ("cometbft", 1, False),
    ("cometbft", 4, False),
]


class TimedClient(Client):
    slowest_turn = 0.0

    def send(self, key: Key, action: pb.Action, **options: Any) -> pb.Receipt:
        start, receipt = time.monotonic(), super().send(key, action, **options)
        if transactions.is_turn(action):
            self.slowest_turn = max(self.slowest_turn, time.monotonic() - start)
        return receipt


class Approver:
    def score(self, bank: Bank, priors: list[Prior]) -> list[int]:
        return [9_000] * len(priors)

    def appraise(self, bank: Bank, aggregate: Prior) -> list[int]:
        return [9_000] * 7


def flood(endpoint: str, seeds: list[bytes], ready: Any) -> list[tuple[int, int]]:
    """Each key sends full batches as fast as it is answered. Counts the queued and the refused."""

    def signed(key: Key) -> list[bytes]:
        action = pb.Action(transfer=pb.Transfer(recipient=key.address, amount=1))
        bodies = (transactions.build_body(key, action, b"%d" % n) for n in range(EACH_HAS))
        return [
            transactions.sign(key, client.chain_id, *numbered) for numbered in enumerate(bodies)
        ]

    def send(raws: list[bytes]) -> tuple[int, int]:
        queued = refused = 0
        while time.monotonic() < end and (batch := raws[queued : queued + transactions.MAX_BATCH]):
            try:
                taken = sum(not sent.reason for sent in client.send_batch(batch))
            except Busy:
                taken = 0
            queued, refused = queued + taken, refused + len(batch) - taken
        return queued, refused

    with Client(endpoint, patience=0) as client, ThreadPoolExecutor(len(seeds)) as threads:
        supplies = [signed(Key.from_seed(seed)) for seed in seeds]
        ready.wait()
        end = time.monotonic() + FLOOD_SECONDS
        return list(threads.map(send, supplies))


def seat_everyone(
    client: Client,
    faucet: Key,
    home: Path,
    name: str = SCHEMA,
    shape: tuple[int, int] = SHAPE,
    density: float = 0.05,
) -> list[Agent | Validator]:
    loops: list[Agent | Validator] = []
    for index, prior in enumerate(similar_priors(SEATS, shape, density)):
        key = Key.generate()
        client.transfer(faucet, key.address, Amount.tokens(1_000))
        client.register(key, f"{name}-seat{index}")
        client.stake(key, Amount.tokens(100))
        if not loops:
            schema = replace(schema_of_shape(*shape, window_ms=WINDOW_MS), name=name)
            client.create_schema(key, schema, b"")
        for role in (pb.ROLE_AGENT, pb.ROLE_VALIDATOR):
            client.join(key, name, role)
        loops.append(Agent(client, key, name, Journal(home / f"a{index}"), lambda _, p=prior: p))
        loops.append(Validator(client, key, name, Journal(home / f"v{index}"), Approver()))
    return loops


def row(engine: EngineName, nodes: int, is_limited: bool) -> list[object]:
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        devnet, spawn = Devnet(home), multiprocessing.get_context("spawn")
        creation.create(devnet.folder, nodes, engine)
        target = devnet.nodes[-1]
        if is_limited:
            config = target.config().model_copy(update={"limits": Limits(exempt=())})
            config.save(target.config_file, overwrite=True)
        devnet.up()
        stack.callback(devnet.down)
        client = stack.enter_context(TimedClient(target.config().listen))
        loops, faucet = seat_everyone(client, devnet.faucet(), home), devnet.faucet()
        keys = [Key.generate() for _ in range(FLOODERS)]
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(lambda k: client.transfer(faucet, k.address, Amount.tokens(9)), keys))

        ready = stack.enter_context(spawn.Manager()).Barrier(2)
        process = stack.enter_context(ProcessPoolExecutor(1, spawn))
        flooding = process.submit(flood, client.endpoint, [key.seed() for key in keys], ready)
        ready.wait()

        def is_over(status: pb.SchemaStatus) -> bool:
            return flooding.done() and not status.open_round

        with ThreadPoolExecutor(len(loops)) as threads:
            playing, memory = [threads.submit(loop.run, is_over) for loop in loops], []
            for _ in range(3):
                time.sleep(FLOOD_SECONDS / 3)
                memory.append(psutil.Process(target.pid()).memory_info().rss / 1e6)
            for one in playing:
                one.result()
        rounds = list(client.rounds(SCHEMA))
        acts = [t.act for r in rounds for t in (*r.submissions, *r.validations, *r.appraisals)]
        queued, refused = map(sum, zip(*flooding.result(), strict=True))
    return [
        f"{engine}, {nodes}{', with the rate limit' if is_limited else ''}",
        f"{queued / FLOOD_SECONDS:,.0f} and {refused / FLOOD_SECONDS:,.0f}",
        f"{sum(act != pb.ACT_OPENED for act in acts)} of {len(acts)}",
        f"{client.slowest_turn:.1f}",
        ", ".join(f"{size:.0f}" for size in memory),
    ]


def main() -> None:
    headings = [
        "Nodes",
        "Queued and refused, per s",
        "Turns missed",
        "Slowest turn, s",
        "MB at 10, 20, 30 s",
    ]
    print_table(headings, [row(*case) for case in CASES])
