"""Sending transactions. Each method returns once the node has committed it."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial

from priorchain import v1 as pb
from priorchain.chain import transactions, wire
from priorchain.chain.errors import Busy, Unavailable, refusal
from priorchain.chain.keys import Key
from priorchain.chain.light import Unverified
from priorchain.chain.parameters import Parameters
from priorchain.chain.signals import Signal
from priorchain.chain.staking_fee import staking_fee
from priorchain.client.connection import RETRY_SECONDS
from priorchain.client.queries import Queries
from priorchain.priors import Schema
from priorchain.priors.schema import split_basis
from priorchain_ledger import Address, Amount, Reason, Rejected
from priorchain_ledger.hashing import sha256
from priorchain_ledger.values import MAX_SUPPLY

# Sending the same body again cures these, and it cannot run twice.
_TRANSIENT = (Reason.NONCE_USED, Reason.NONCE_AHEAD, Reason.MEMPOOL_FULL)
_nonce_locks: dict[Address, threading.Lock] = {}
# A transaction expires this long after the last status seen, which is renewed this often.
_LIFETIME_MS, _STATUS_SECONDS = 600_000, 60.0

OnId = Callable[[bytes], None]


class Actions(Queries):
    _seen: tuple[float, pb.GetStatusResponse] | None = None

    def transfer(self, key: Key, recipient: str, amount: Amount) -> pb.Receipt:
        transfer = pb.Transfer(recipient=Address.parse(recipient), amount=_units(amount))
        return self.send(key, pb.Action(transfer=transfer))

    def register(self, key: Key, name: str) -> pb.Receipt:
        return self.send(key, pb.Action(register=pb.Register(name=name)))

    def stake(self, key: Key, amount: Amount, *, on_id: OnId | None = None) -> pb.Receipt:
        """It refuses to leave less than the fee for unstaking."""
        self._require_way_back(key, _units(amount))
        return self.send(key, pb.Action(stake=pb.Stake(amount=amount)), on_id=on_id)

    def unstake(self, key: Key, amount: Amount) -> pb.Receipt:
        return self.send(key, pb.Action(unstake=pb.Unstake(amount=_units(amount))))

    def authorise(self, key: Key, operator: str) -> pb.Receipt:
        """Let another key seal, open and pass for this one. It can do nothing else."""
        return self.send(key, pb.Action(authorise=pb.Authorise(operator=Address.parse(operator))))

    def revoke(self, key: Key, operator: str) -> pb.Receipt:
        return self.send(key, pb.Action(revoke=pb.Revoke(operator=Address.parse(operator))))

    def register_node(self, key: Key, node_key: Key) -> pb.Receipt:
        """Give a node the voting power of the key's stake. It must be running and caught up."""
        consent = node_key.sign(transactions.node_consent(self.chain_id, key.address))
        node = pb.RegisterNode(node_key=node_key.public, signature=consent)
        return self.send(key, pb.Action(register_node=node))

    def unjail(self, key: Key) -> pb.Receipt:
        """Give the key's jailed node its seat back."""
        return self.send(key, pb.Action(unjail=pb.Unjail()))

    def signal_upgrade(
        self, key: Key, version: int | None = None, delay_blocks: int | None = None
    ) -> pb.Receipt:
        """Signal as a node's owner. By default for the next version, if the node asked has it."""
        upgrade = self.upgrade()
        if version is None and upgrade.next_version > upgrade.newest_version:
            cause = f"the chain runs protocol {upgrade.version}, the newest that this node has"
            raise Rejected(Reason.ALREADY_EXISTS, cause)
        if version not in (None, upgrade.next_version):
            cause = f"the next protocol is {upgrade.next_version}, not {version}"
            raise Rejected(Reason.BAD_ARGUMENT, cause)
        own = next((signal for signal in upgrade.signals if signal.owner == key.address), None)
        if own is None:
            cause = f"{key.address} owns no node with voting power, so its signal would not count"
            raise Rejected(Reason.NOT_AUTHORISED, cause)
        if own.HasField("height"):
            address = Signal(upgrade.next_version, own.height).address
            cause = f"{key.address} has already signalled, from height {own.height}"
            raise Rejected(Reason.ALREADY_EXISTS, f"{cause}: to withdraw that, revoke {address}")
        delay = upgrade.delay_blocks if delay_blocks is None else delay_blocks
        return self.authorise(key, Signal(upgrade.next_version, upgrade.height + 1 + delay).address)

    def create_schema(self, key: Key, schema: Schema, basis: bytes) -> pb.Receipt:
        create = pb.Action(create_schema=pb.CreateSchema(definition=wire.encode(schema.to_wire())))
        return self._with_parts(key, split_basis(basis), partial(self.send, key, create))

    def propose(
        self, key: Key, schema: str, change: pb.Change, *, lifetime_ms: int = 0
    ) -> tuple[int, pb.Receipt]:
        """As an admin. Returns the proposal's number. It uploads any bank that it needs.

        To forget members, name only their addresses: it votes the closed rounds again.
        """
        request, parts = pb.Propose(schema=schema, change=change, lifetime_ms=lifetime_ms), []
        if change.HasField("rollback") and not change.rollback.bank_parts:
            parts = split_basis(self.bank(schema, change.rollback.round).encode())
            request.change.rollback.bank_parts.extend(map(sha256, parts))
        if change.WhichOneof("kind") in ("forget", "close"):
            self._require_third_protocol()
        if change.HasField("forget") and not change.forget.bank_parts:
            request.change.forget.round = self.schema_status(schema).closed_rounds
            parts = self._voted_again(schema, request.change.forget)
            request.change.forget.bank_parts.extend(map(sha256, parts))

        def send() -> pb.Receipt:
            request.number = self.charter(schema).proposals + 1
            return self.send(key, pb.Action(propose=request))

        receipt = self._with_parts(key, parts, send)
        return request.number, receipt

    def approve(self, key: Key, schema: str, proposal: int) -> pb.Receipt:
        """No node checks the bank of a proposal to forget members, so this computes it first."""
        forget = self.proposal(schema, proposal).change.forget
        if (
            forget.addresses
            and [*map(sha256, self._voted_again(schema, forget))] != forget.bank_parts
        ):
            cause = f"its bank is not the rounds of {schema} voted again without those members"
            raise Unverified(f"do not approve proposal {proposal}: {cause}")
        return self.send(key, pb.Action(approve=pb.Approve(schema=schema, number=proposal)))

    def fund(self, key: Key, schema: str, amount: Amount) -> pb.Receipt:
        return self.send(key, pb.Action(fund=pb.Fund(schema=schema, amount=_units(amount))))

    def join(self, key: Key, schema: str, role: pb.Role.ValueType) -> pb.Receipt:
        return self.send(key, pb.Action(join=pb.Join(schema=schema, role=role)))

    def leave(self, key: Key, schema: str, role: pb.Role.ValueType) -> pb.Receipt:
        return self.send(key, pb.Action(leave=pb.Leave(schema=schema, role=role)))

    def seal(self, key: Key, opening: pb.Open, *, account: str | None = None) -> pb.Receipt:
        """Send the hash of an opening. Keep the opening: without it the seal cannot be opened."""
        digest = transactions.seal_digest(self.chain_id, Address(account or key.address), opening)
        seal = pb.Seal(
            schema=opening.schema, round=opening.round, phase=opening.phase, digest=digest
        )
        return self.send(key, pb.Action(seal=seal), account=account)

    def open(self, key: Key, opening: pb.Open, *, account: str | None = None) -> pb.Receipt:
        return self.send(key, pb.Action(open=opening), account=account)

    def pass_round(
        self, key: Key, schema: str, round: int, *, account: str | None = None
    ) -> pb.Receipt:
        passed = pb.PassRound(schema=schema, round=round)
        return self.send(key, pb.Action(pass_round=passed), account=account)

    def send(
        self, key: Key, action: pb.Action, *, account: str | None = None, on_id: OnId | None = None
    ) -> pb.Receipt:
        """Sign, send and await an action. It lands at most once, however often it is resent.

        An operating key names the `account` that it acts for. `on_id` is given the transaction's
        id before it is first sent.
        """
        salt, expires = transactions.new_salt(), self._expiry()
        body = transactions.build_body(key, action, salt, account, expires=expires)
        if on_id:
            on_id(transactions.transaction_id(body))
        give_up, in_doubt = time.monotonic() + self.timeout, False
        cause = f"no receipt came from {self.endpoint}"
        while True:
            try:
                with _nonce_locks.setdefault(key.address, threading.Lock()):
                    raw = transactions.sign(key, self.chain_id, self.nonce(key.address), body)
                    in_doubt = True
                    self.send_raw(raw)
                if receipt := self._receipt_unless_dropped(transactions.transaction_id(body)):
                    break
            except Rejected as rejected:
                if rejected.reason == Reason.EXPIRED:  # the status came from a node far behind
                    self._seen = None
                if rejected.reason not in _TRANSIENT or time.monotonic() > give_up:
                    raise
            except Unavailable as error:
                if not in_doubt:
                    raise
                cause = str(error)
            if time.monotonic() > give_up:
                transaction_id = transactions.transaction_id(body).hex()
                raise Unavailable(
                    f"{cause}, but the transaction may yet commit: "
                    f"check with `priorchain query receipt {transaction_id}`"
                )
            time.sleep(RETRY_SECONDS)
        if receipt.reason:
            raise refusal(receipt.reason, receipt.message)
        return receipt

    @cached_property
    def chain_id(self) -> str:
        return self._recent_status().chain_id

    def nonce(self, signer: str) -> int:
        return self._call(self._transactions.GetNonce, pb.GetNonceRequest(signer=signer)).nonce

    def send_raw(self, transaction: bytes) -> pb.SendTransactionResponse:
        """Queue a signed transaction, without waiting for its block."""
        request = pb.SendTransactionRequest(transaction=transaction)
        return self._call(self._transactions.SendTransaction, request)

    def send_batch(self, transactions: Sequence[bytes]) -> list[pb.Sent]:
        """Queue up to 256, of 1 MiB in all. A refusal is part of the answer, and is not raised."""
        request = pb.SendTransactionsRequest(transactions=transactions)
        return list(self._call(self._transactions.SendTransactions, request).results)

    def await_receipt(self, transaction_id: bytes) -> pb.Receipt:
        """The receipt, whether the action succeeded or not."""
        request = pb.AwaitReceiptRequest(transaction_id=transaction_id)
        return self._call(self._transactions.AwaitReceipt, request).receipt

    def _recent_status(self) -> pb.GetStatusResponse:
        seen = self._seen
        if seen is None or time.monotonic() - seen[0] > _STATUS_SECONDS:
            seen = self._seen = time.monotonic(), self.status()
        return seen[1]

    def _expiry(self) -> int:
        """An expiry lets nodes prune the receipt. Protocol 1 would refuse it."""
        try:
            status = self._recent_status()
        except Busy:  # a flood of queries must not stop a turn
            return 0
        return status.running_time_ms + _LIFETIME_MS if status.protocol_version >= 2 else 0

    def _require_third_protocol(self) -> None:
        if (version := self.status().protocol_version) < 3:
            cause = f"that takes protocol 3, and this chain runs {version}"
            raise Rejected(Reason.BAD_ARGUMENT, f"{cause}: see `priorchain upgrade status`")

    def _voted_again(self, schema: str, forget: pb.Forget) -> list[bytes]:
        return split_basis(self.history(schema).without(forget.addresses, forget.round).encode())

    def _with_parts(
        self, key: Key, parts: list[bytes], send: Callable[[], pb.Receipt]
    ) -> pb.Receipt:
        """The node looks for the parts last, so a mistake is refused before they are paid for."""
        try:
            return send()
        except Rejected as rejected:
            if rejected.reason != Reason.NOT_FOUND or not parts:
                raise
        for part in parts:
            self.send(key, pb.Action(store_basis_part=pb.StoreBasisPart(data=part)))
        return send()

    def _require_way_back(self, key: Key, stake: Amount) -> None:
        status = self.status()
        fees = Parameters(fee=Amount(status.fee), fee_per_byte=Amount(status.fee_per_byte))
        balance = Amount(self.account(key.address).balance)
        most = Amount(max(balance - 2 * staking_fee(status.chain_id, fees), 0))
        # More than the balance is for the node to refuse: it may know of a payment on its way.
        if most < stake <= balance:
            raise Rejected(
                Reason.BALANCE_TOO_LOW,
                f"cannot stake {stake} out of {balance}, since staking and unstaking have fees: "
                f"the most is {most}",
            )

    def _receipt_unless_dropped(self, transaction_id: bytes) -> pb.Receipt | None:
        try:
            return self.await_receipt(transaction_id)
        except Rejected as rejected:
            if rejected.reason != Reason.NOT_FOUND:
                raise
            return None


def _units(amount: Amount) -> Amount:
    if not isinstance(amount, Amount):
        cause = f"pass an Amount such as Amount.parse('12.5'), not {amount!r}"
        raise Rejected(Reason.BAD_AMOUNT, cause)
    if not 0 < amount <= MAX_SUPPLY:
        raise Rejected(Reason.BAD_AMOUNT, f"amount {amount} is not between zero and the supply")
    return amount
