"""GetBank on a node, against a grpcio server that only returns the same bytes."""

import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import grpc

from bench.load.bare import bare_server
from bench.load.filled import SCHEMA, new_ledger, print_table, seconds
from priorchain import v1 as pb
from priorchain.chain.wire import MAX_RESPONSE_BYTES

SERVICE, CALLERS, CALLS, REPEATS = "priorchain.v1.QueryService", 4, 200, 11
REQUEST = pb.GetBankRequest(schema=SCHEMA).SerializeToString()
BANKS = [((257, 1_024), 1), ((257, 1_024), 6), ((257, 2_048), 60)]  # a shape, and its rounds


@contextmanager
def get_bank(endpoint: str) -> Iterator[partial[bytes]]:
    """It does not decode the answer, which would hide the servers' difference."""
    options = [("grpc.max_receive_message_length", MAX_RESPONSE_BYTES)]
    with grpc.insecure_channel(endpoint, options) as channel:
        method = channel.unary_unary(f"/{SERVICE}/GetBank")
        yield partial(method, REQUEST, wait_for_ready=True, timeout=60)


def rate(call: partial[bytes]) -> float:
    with ThreadPoolExecutor(CALLERS) as threads:
        return CALLS / seconds(lambda: list(threads.map(lambda _: len(call()), range(CALLS))))


def row(shape: tuple[int, int], rounds: int) -> list[str]:
    with new_ledger() as filled:
        filled.seat(1, 1, shape)
        for _ in range(rounds):
            filled.play()
        with filled.served() as client, get_bank(client.endpoint) as ours:
            response = ours()
            with bare_server(SERVICE, "GetBank", response) as endpoint, get_bank(endpoint) as bare:
                if bare() != response:
                    raise RuntimeError("the two servers differ")
                turns = [(rate(ours), rate(bare)) for _ in range(REPEATS)]
    ratio = statistics.median(a / b for a, b in turns)
    rates = (f"{statistics.median(column):,.0f}" for column in zip(*turns, strict=True))
    return [f"{len(response) / 1e6:.2f}", *rates, f"{ratio:.2f}"]


def main() -> None:
    print_table(["Bank, MB", "Node, per s", "Bare, per s", "Ratio"], (row(*b) for b in BANKS))
