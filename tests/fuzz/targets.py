"""What must hold for any bytes at all. Each target has valid inputs for a fuzzer to start from."""

import io
from contextlib import suppress

import numpy as np
from google.protobuf import proto
from google.protobuf.message import DecodeError

from priorchain import v1 as pb
from priorchain.chain import transactions, wire
from priorchain.node.consensus.cometbft import abci
from priorchain.node.consensus.cometbft.application import Application
from priorchain.node.consensus.mempool import Mempool
from priorchain.node.protocol.blocks import apply_block
from priorchain.priors import Bank, Prior, aggregate_priors
from priorchain_ledger import Fault, Reason, Rejected
from priorchain_ledger.ledger import Ledger
from priorchain_ledger.money import held
from priorchain_ledger.records import Holding, Receipt
from tests.in_process import (
    ALICE,
    BOB,
    CHAIN_ID,
    WORTHWHILE,
    Chain,
    SeatedSchema,
    key,
    make_schema,
    prior,
    random_prior,
)


class Priors:
    """A prior is refused by name, or is the one encoding of its signs and is safe to merge."""

    def __init__(self, folder):
        random = np.random.default_rng(0)
        shapes = [((2, 5), 0.6), ((3, 70), 0.02), ((1, 64), 1.0), ((4, 9), 0.0)]
        self.seeds = [random_prior(random, shape, density).data for shape, density in shapes]

    def __call__(self, data):
        try:
            decoded = Prior.decode(data)
        except Rejected as refusal:
            reason = refusal.reason
        else:
            assert Prior.from_signs(decoded.signs(), decoded.scales).data == data
            assert aggregate_priors([decoded, decoded], [1, 2]) == decoded
            bank = Bank.empty(*decoded.shape).plus(decoded, 16)
            assert Bank.decode(bank.encode()) == bank
            return "accepted"
        assert reason == Reason.MALFORMED_PRIOR
        return "refused"


class Transactions:
    """No bytes stop a block, make or lose a token, pass as another's, or cannot be stored.

    Few mutations would keep a signature, so the input is also tried as an action that we sign.
    """

    def __init__(self, folder):
        self.chain = chain = Chain(folder / "transactions.db", fee="0.001")
        names = ["submit", "validate", "appraise"]
        self.drivers = [SeatedSchema(chain, agents=1, validators=1, name=name) for name in names]
        self.who = self.drivers[0].agents[0]
        for driver in self.drivers[1:]:
            driver.leave(driver.validators[0], pb.ROLE_VALIDATOR)
            driver.join(self.who, pb.ROLE_VALIDATOR)
            driver.submit()
        self.drivers[2].validate(by=[self.who])
        chain.send(self.who, authorise={"operator": BOB.address})
        self.genuine = chain.sign(ALICE, stake={"amount": 1})
        self.seeds = [self.genuine, *(wire.encode(pb.Action(**a)) for a in self._actions())]

    def _actions(self):
        node, seat = key("new node"), {"schema": "submit", "role": pb.ROLE_AGENT}
        consent = node.sign(transactions.node_consent(CHAIN_ID, self.who.address))
        contents = zip(self.drivers, [prior(), [9_000], WORTHWHILE], [1, 2, 3], strict=True)
        return [
            {"transfer": {"recipient": BOB.address, "amount": 5}},
            {"register": {"name": "name"}},
            {"stake": {"amount": 5}},
            {"unstake": {"amount": 5}},
            {"store_basis_part": {"data": b"part"}},
            {"create_schema": {"definition": wire.encode(make_schema().to_wire())}},
            {"fund": {"schema": "submit", "amount": 5}},
            {"join": seat | {"schema": "validate"}},
            {"leave": seat},
            {"seal": {"schema": "submit", "round": 1, "phase": 1, "digest": bytes(32)}},
            {"pass_round": {"schema": "submit", "round": 1}},
            {"register_node": {"node_key": node.public, "signature": consent}},
            {"authorise": {"operator": ALICE.address}},
            {"revoke": {"operator": BOB.address}},
            *({"open": driver.opening(content, phase)} for driver, content, phase in contents),
        ]

    def __call__(self, data):
        with suppress(Rejected):
            assert transactions.verify(data, CHAIN_ID).raw == self.genuine
        blocks = [[data]]
        with suppress(DecodeError):
            blocks = self._signed(pb.Action.FromString(data))
        with self.chain.store.snapshot() as committed:
            draft, head = Ledger(committed), self.chain.machine.head
            for raws in blocks:
                block = pb.Block(height=head.height + 1, time_ms=head.time, transactions=raws)
                result = apply_block(draft, self.chain.genesis, head, block, {})
                head = result.head
            holdings = draft.writes[Holding].values()
            assert sum(h.amount - held(committed, h.owner, h.pool) for h in holdings) == 0
            assert all(h.amount >= 0 for h in holdings)
        records = (r for written in draft.writes.values() for r in written.values() if r)
        assert all(abs(v) < 2**63 for r in records for v in r.row() if isinstance(v, int))
        (outcome,) = result.outcomes
        return "accepted" if isinstance(outcome, Receipt) and not outcome.reason else "refused"

    def _signed(self, action):
        """An opening is sealed first, so that its content is read."""
        actions = [action]
        if action.HasField("open"):
            turn = {name: getattr(action.open, name) for name in ("schema", "round", "phase")}
            digest = transactions.seal_digest(CHAIN_ID, self.who.address, action.open)
            actions.insert(0, pb.Action(seal=turn | {"digest": digest}))
        first = self.chain.machine.next_nonce(self.who.address)
        bodies = [transactions.build_body(self.who, one, b"fuzz") for one in actions]
        return [[transactions.sign(self.who, CHAIN_ID, n, b)] for n, b in enumerate(bodies, first)]


