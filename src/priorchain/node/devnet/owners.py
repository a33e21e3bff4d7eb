"""What the owners of a devnet's nodes would send: signals for an upgrade, and unjailing.

Each founding node's key also owns its stake, and starts with nothing to pay a fee.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack

from priorchain.chain.genesis import voting_power
from priorchain.chain.keys import Key
from priorchain.chain.light import read_header
from priorchain.chain.signals import NEWEST_VERSION
from priorchain.client import Client, Unavailable
from priorchain.node.server.home import NodeHome
from priorchain_ledger import Amount

_FEES = Amount.tokens(1)
_WAIT_SECONDS = 120.0


def unjail(node: NodeHome, faucet: Key) -> None:
    """Give a node that has caught up its seat back, if it lost that while it was stopped."""
    owner = Key.load(node.key_file)
    with node.client() as client:
        if not any(n.jailed and n.owner == owner.address for n in client.nodes()):
            return
        client.transfer(faucet, owner.address, _FEES)
        client.unjail(owner)
        # Until it has all its power again, stopping another node could halt the chain.
        power = voting_power(client.account(owner.address).staked)
        _wait_until(
            lambda: read_header(client.light_block()).voters.get(owner.public) == power,
            f"the node in {node.path} has not regained its power: see `priorchain node status`",
        )


def upgrade(nodes: list[NodeHome], faucet: Key) -> None:
    with ExitStack() as stack:
        clients = [stack.enter_context(node.client()) for node in nodes]
        owners = [Key.load(node.key_file) for node in nodes]
        for version in range(clients[0].upgrade().next_version, NEWEST_VERSION + 1):
            _signal(clients[0], owners, faucet, version)
            _wait_for(clients, version)
        _wait_for(clients, NEWEST_VERSION)


def _signal(client: Client, owners: list[Key], faucet: Key, version: int) -> None:
    silent = {s.owner for s in client.upgrade().signals if not s.HasField("height")}
    for owner in owners:
        if owner.address in silent and client.upgrade().version < version:
            client.transfer(faucet, owner.address, _FEES)
            client.signal_upgrade(owner, version)


def _wait_for(clients: list[Client], version: int) -> None:
    _wait_until(
        lambda: all(client.upgrade().version >= version for client in clients),
        f"protocol {version} has not begun: see `priorchain upgrade status`",
    )


def _wait_until(is_done: Callable[[], bool], failure: str) -> None:
    give_up = time.monotonic() + _WAIT_SECONDS
    while not is_done():
        if time.monotonic() > give_up:
            raise Unavailable(failure)
        time.sleep(0.1)
