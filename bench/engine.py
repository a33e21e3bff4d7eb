"""Four local nodes on CometBFT: time to a receipt, and transactions per second.

The peer is CometBFT's own `abci-cli kvstore`, also over a Unix socket and with the same settings.
Both get the same load at CometBFT's RPC, and a run ends when node 0 has committed all of it.
"""

import base64
import random
import statistics
import subprocess
import tempfile
import time
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from pathlib import Path

import psutil

from priorchain import Amount, Client
from priorchain import v1 as pb
from priorchain.chain import transactions
from priorchain.chain.genesis import Genesis
from priorchain.chain.keys import Key
from priorchain.client import Unavailable
from priorchain.node.consensus.cometbft import binary, settings
from priorchain.node.consensus.cometbft.process import Process
from priorchain.node.consensus.cometbft.rpc import Rpc
from priorchain.node.devnet import Devnet, creation
from priorchain.node.server import signing
from priorchain.node.server.node import cometbft_settings

NODES, TRANSACTIONS, REPEATS, RECEIPTS = 4, 2_048, 3, 40

Load = Callable[[Rpc, list[bytes]], None]


def one_at_a_time(rpc: Rpc, queue: list[bytes]) -> None:
    for raw in queue:
        while True:
            with suppress(Unavailable):  # a full mempool
                if rpc.call("broadcast_tx_sync", tx=base64.b64encode(raw).decode())["code"]:
                    raise RuntimeError("a transaction was refused")
                break


def all_at_once(rpc: Rpc, queue: list[bytes]) -> None:
    while queue := rpc.broadcast(queue):
        time.sleep(0.05)


LOADS: list[tuple[int, Load]] = [(8, one_at_a_time), (32, one_at_a_time), (32, all_at_once)]


def measure(rpcs: list[Rpc], queues: list[list[bytes]], load: Load) -> tuple[float, float, float]:
    """Transactions per second, and the CPU ms for each in CometBFT and in the application."""
    height = int(rpcs[0].call("status")["sync_info"]["latest_block_height"])
    total = waiting = sum(map(len, queues))
    start, cpu_before = time.perf_counter(), cpu_seconds()
    with ThreadPoolExecutor(len(queues)) as senders:
        list(senders.map(load, cycle(rpcs), queues))
    while waiting > 0:
        if time.perf_counter() > start + 120:
            raise RuntimeError(f"{waiting} transactions were never committed")
        time.sleep(0.02)
        with suppress(Unavailable):
            step = str(height + 1)
            for block in rpcs[0].call("blockchain", minHeight=step, maxHeight=step)["block_metas"]:
                height, waiting = height + 1, waiting - int(block["num_txs"])
    engine, application = (
        1000 * (b - a) / total for a, b in zip(cpu_before, cpu_seconds(), strict=True)
    )
    return total / (time.perf_counter() - start), engine, application


def cpu_seconds() -> tuple[float, float]:
    children = psutil.Process().children(recursive=True)
    spent = [(child.name() == "cometbft", sum(child.cpu_times()[:2])) for child in children]
    return sum(s for is_engine, s in spent if is_engine), sum(
        s for is_engine, s in spent if not is_engine
    )


@contextmanager
def priorchain_network() -> Iterator[tuple[Devnet, list[Rpc]]]:
    with tempfile.TemporaryDirectory() as home:
        devnet = Devnet(Path(home))
        devnet.up(NODES, "cometbft")
        try:
            files = [node.cometbft_folder / "config/config.toml" for node in devnet.nodes]
            sockets = [tomllib.loads(file.read_text())["rpc"]["laddr"] for file in files]
            yield devnet, [Rpc(Path(address.removeprefix("unix://"))) for address in sockets]
        finally:
            devnet.down()