class Abci:
    """Any stream ends in well-formed replies. Only CometBFT breaking its contract is a fault."""

    def __init__(self, folder):
        self.chain = chain = Chain(folder / "abci.db")
        tx, offender = chain.sign(ALICE, stake={"amount": 1}), {"address": bytes(20)}
        block = {"txs": [tx, b"x"], "height": 1, "time": {"seconds": 5, "nanos": 7}}
        block["misbehavior"] = [{"validator": offender, "height": 1}]
        conversations = [
            [{"echo": {"message": "hello"}}, {"info": {}}, {"query": {}}, {"list_snapshots": {}}],
            [{"init_chain": {"chain_id": CHAIN_ID}}],
            [{"check_tx": {"tx": tx}}, {"prepare_proposal": {"max_tx_bytes": 1_000}}],
            [{"process_proposal": block}, {"finalize_block": block}, {"commit": {}}],
        ]
        self.seeds = []
        for requests in conversations:
            stream = io.BytesIO()
            for request in [*requests, {"flush": {}}]:
                proto.serialize_length_prefixed(pb.AbciRequest(**request), stream)
            self.seeds.append(stream.getvalue())

    def __call__(self, data):
        machine, asked, replies = self.chain.machine, [], io.BytesIO()
        application = Application(machine, Mempool(machine), commit=lambda: None)

        def answer(request):
            asked.append(request)
            return application.answer(request)

        try:
            abci.converse(io.BufferedReader(io.BytesIO(data)), replies, answer)
        except Fault:
            last = asked.pop()
            if last.HasField("finalize_block"):
                judged = application.answer(pb.AbciRequest(process_proposal=last.finalize_block))
                assert judged.process_proposal.status == pb.ABCI_VERDICT_REJECT
            else:
                assert last.HasField("init_chain")
                assert last.init_chain.chain_id != CHAIN_ID
        replies.seek(0)
        parsed = iter(lambda: proto.parse_length_prefixed(pb.AbciResponse, replies), None)
        kinds = [kind for reply in parsed if (kind := reply.WhichOneof("value")) != "flush"]
        assert kinds == [request.WhichOneof("value") or "exception" for request in asked]
        return "accepted" if kinds else "refused"


TARGETS = {"prior": Priors, "transaction": Transactions, "abci": Abci}
