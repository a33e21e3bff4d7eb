"""Rounds with 10 s windows, while every other call that the limits permit is open at once."""

import asyncio
import multiprocessing
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from ipaddress import ip_network
from itertools import count
from pathlib import Path
from typing import Any
from urllib import request

import grpc
from google.protobuf.message import Message
from prometheus_client.parser import text_string_to_metric_families

from bench.load import largest
from bench.load.costs.meter import peak_megabytes
from bench.load.filled import SCHEMA, FilledLedger, new_ledger, print_table
from bench.load.flood import TimedClient, seat_everyone
from bench.load.relay import relay
from priorchain import v1 as pb
from priorchain.chain.file_model import split_endpoint
from priorchain.chain.wire import MAX_REQUEST_BYTES, MAX_RESPONSE_BYTES
from priorchain.node.api.gate import WEIGHTS
from priorchain.node.api.limits import Limits
from priorchain.node.server.web import MAX_CONNECTIONS
from priorchain.simulation.rounds import RoundDriver

SECONDS, OPENING_SECONDS, SHAPE = 30, 10, (648, 1_024)
LIMITS = Limits(exempt=(ip_network("127.0.0.1/32"),))
# The honest come from the last of the strangers' addresses, and the crowd has all the others.
*CROWD, HONEST = [
    f"127.0.1.{n}" for n in range(1, LIMITS.open_calls // LIMITS.open_calls_per_client + 1)
]
_PAUSE_SECONDS = 1.0  # after a refusal; quick refusals are the flood benchmark's subject
_SMALL_WINDOW = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1_024)]
_JUNK = pb.GetPriorRequest(id=bytes(MAX_REQUEST_BYTES - 8)).SerializeToString()

Call = tuple[str, Message | bytes]
# From a call's number, the height of a block of priors and the schema in play.
Calls = Callable[[int, int, str], Call]


def large_answers(number: int, height: int, schema: str) -> Call:
    round = number // 4 % largest.OLD_BANK_ROUNDS + 1
    return [
        ("QueryService/GetBank", pb.GetBankRequest(schema=largest.OLD_BANKS, round=round)),
        ("BlockService/GetBlock", pb.GetBlockRequest(height=height + number % 25)),
        ("QueryService/GetSchema", pb.GetSchemaRequest(schema=SCHEMA)),
        ("QueryService/GetAggregate", pb.GetAggregateRequest(schema=SCHEMA)),
    ][number % 4]


def certificates(number: int, height: int, schema: str) -> Call:
    return "QueryService/GetSybilBound", pb.GetSybilBoundRequest(
        schema=SCHEMA, stake=10**9 + number
    )


def large_requests(number: int, height: int, schema: str) -> Call:
    method = "TransactionService/SendTransaction" if number % 2 else "QueryService/GetPrior"
    return method, _JUNK


def streams_of_blocks(number: int, height: int, schema: str) -> Call:
    return "BlockService/WatchBlocks", pb.WatchBlocksRequest(after=height + number % 25)


def streams_of_events(number: int, height: int, schema: str) -> Call:
    return "QueryService/WatchRounds", pb.WatchRoundsRequest(schema=schema)


