"""CometBFT's files. All but its data are written afresh at each start, from the node's own."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w
from google.protobuf import json_format
from google.protobuf.timestamp_pb2 import Timestamp

from priorchain import v1 as pb
from priorchain.chain.genesis import Genesis
from priorchain.chain.keys import Key, node_id
from priorchain.chain.transactions import MAX_TRANSACTION_BYTES
from priorchain.disk.files import write_durably
from priorchain.node.consensus.mempool import ORDINARY, URGENT

_MEBIBYTE = 2**20
_BYTES_PER_VOTER = 4_000  # CometBFT keeps this much of a block for each signature
MAX_BATCH = 256
MAX_STRANGERS = 128


@dataclass(frozen=True)
class Settings:
    program: Path
    folder: Path
    node_key: Key
    peer_key: Key
    listen: str
    peers: Sequence[str]
    block_interval_ms: int
    known_peers: Sequence[str] = ()  # besides `peers`. Strangers cannot take their places.
    address: str | None = None  # what other nodes dial, if not `listen`

    @property
    def own_peer(self) -> str:
        return f"{node_id(self.peer_key.public)}@{self.address or self.listen}"

    @property
    def others(self) -> list[str]:
        """The peers to dial."""
        return [peer for peer in self.peers if peer_id(peer) != node_id(self.peer_key.public)]


def peer_id(peer: str) -> str:
    return peer.partition("@")[0]


def write(settings: Settings, genesis: Genesis, *, abci_socket: Path, rpc_socket: Path) -> None:
    key = settings.node_key
    signer = {"address": node_id(key.public).upper(), "pub_key": _public(key.public)}
    files = {
        "config.toml": tomli_w.dumps(_config(settings, abci_socket, rpc_socket)),
        "genesis.json": json.dumps(_genesis(genesis)),
        "priv_validator_key.json": json.dumps(signer | _private(key)),
        "node_key.json": json.dumps(_private(settings.peer_key)),
    }
    for name, text in files.items():
        write_durably(settings.folder / "config" / name, text.encode(), overwrite=True)


def _config(settings: Settings, abci_socket: Path, rpc_socket: Path) -> dict[str, Any]:
    known = {peer_id(peer) for peer in [*settings.peers, *settings.known_peers]}
    return {
        "moniker": node_id(settings.peer_key.public)[:8],
        "proxy_app": f"unix://{abci_socket}",
        "log_level": "error",
        "rpc": {
            "laddr": f"unix://{rpc_socket}",
            "max_body_bytes": 8 * _MEBIBYTE,
            "max_request_batch_size": MAX_BATCH,
            "unsafe": True,  # for dial_peers. Only the node can reach this socket.
        },
        "p2p": {
            "laddr": f"tcp://{settings.listen}",
            "persistent_peers": ",".join(settings.others),
            "unconditional_peer_ids": ",".join(sorted(known)),
            "pex": False,
            "addr_book_strict": False,
            "allow_duplicate_ip": True,
            "max_num_inbound_peers": MAX_STRANGERS,
            "flush_throttle_timeout": "10ms",
            "max_packet_msg_payload_size": 16 * 1024,
            "send_rate": 50 * _MEBIBYTE,
            "recv_rate": 50 * _MEBIBYTE,
        },
        "mempool": {
            "size": ORDINARY.max_transactions + URGENT.max_transactions,
            "max_txs_bytes": ORDINARY.max_bytes + URGENT.max_bytes,
            "max_tx_bytes": MAX_TRANSACTION_BYTES,
        },
        "consensus": {
            "timeout_propose": f"{1_000 + settings.block_interval_ms}ms",
            "timeout_prevote": "200ms",
            "timeout_precommit": "200ms",
            "timeout_commit": f"{settings.block_interval_ms}ms",
            "peer_gossip_sleep_duration": "10ms",
            "create_empty_blocks": True,  # or deadlines would stop
        },
        # The ledger keeps the receipts. CometBFT's index would overwrite them on a replay.
        "tx_index": {"indexer": "null"},
        "storage": {"discard_abci_responses": True},
    }


def parameters(genesis: Genesis) -> pb.CometParameters:
    """Only the version ever changes."""
    limits, chosen = genesis.parameters, pb.CometParameters()
    votes_bytes = limits.max_nodes * _BYTES_PER_VOTER
    chosen.block.max_bytes = limits.max_block_bytes + votes_bytes + 2 * _MEBIBYTE
    chosen.block.max_gas = -1
    # Evidence expires once both limits have passed. A block adds no more running time than its
    # gap, nor than the longest gap, so both have passed before half the unbonding has.
    evidence_ms = limits.unbonding_ms // 2
    chosen.evidence.max_age_num_blocks = evidence_ms // limits.max_block_gap_ms
    chosen.evidence.max_age_duration.FromMilliseconds(evidence_ms)
    chosen.evidence.max_bytes = _MEBIBYTE
    chosen.validator.pub_key_types.append("ed25519")
    chosen.version.app = genesis.protocol_version
    return chosen


def _genesis(genesis: Genesis) -> dict[str, Any]:
    chosen, start = parameters(genesis), Timestamp()
    start.FromMilliseconds(genesis.time_ms)
    fields = json_format.MessageToDict(chosen, preserving_proto_field_name=True)
    fields["evidence"]["max_age_duration"] = str(chosen.evidence.max_age_duration.ToNanoseconds())
    return {
        "genesis_time": start.ToJsonString(),
        "chain_id": genesis.chain_id,
        "initial_height": "1",
        "consensus_params": fields,
        "validators": [
            {"pub_key": _public(key), "power": str(power)} for key, power in genesis.voters.items()
        ],
    }


def _public(key: bytes) -> dict[str, str]:
    return {"type": "tendermint/PubKeyEd25519", "value": base64.b64encode(key).decode()}


def _private(key: Key) -> dict[str, Any]:
    value = base64.b64encode(key.seed() + key.public).decode()
    return {"priv_key": {"type": "tendermint/PrivKeyEd25519", "value": value}}
