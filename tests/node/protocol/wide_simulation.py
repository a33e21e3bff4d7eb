"""Every action, node evidence, restarts and clock faults, from a seed.

It builds on the simulation of rounds, whose own traffic stays as it is since its hashes are pinned.
"""

from collections import Counter
from contextlib import closing

import pytest

from priorchain import v1 as pb
from priorchain.chain import transactions, wire
from priorchain.chain.keys import node_id
from priorchain.node.consensus.mempool import Mempool
from priorchain.node.protocol.audit import audit
from priorchain.node.protocol.execution import next_nonce
from priorchain_ledger import Fault, Rejected
from priorchain_ledger.hashing import sha256
from priorchain_ledger.records import CurrentBank, Holding, NodeSeat, Power, Progress, Receipt, Seat
from tests.in_process import BANKER, CHAIN_ID, NODE, OTHER_NODE, Chain, key, make_schema, tokens
from tests.node.protocol.simulation import Simulation

MAX_NODES = 4
YEAR_MS = 365 * 24 * 3_600_000
STRANGERS = [key(f"stranger{number}") for number in range(12)]
NODE_KEYS = [NODE, OTHER_NODE, *(key(f"node{number}") for number in range(30))]


class CountingChain(Chain):
    """A key may sign several transactions for one block."""

    def __init__(self, path, version=1):
        self.nonces = {}
        fees = {"fee": "0.001", "fee_per_byte": "0.000001"}
        # Only this engine carries evidence.
        limits = {"max_nodes": MAX_NODES, "max_releases_per_block": 4}
        super().__init__(path, "cometbft", version, **limits, **fees)

    def sign(self, signer, *, nonce=None, **options):
        if nonce is None:
            nonce = self.nonces.get(signer) or self.read(next_nonce, signer.address)
            self.nonces[signer] = nonce + 1
        return super().sign(signer, nonce=nonce, **options)

    def apply(self, block):
        self.nonces.clear()
        return super().apply(block)