def a_mixture(number: int, height: int, schema: str) -> Call:
    kinds = [large_answers, certificates, large_requests, streams_of_events] * 8
    return [*kinds, streams_of_blocks][number % 33](number // 33, height, schema)


# What the crowd asks for, and whether it reads the answers.
CASES: dict[str, tuple[Calls, bool]] = {
    "Banks, blocks and schemas": (large_answers, True),
    "The same, never read": (large_answers, False),
    "Certificates, all different": (certificates, True),
    "Requests of 1 MiB": (large_requests, True),
    "Streams of full blocks, never read": (streams_of_blocks, False),
    "Streams of the round's events": (streams_of_events, True),
    "All of these, never read": (a_mixture, False),
}


def crowd(case: str, endpoint: str, site: str, *facts: Any) -> Counter[bool]:
    """Each call is made again as soon as it ends. Counts the answers, by whether they were OK."""
    (calls, reads), numbers, answers = CASES[case], count(), Counter[bool]()
    options = [("grpc.max_receive_message_length", MAX_RESPONSE_BYTES)]
    options += [] if reads else _SMALL_WINDOW

    weight = WEIGHTS["WatchBlocks"] if calls is streams_of_blocks else 1

    async def call(channel: grpc.aio.Channel) -> None:
        while True:
            method, message = calls(next(numbers), *facts)
            data = message if isinstance(message, bytes) else message.SerializeToString()
            opened = channel.unary_stream(f"/priorchain.v1.{method}")(data)
            with suppress(grpc.RpcError):
                while reads and await opened.read() is not grpc.aio.EOF:
                    pass
            answers[is_ok := await opened.code() == grpc.StatusCode.OK] += 1
            await asyncio.sleep(0 if is_ok else _PAUSE_SECONDS)

    async def visit(source: str) -> None:
        while True:
            with suppress(OSError):
                page, out = await asyncio.open_connection(
                    *split_endpoint(site), local_addr=(source, 0)
                )
                out.write(b"GET /schemas/%b HTTP/1.0\r\n\r\n" % SCHEMA.encode())
                answers[(await page.read()).startswith(b"HTTP/1.1 200")] += 1
                out.close()
            await asyncio.sleep(_PAUSE_SECONDS)

    async def everyone() -> None:
        shares = {relay(source, endpoint): LIMITS.open_calls_per_client for source in CROWD}
        tasks = [visit(CROWD[n % len(CROWD)]) for n in range(MAX_CONNECTIONS)]
        for target, share in (shares | {endpoint: LIMITS.open_calls}).items():
            channel = grpc.aio.insecure_channel(target, options)
            tasks += [call(channel) for _ in range(share // weight)]
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*tasks), SECONDS)

    asyncio.run(everyone())
    return answers


def row(filled: FilledLedger, case: str, height: int) -> list[object]:
    schema = f"honest{list(CASES).index(case)}"
    with ExitStack() as stack:
        home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(filled.served())
        config = filled.node.config()
        client = stack.enter_context(TimedClient(relay(HONEST, config.listen)))
        loops = seat_everyone(client, filled.faucet, home, schema, SHAPE, density=1)
        process = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
        process.submit(time.sleep, 0).result()
        crowding = process.submit(crowd, case, config.listen, config.explorer, height, schema)
        time.sleep(OPENING_SECONDS)
        open_calls = _open_calls(config.metrics)
        last = 2**62

        def is_over(status: pb.SchemaStatus) -> bool:
            return status.closed_rounds >= last

        with ThreadPoolExecutor(len(loops)) as threads:
            playing = [threads.submit(loop.run, is_over) for loop in loops]
            try:
                answers = crowding.result()
            finally:
                last = client.closed_rounds(schema) + 1
            for one in playing:
                one.result()
        rounds = list(client.rounds(schema))[:last]
        acts = [t.act for r in rounds for t in (*r.submissions, *r.validations, *r.appraisals)]
        return [
            case,
            f"{open_calls:,}",
            f"{answers[True]:,} and {answers[False]:,}",
            f"{sum(act != pb.ACT_OPENED for act in acts)} of {len(acts)}",
            f"{client.slowest_turn:.1f}",
            f"{peak_megabytes(filled.node.pid()):.0f}",
        ]


def _open_calls(metrics: str) -> int:
    with request.build_opener(request.ProxyHandler({})).open(f"http://{metrics}/metrics") as page:
        families = text_string_to_metric_families(page.read().decode())
    return next(int(f.samples[0].value) for f in families if f.name == "priorchain_open_calls")


def main() -> None:
    with new_ledger() as filled:
        largest.seat(filled)
        largest.add_old_banks(filled)
        largest.play(filled)
        height = RoundDriver(filled, SCHEMA).round().opened_height + 1
        config = filled.node.config().model_copy(update={"limits": LIMITS})
        config.save(filled.node.config_file, overwrite=True)
        headings = [
            "The crowd asks for",
            "Open calls",
            "Answered and refused",
            "Turns missed",
            "Slowest turn, s",
        ]
        print_table([*headings, "Peak MB"], (row(filled, case, height) for case in CASES))
