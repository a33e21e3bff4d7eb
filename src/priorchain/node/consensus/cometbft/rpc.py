"""CometBFT's JSON-RPC, over the node's private socket."""

import base64
import http.client
import json
import socket
from collections.abc import Sequence
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

from google.protobuf import json_format

from priorchain import v1 as pb
from priorchain.chain import cometbft
from priorchain.chain.errors import Unavailable

_TIMEOUT_SECONDS = 10.0


class Rpc:
    def __init__(self, path: Path) -> None:
        self._path = path

    def is_catching_up(self) -> bool:
        return bool(self.call("status")["sync_info"]["catching_up"])

    def connected_peers(self) -> set[str]:
        return {peer["node_info"]["id"] for peer in self.call("net_info")["peers"]}

    def peers_height(self) -> int:
        """The last block that any peer claims to have."""
        peers = filter(None, self.call("dump_consensus_state")["peers"])
        states = (peer["peer_state"] for peer in peers)
        return max((int(s["round_state"]["height"]) - 1 for s in states if s), default=0)

    def dial(self, peers: Sequence[str]) -> None:
        self.call("dial_peers", peers=list(peers))

    def broadcast(self, transactions: Sequence[bytes]) -> list[bytes]:
        """Hand them over for gossip, in order. Returns those to offer again later."""
        calls = [
            ("broadcast_tx_async", {"tx": base64.b64encode(raw).decode()}) for raw in transactions
        ]
        errors = [reply.get("error") for reply in self.batch(calls)]
        return [
            raw
            for raw, error in zip(transactions, errors, strict=True)
            if error and "already exists" not in error.get("data", "")
        ]

    def light_block(self, height: int) -> pb.CometLightBlock:
        signed = self.call("commit", height=str(height))["signed_header"]
        commit, voters = signed["commit"], self._voters(height)
        precommits = [
            {
                "node_key": voter["pub_key"]["value"],
                "timestamp": vote["timestamp"],
                "signature": vote["signature"],
            }
            for voter, vote in zip(voters, commit["signatures"], strict=True)
            if vote["block_id_flag"] == pb.COMET_VOTE_KIND_COMMIT
        ]
        fields = {
            "header": _hex_to_base64(signed["header"]),
            "block_id": _hex_to_base64(commit["block_id"]),
            "round": commit["round"],
            "precommits": precommits,
        }
        block = json_format.ParseDict(fields, pb.CometLightBlock())
        for voter in voters:
            key = base64.b64decode(voter["pub_key"]["value"])
            block.voters.append(cometbft.voter(key, int(voter["voting_power"])))
        return block

    def priorities(self, height: int) -> dict[bytes, int]:
        return {
            base64.b64decode(voter["pub_key"]["value"]): int(voter["proposer_priority"])
            for voter in self._voters(height)
        }

    def call(self, method: str, **parameters: object) -> Any:
        (reply,) = self.batch([(method, parameters)])
        if not reply.get("result"):
            raise Unavailable(f"CometBFT did not answer {method}: {reply.get('error')}")
        return reply["result"]

    def _voters(self, height: int) -> list[Any]:
        voters: list[Any] = []
        for page in count(1):
            result = self.call("validators", height=str(height), page=str(page), per_page="100")
            voters += result["validators"]
            if len(voters) >= int(result["total"]):
                break
        return voters

    def batch(self, calls: Sequence[tuple[str, dict[str, Any]]]) -> list[Any]:
        batch = [
            {"jsonrpc": "2.0", "id": number, "method": method, "params": parameters}
            for number, (method, parameters) in enumerate(calls)
        ]
        try:
            with closing(http.client.HTTPConnection("cometbft")) as connection:
                connection.sock = socket.socket(socket.AF_UNIX)
                connection.sock.settimeout(_TIMEOUT_SECONDS)
                connection.sock.connect(str(self._path))
                connection.request("POST", "/", json.dumps(batch))
                replies = json.load(connection.getresponse())
        except (OSError, http.client.HTTPException) as error:
            raise Unavailable("the node's CometBFT process is not answering") from error
        return replies if isinstance(replies, list) else [replies]


def _hex_to_base64(fields: dict[str, Any]) -> dict[str, Any]:
    """CometBFT writes hashes in hex, where protobuf's JSON has base 64."""

    def convert(name: str, value: Any) -> Any:
        if name.endswith(("hash", "address")):
            return base64.b64encode(bytes.fromhex(value)).decode()
        return _hex_to_base64(value) if isinstance(value, dict) else value

    return {name: convert(name, value) for name, value in fields.items()}
