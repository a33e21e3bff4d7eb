"""Whether an export is a round that the chain signed.

An export carries its bank, and evidence that ties that bank to a header. So three things are
checked: that the header is the chain's, that it signs the bank, and that the files are that bank.
"""

import math
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NoReturn

from priorchain.chain.light import Header, LightClient, Unverified
from priorchain.client import Client
from priorchain.client.anchors import Anchors
from priorchain.disk.home import expanded
from priorchain.member.progress import Progress, logged
from priorchain.member.serving import sameness
from priorchain.member.serving.carried import carried_by, too_old
from priorchain.member.serving.loaded import LoadedBank
from priorchain.member.serving.options import BankOptions, VerifyOptions
from priorchain.member.serving.portable import PortableBank
from priorchain_ledger import PriorchainError, Reason, Rejected


@dataclass(frozen=True)
class Verified:
    format: str
    chain_id: str
    schema: str
    round: int
    strength: float  # the exporter's own choice, of which the chain says nothing
    bank_id: bytes
    header: str  # that signs it, as HEIGHT:HASH


def verify(
    path: str | os.PathLike[str],
    client: Client | Callable[[], Client] | None = None,
    *,
    progress: Progress = logged,
    **options: Any,
) -> Verified:
    """As `priorchain verify`. It raises `Unverified` unless the export is what the chain agreed.

    The `client` is asked only if this home cannot vouch for the export's header by itself.
    """
    chosen, place = VerifyOptions.of(options), expanded(path)
    with tempfile.TemporaryDirectory() as scratch:
        carried = carried_by(place, Path(scratch))
        carried.check_hashes(place)
        bank = PortableBank.load(carried.bank_file)
        if bank.evidence is None:
            raise too_old(place)
        header = _trusted_header(bank, chosen.anchors(), client)
        # A list of hashes could be forged with the files, so the bank is exported again.
        hardware = BankOptions.of(
            {"model": chosen.model, "threads": chosen.threads, "dtype": chosen.dtype}
        )
        again = Path(scratch, "again")
        LoadedBank(bank, hardware, progress, is_strict=True).export(again, format=carried.format)
        sameness.require_same(place, again, carried.format)
    return Verified(
        format=carried.format,
        chain_id=header.chain_id,
        schema=bank.schema.name,
        round=bank.round,
        strength=bank.strength,
        bank_id=bank.bank.id,
        header=str(header),
    )


def _trusted_header(
    bank: PortableBank, anchors: Anchors, client: Client | Callable[[], Client] | None
) -> Header:
    header = bank.signed_by()
    if anchors.has_vouched_for(header):
        return header
    try:
        _verify_offline(bank, header, anchors)
    except Unverified as doubt:
        # What the home trusts has expired, or is later, or the voters have changed in between.
        if client is None:
            raise
        return _as_the_node_proves(bank, anchors, client, doubt)
    return header


def _verify_offline(bank: PortableBank, header: Header, anchors: Anchors) -> None:
    def no_node(height: int) -> NoReturn:
        raise Unverified(f"it takes a node to link the export's header to header {height}")

    trust = anchors.trust_in(header.chain_id)
    if trust is None:
        cause = f"{anchors.home} has nothing to verify chain {header.chain_id!r:.60} against"
        raise Rejected(Reason.NOT_FOUND, f"{cause}: give --genesis or --trust")
    assert bank.evidence
    light = LightClient(replace(trust, max_age=math.inf), no_node)
    light.verify(bank.evidence.proof.light_block, time.time_ns() // 1_000_000)


def _as_the_node_proves(
    bank: PortableBank, anchors: Anchors, client: Client | Callable[[], Client], doubt: Unverified
) -> Header:
    """A closed round never changes, so a later header signs it too."""
    try:
        node = client if isinstance(client, Client) else client()
    except PriorchainError as error:
        raise Unverified(f"{doubt}; and there is no node to ask ({error})") from error
    anchors.required_for(node)
    if node.chain_id != bank.signed_by().chain_id:
        raise Unverified(f"the export is not from the chain of {node.endpoint}")
    return bank.proven_by(node, anchors).signed_by()
