"""An idle node's whole home as blocks go by, pruned and not, and the cost of joining its chain.

Blocks come as fast as the machine allows. Joining is timed after a tenth of them, and after all.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from priorchain.chain.file_model import EngineName
from priorchain.chain.genesis import Genesis
from priorchain.chain.light import read_header
from priorchain.chain.parameters import Parameters
from priorchain.node.devnet import creation
from priorchain.node.server import joining
from priorchain.node.server.config import Config
from priorchain.node.server.home import NodeHome

KEEP_BLOCKS, STEPS, JOINS = 500, 10, 5
HURRIED_NODE = """
from priorchain import cli
from priorchain.node.consensus import embedded
embedded._HEARTBEAT_MS = 1
cli.main()
"""


@contextmanager
def idle_node(engine: EngineName, keep_blocks: int | None) -> Iterator[NodeHome]:
    with tempfile.TemporaryDirectory() as scratch:
        creation.create(Path(scratch, "devnet"), 1, engine, keep_blocks=keep_blocks)
        home = NodeHome(Path(scratch, "devnet", "node0"))
        config = home.config().model_copy(update={"block_interval_ms": 10, "log_level": "error"})
        config.save(home.config_file, overwrite=True)
        # So that evidence, which CometBFT keeps blocks for, expires in 10 s.
        brief = {"parameters": Parameters(unbonding_ms=20_000)}
        genesis = Genesis.load(home.genesis_file).model_copy(update=brief)
        genesis.save(home.genesis_file, overwrite=True)
        command = [sys.executable, "-c", HURRIED_NODE, "node", "run", "--home", str(home.path)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                yield home
            finally:
                process.terminate()


def megabytes(folder: Path) -> float:
    size = 0
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError):
            size += file.stat().st_size
    return size / 1e6


def join_ms(source: NodeHome) -> float:
    """The joiner's processor time, at best."""
    with source.client() as client:
        header = read_header(client.light_block())
    peer, times = joining.Source(source.config().listen, (header.height, header.hash)), []
    for _ in range(JOINS):
        with tempfile.TemporaryDirectory() as scratch:
            start = time.process_time()
            joining.join(NodeHome(Path(scratch)), Config(), peer)
            times.append(time.process_time() - start)
    return 1000 * min(times)


def measure(engine: EngineName, keep_blocks: int | None, blocks: int) -> None:
    joins = []
    with idle_node(engine, keep_blocks) as home, home.client(patience=120) as client:
        for step in range(1, STEPS + 1):
            while client.status().height < blocks * step // STEPS:
                time.sleep(0.2)
            print(f"{client.status().height} blocks: {megabytes(home.path):.1f} MB", flush=True)
            if keep_blocks is None and step in (1, STEPS):
                joins.append(join_ms(home))
    if joins:
        print(f"Joining: {joins[0]:.0f} ms, then {joins[1]:.0f}: {joins[1] / joins[0]:.2f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=["embedded", "cometbft"])
    parser.add_argument("mode", choices=["archive", "pruned"])
    parser.add_argument("--blocks", type=int, default=20_000)
    chosen = parser.parse_args()
    measure(chosen.engine, KEEP_BLOCKS if chosen.mode == "pruned" else None, chosen.blocks)


if __name__ == "__main__":
    main()
