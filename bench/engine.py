"""Four local nodes on CometBFT: time to a receipt, and transactions per second.

The peer is CometBFT's own `abci-cli kvstore`, over a Unix socket too, with the same settings. Both get
the same load at CometBFT's RPC, and a run ends when node 0 has committed all of it.
"""

import base64
import random
import statistics
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from priorchain import Amount, Client
from priorchain import v1 as pb
from priorchain.chain import transactions
from priorchain.chain.genesis import Genesis
from priorchain.chain.keys import Key
from priorchain.client import Unavailable
from priorchain.consensus.cometbft import binary, settings
from priorchain.consensus.cometbft.process import Process
from priorchain.consensus.cometbft.rpc import Rpc
from priorchain.devnet import Devnet, creation
from priorchain.server.node import cometbft_settings

NODES, SENDERS, EACH, REPEATS, RECEIPTS = 4, 32, 100, 3, 40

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


LOADS: dict[str, Load] = {"one at a time": one_at_a_time, "all at once": all_at_once}


def measure(rpcs: list[Rpc], queues: list[list[bytes]], load: Load) -> tuple[float, float, float]:
    """Transactions per second, and the CPU milliseconds that CometBFT and the rest spent on each."""
    height = int(rpcs[0].call("status")["sync_info"]["latest_block_height"])
    total = waiting = sum(map(len, queues))
    start, cpu_before = time.perf_counter(), cpu_seconds()
    with ThreadPoolExecutor(SENDERS) as senders:
        list(senders.map(load, rpcs * (SENDERS // NODES), queues))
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


def transfers(devnet: Devnet) -> list[list[bytes]]:
    """For each sender, a queue of signed transfers to accounts that do not exist yet."""
    keys, faucet = [Key.generate() for _ in range(SENDERS)], devnet.faucet()
    with Client(devnet.endpoint()) as client, ThreadPoolExecutor(SENDERS) as threads:
        list(threads.map(lambda key: client.transfer(faucet, key.address, Amount.tokens(10)), keys))
        chain_id = client.chain_id

    def transfer(key: Key, nonce: int) -> bytes:
        action = pb.Action(transfer=pb.Transfer(recipient=Key.generate().address, amount=1))
        body = transactions.build_body(key, action, transactions.new_salt())
        return transactions.sign(key, chain_id, nonce, body)

    return [[transfer(key, nonce) for nonce in range(EACH)] for key in keys]


def receipt_times(devnet: Devnet) -> list[float]:
    times, faucet = [], devnet.faucet()
    with Client(devnet.endpoint()) as client:
        for _ in range(RECEIPTS):
            time.sleep(random.uniform(0, 0.3))  # or each would be sent at the same point of a block
            start = time.perf_counter()
            client.transfer(faucet, faucet.address, Amount(1))
            times.append(time.perf_counter() - start)
    return times


def main() -> None:
    results: dict[tuple[str, str], list[tuple[float, float, float]]] = {}
    for repeat in range(REPEATS):
        with priorchain_network() as (devnet, rpcs):
            if repeat == 0:
                times = receipt_times(devnet)
                print(
                    f"Receipt: median {statistics.median(times):.2f} s, slowest {max(times):.2f} s"
                )
            for name, load in LOADS.items():
                queues = transfers(devnet)
                time.sleep(0.5)  # until every node has the senders' funds
                results.setdefault((name, "Priorchain"), []).append(measure(rpcs, queues, load))
        with kvstore_network() as rpcs:
            for name, load in LOADS.items():
                pairs = [
                    [b"%032x=" % random.getrandbits(128) + b"v" * (len(raw) - 33) for raw in q]
                    for q in queues
                ]
                results.setdefault((name, "kvstore"), []).append(measure(rpcs, pairs, load))

    medians = {
        key: list(map(statistics.median, zip(*runs, strict=True))) for key, runs in results.items()
    }
    print(
        "\n| Load | Application | Per second | ÷ kvstore | CometBFT, CPU ms | Application, CPU ms |"
    )
    print("|---" * 6 + "|")
    for (name, application), (rate, engine, own) in sorted(medians.items(), reverse=True):
        ratio = rate / medians[name, "kvstore"][0]
        print(f"| {name} | {application} | {rate:.0f} | {ratio:.2f} | {engine:.2f} | {own:.2f} |")


if __name__ == "__main__":
    main()
