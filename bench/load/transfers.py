"""Signed transfers among 10,000 accounts, against one core that only verifies signatures."""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from nacl.signing import VerifyKey

from bench.load.bare import bare_server
from bench.load.filled import FilledLedger, batches, new_ledger, print_table, seconds
from priorchain import Client
from priorchain.chain import transactions
from priorchain.chain.keys import Key

ACCOUNTS, REPEATS, VERIFICATIONS = 10_000, 15, 500

Run = Callable[[], float]  # gives transfers per second


def bare_rates() -> list[float]:
    """With libsodium, which a node uses, and with OpenSSL."""
    key, message = Key.generate(), bytes(32)
    signature = key.sign(message)
    checks = [
        partial(VerifyKey(key.public).verify, message, signature),
        partial(Ed25519PublicKey.from_public_bytes(key.public).verify, signature, message),
    ]
    return [
        VERIFICATIONS / seconds(lambda check=check: [check() for _ in range(VERIFICATIONS)])
        for check in checks
    ]


def in_a_block(filled: FilledLedger, *, is_checked: bool) -> float:
    raws = filled.transfers(2_000)
    for raw in raws if is_checked else []:
        filled.machine.check(transactions.verify(raw, filled.genesis.chain_id))
    filled.commit(raws)
    return len(raws) / filled.block_seconds[-1]


def through_grpc(filled: FilledLedger, client: Client, *, is_batched: bool) -> float:
    """From the first call to the last receipt. They are signed beforehand."""
    raws, start = filled.transfers(4_096 if is_batched else 1_024), time.perf_counter()
    with ThreadPoolExecutor(2 if is_batched else 16) as threads:
        if is_batched:
            sent = [one for batch in threads.map(client.send_batch, batches(raws)) for one in batch]
        else:
            sent = list(threads.map(client.send_raw, raws))
    # Whichever thread's was queued last is among these.
    for one in sent[-257::256] if is_batched else sent[-16:]:
        client.await_receipt(one.transaction_id)
    elapsed = time.perf_counter() - start
    if any(client.await_receipt(one.transaction_id).reason for one in sent[::16]):
        raise RuntimeError("a transfer failed")
    return len(raws) / elapsed


def to_nowhere(client: Client) -> float:
    with ThreadPoolExecutor(16) as threads:
        return 1_024 / seconds(lambda: list(threads.map(client.send_raw, [bytes(250)] * 1_024)))


def row(name: str, run: Run) -> list[str]:
    """Each turn is compared with the bare rates just before and after it."""
    turns, before = [], bare_rates()
    for _ in range(REPEATS):
        rate, after = run(), bare_rates()
        turns.append([rate, *(2 * rate / (a + b) for a, b in zip(before, after, strict=True))])
        before = after
    rate, *ratios = map(statistics.median, zip(*turns, strict=True))
    return [name, f"{rate:,.0f}", *(f"{ratio:.0%}" for ratio in ratios)]


def main() -> None:
    with new_ledger() as filled:
        filled.fund(ACCOUNTS)
        rows = [
            row(
                "Verify, execute and commit a block", partial(in_a_block, filled, is_checked=False)
            ),
            row(
                "The same, if its mempool has verified",
                partial(in_a_block, filled, is_checked=True),
            ),
        ]
        with filled.served() as client:
            send = partial(through_grpc, filled, client)
            rows.append(row("gRPC to receipt, 256 to a call", partial(send, is_batched=True)))
            rows.append(row("gRPC to receipt, one to a call", partial(send, is_batched=False)))
    with (
        bare_server("priorchain.v1.TransactionService", "SendTransaction", b"") as endpoint,
        Client(endpoint, patience=30) as client,
    ):
        rows.append(
            row("One to a call, to a server that does nothing", partial(to_nowhere, client))
        )
    print_table(["Path", "Per second", "Of libsodium's rate", "Of OpenSSL's"], rows)