@contextmanager
def kvstore_network() -> Iterator[list[Rpc]]:
    with ExitStack() as stack:
        devnet, rpcs = Devnet(Path(stack.enter_context(tempfile.TemporaryDirectory()))), []
        creation.create(devnet.folder, NODES, "cometbft")
        for node in devnet.nodes:
            genesis, abci, rpc = (
                Genesis.load(node.genesis_file),
                node.path / "abci",
                node.path / "rpc",
            )
            chosen = cometbft_settings(node, node.config(), genesis)
            settings.write(chosen, genesis, abci_socket=abci, rpc_socket=rpc)
            signing.require_record(node, genesis)
            command = [
                binary.installed("abci/cmd/abci-cli"),
                "kvstore",
                "--address",
                f"unix://{abci}",
            ]
            store = subprocess.Popen([*command, "--log_level", "error"], stdout=subprocess.DEVNULL)
            stack.enter_context(store)
            stack.callback(store.kill)
            while not abci.exists():
                time.sleep(0.05)
            stack.callback(Process(chosen.program, chosen.folder).stop)
            rpcs.append(Rpc(rpc))
        while not all(map(is_ready, rpcs)):
            time.sleep(0.1)
        yield rpcs


def is_ready(rpc: Rpc) -> bool:
    with suppress(Unavailable):
        return not rpc.is_catching_up()
    return False


def transfers(devnet: Devnet, senders: int) -> list[list[bytes]]:
    """For each sender, a queue of signed transfers to accounts that do not exist yet."""
    keys, faucet = [Key.generate() for _ in range(senders)], devnet.faucet()
    with Client(devnet.endpoint()) as client, ThreadPoolExecutor(senders) as threads:
        list(threads.map(lambda key: client.transfer(faucet, key.address, Amount.tokens(10)), keys))
        chain_id = client.chain_id

    def transfer(key: Key, nonce: int) -> bytes:
        action = pb.Action(transfer=pb.Transfer(recipient=Key.generate().address, amount=1))
        body = transactions.build_body(key, action, transactions.new_salt())
        return transactions.sign(key, chain_id, nonce, body)

    return [[transfer(key, nonce) for nonce in range(TRANSACTIONS // senders)] for key in keys]


def receipt_times(devnet: Devnet) -> list[float]:
    times, faucet = [], devnet.faucet()
    with Client(devnet.endpoint()) as client:
        for _ in range(RECEIPTS):
            time.sleep(random.uniform(0, 0.3))  # or each would be sent at the same point of a block
            start = time.perf_counter()
            client.transfer(faucet, faucet.address, Amount(1))
            times.append(time.perf_counter() - start)
    return times


def pairs_like(queue: list[bytes]) -> list[bytes]:
    """The kvstore's `key=value` transactions, of the same sizes."""
    return [(b"%032x=" % random.getrandbits(128)).ljust(len(raw), b"v") for raw in queue]


def main() -> None:
    results = defaultdict(list)
    for repeat in range(REPEATS):
        sent = []
        with priorchain_network() as (devnet, rpcs):
            if repeat == 0:
                times = receipt_times(devnet)
                print(
                    f"Receipt: median {statistics.median(times):.2f} s, slowest {max(times):.2f} s"
                )
            for senders, load in LOADS:
                sent.append(transfers(devnet, senders))
                time.sleep(0.5)  # until every node has the senders' funds
                results[senders, load, "Priorchain"].append(measure(rpcs, sent[-1], load))
        with kvstore_network() as rpcs:
            for (senders, load), queues in zip(LOADS, sent, strict=True):
                pairs = list(map(pairs_like, queues))
                results[senders, load, "kvstore"].append(measure(rpcs, pairs, load))

    print("\n| Load | Priorchain, per s | kvstore, per s | Ratio | CPU ms: CometBFT + app |")
    print("|---" * 5 + "|")
    for senders, load in LOADS:
        ours, theirs = (
            [
                statistics.median(column)
                for column in zip(*results[senders, load, name], strict=True)
            ]
            for name in ("Priorchain", "kvstore")
        )
        print(
            f"| {senders} senders, {load.__name__.replace('_', ' ')} | {ours[0]:.0f} "
            f"| {theirs[0]:.0f} "
            f"| {ours[0] / theirs[0]:.2f} | {ours[1]:.1f} + {ours[2]:.1f}, "
            f"against {theirs[1]:.1f} + {theirs[2]:.1f} |"
        )


if __name__ == "__main__":
    main()