class WideSimulation(Simulation):
    def __init__(self, chain, seed):
        super().__init__(chain, seed)
        self.done, self.faults, self.transactions = Counter(), Counter(), 0
        self.voters = {power.public_key: power.power for power in chain.scan(Power)}

    def step(self):
        raws = [raw for driver in self.drivers for raw in self.turns(driver)]
        for _ in range(self.random.choice([0, 3, 30, 120])):
            raws.append(self.anything() if self.random.random() < 0.4 else self.other_action())
        self.history = [*self.history[-200:], *raws]
        is_proposed = self.random.random() < 0.3
        if is_proposed:
            raws = self.through_a_mempool(raws)
        if fence := self.chain.machine.fence():
            raws, is_proposed = fence, False
        self.transactions += 0 if fence else len(raws)
        evidence = [] if is_proposed else self.evidence()
        block = self.chain.next_block(*raws, after_ms=self.gap(), evidence=evidence)
        block.signers.extend(self.signers())
        before, first_try = self.chain.machine.head, self.fault(block)
        result = self.chain.apply(block)  # this checks the supply
        assert first_try in (None, result.head)
        assert 0 <= result.head.running_time - before.running_time <= 5_000
        # What was checked runs, unless it or an earlier nonce has expired since.
        is_proposed &= all(outcome.reason != "EXPIRED" for outcome in result.outcomes)
        assert not is_proposed or all(isinstance(o, Receipt) for o in result.outcomes)
        self.tell_the_engine(result.power_changes)
        self.check_records(result.writes)
        self.count(raws, result.outcomes)

    def other_action(self):
        choice, sign = self.random.choice, self.chain.sign
        who, other = choice(self.people + STRANGERS), choice(STRANGERS[:3] + STRANGERS)
        name, part = f"s{self.random.randrange(40)}", b"%d" % self.random.randrange(60)
        seat = {"schema": name, "role": choice([1, 2])}
        driver, node = choice(self.drivers), choice(NODE_KEYS)
        consent = transactions.node_consent(CHAIN_ID, choice([who, who, who, other]).address)
        first_seal = {"schema": name, "round": choice([1, 2]), "phase": 1, "digest": bytes(32)}
        makers = [
            lambda: sign(BANKER, transfer={"recipient": who.address, "amount": tokens(60)}),
            lambda: sign(
                who, **{choice(["stake", "unstake"]): {"amount": tokens(choice([1, 50]))}}
            ),
            lambda: sign(who, register={"name": choice([name, "Not a name"])}),
            lambda: sign(who, store_basis_part={"data": part}),
            lambda: sign(who, create_schema={"definition": self.definition(name, part)}),
            lambda: sign(who, **{choice(["join", "join", "leave"]): seat}),
            lambda: sign(who, seal=first_seal),
            lambda: sign(who, **{choice(["authorise", "revoke"]): {"operator": other.address}}),
            lambda: sign(other, account=who.address, pass_round=self.turn(driver)),
            lambda: sign(other, account=who.address, stake={"amount": 1}),
            lambda: sign(
                who, register_node={"node_key": node.public, "signature": node.sign(consent)}
            ),
        ]
        return choice(makers)()

    def turn(self, driver):
        return {"schema": driver.name, "round": driver.opening(b"").round}

    def definition(self, name, part):
        choice = self.random.choice
        allowed = tuple(who.address for who in self.random.sample(self.people, choice([0, 0, 5])))
        schema = make_schema(
            name,
            rules={"agent_seats": choice([0, 2, 3]), "validator_seats": 1, "interval_ms": 60_000},
            candidates=choice([(0, 1, 2, 3, 4)] * 3 + [(0, 1, 1, 3, 4)]),
            basis_parts=(sha256(part),),
            allowed_agents=choice([allowed] * 5 + [("pc1",)]),
        )
        return wire.encode(schema.to_wire()) + choice([b""] * 9 + [b"\x78\x01"])

    def through_a_mempool(self, raws):
        pool = Mempool(self.chain.machine)
        for verified in transactions.verify_each(raws, CHAIN_ID).values():
            if not isinstance(verified, Rejected):
                pool.offer(verified)
        return pool.proposal()

    def evidence(self):
        """Against a seated node, a stranger or one that is slashed already, and perhaps twice."""
        if self.random.random() > 0.03:
            return []
        suspects = [*self.voters, self.random.choice(NODE_KEYS).public]
        accused = self.random.choices(suspects, k=self.random.choice([1, 2]))
        return [pb.Evidence(node_id=bytes.fromhex(node_id(public))) for public in accused]

    def signers(self):
        return []

    def gap(self):
        gap = self.random.choices([0, 1, 500, 4_000, YEAR_MS], [2, 2, 4, 4, 1])[0]
        self.faults.update({0: ["a clock that stands still"], YEAR_MS: ["a jump"]}.get(gap, []))
        return gap

    def fault(self, block):
        """Perhaps something goes wrong before the block. Returns its head, if it was executed."""
        chain, head = self.chain, None
        kinds = ["a restart", "a crash before the commit", "another proposal", "a clock gone back"]
        if self.random.random() < 0.9:
            return None
        self.faults[kind := self.random.choice(kinds)] += 1
        if kind == "a clock gone back":
            with pytest.raises(Fault, match="its time"):
                chain.machine.finalize(chain.next_block(*block.transactions, after_ms=-1))
        elif kind == "another proposal":
            chain.machine.finalize(chain.next_block(*reversed(block.transactions), after_ms=4_000))
        else:
            head = None if kind == "a restart" else chain.machine.finalize(block).head
            chain.restart()
        return head

    def tell_the_engine(self, changes):
        """CometBFT halts at a key given twice, the removal of a stranger, or an empty set."""
        assert len({change.public_key for change in changes}) == len(changes)
        for change in changes:
            if change.power:
                self.voters[change.public_key] = change.power
            else:
                del self.voters[change.public_key]
        assert self.voters

    def check_records(self, writes):
        assert all(holding.amount >= 0 for holding in writes[Holding].values())
        assert len(self.chain.scan(NodeSeat)) <= MAX_NODES
        assert len(self.chain.scan(Seat, "first", pb.ROLE_AGENT)) <= 4
        for bank in writes[CurrentBank].values():
            assert self.chain.scan(Progress, bank.schema)[0].bank_id == sha256(bank.data)

    def summary(self):
        return {}

    def count(self, raws, outcomes):
        for raw, outcome in zip(raws, outcomes, strict=True):
            if outcome.reason:
                self.reasons[str(outcome.reason)] += 1
            else:
                body = pb.Body.FromString(pb.Transaction.FromString(raw).body)
                self.done[body.action.WhichOneof("kind")] += 1


def run(path, seed, transactions, kind=WideSimulation, version=1):
    """Put at least that many in blocks, and then replay the ledger. Returns what happened."""
    with closing(CountingChain(path, version)) as chain:
        simulation = kind(chain, seed)
        while simulation.transactions < transactions:
            simulation.step()
        replayed = audit(chain.store)
        assert replayed.head == chain.machine.head
        return replayed.head.state_hash.hex(), {
            "history": Counter(transactions=replayed.transactions, blocks=replayed.head.height),
            "last protocol": Counter([str(chain.machine.version)]),
            "actions done": simulation.done,
            "refusals": simulation.reasons,
            "faults": simulation.faults,
            "rounds": _labelled(pb.Outcome, simulation.outcomes()),
            "payouts": _labelled(pb.Cause, simulation.causes()),
            **simulation.summary(),
        }


def _labelled(enum, counts):
    return Counter({wire.label(enum.DESCRIPTOR, value): count for value, count in counts.items()})
