"""Seeded traffic with all that protocol 2 adds, and the upgrade to it.

Protocol 1 gets the new fields too, and must refuse them.
"""

from collections import Counter

from priorchain.chain.keys import node_id
from priorchain.chain.signals import Signal
from priorchain.node.protocol.nodes import told_power
from priorchain.node.protocol.schemas import progress_of
from priorchain.node.protocol.terms import charter_of, is_allowed, terms_of
from priorchain.priors.schema import Origin
from priorchain_ledger.hashing import sha256
from priorchain_ledger.records import Approved, Deadline, Jail, Node, OpenRound, Progress, Seat
from tests.in_process import ALICE, BANKER, BOB, NODE, OTHER_NODE, SeatedSchema, tokens
from tests.node.protocol.wide_simulation import STRANGERS, WideSimulation

ADMINS = [ALICE, BOB]
BLOCKS_BEFORE_SIGNALS = 40


class SecondSimulation(WideSimulation):
    last_version = 2

    def __init__(self, chain, seed):
        super().__init__(chain, seed)
        self.governed, self.silent = None, set()
        self.signals_from = chain.machine.head.height + BLOCKS_BEFORE_SIGNALS

    def step(self):
        if self.chain.machine.version >= 2 and self.governed is None:
            self.found_a_consortium()
        super().step()
        self.check_schemas()

    def found_a_consortium(self):
        progress = self.chain.read(progress_of, "first")
        fields = {"admins": tuple(admin.address for admin in ADMINS), "approvals": 2}
        fields["origin"] = Origin("first", progress.last_accepted, progress.bank_id)
        fields["grace_ms"] = 4_500
        self.governed = SeatedSchema(self.chain, name="third", fields=fields, min_signal=500)
        self.drivers.append(self.governed)
        self.people += self.governed.agents + self.governed.validators
        self.by_address = {who.address: who for who in self.everyone()}
        self.voters = self.chain.read(told_power)

    def everyone(self):
        return [*self.people, *STRANGERS, NODE, OTHER_NODE]

    def turns(self, driver):
        """The owners of the nodes signal with the first schema's turns."""
        height, raws = self.chain.machine.head.height, super().turns(driver)
        if (
            driver is self.drivers[0]
            and self.chain.machine.version < self.last_version
            and height > self.signals_from
        ):
            owners = {self.chain.scan(Node, node_id(node))[0].owner for node in self.voters}
            for owner in (who for who in self.everyone() if who.address in owners):
                grant = {"recipient": owner.address, "amount": tokens(1)}
                signal = {
                    "operator": Signal(
                        self.chain.machine.version + 1, self.signals_from + 10
                    ).address
                }
                raws.append(self.chain.sign(BANKER, transfer=grant))
                raws.append(self.chain.sign(owner, authorise=signal))
        return raws

    def other_action(self):
        choice, sign, draw = self.random.choice, self.chain.sign, self.random.random()
        if draw < 0.8:
            return super().other_action()
        if draw < 0.85:
            expires = self.chain.machine.head.running_time + choice([0, 1_000, 60_000, 10**9])
            return sign(choice(self.people), expires=expires, stake={"amount": 1})
        if draw < 0.87:
            jailed = [jail.owner for jail in self.chain.scan(Jail)]
            owners = [who for who in self.everyone() if who.address in jailed]
            return sign(choice(owners or self.people), unjail={})
        name = self.governed.name if self.governed else "first"
        made, admin = self.chain.read(charter_of, name).proposals, choice([*ADMINS, BANKER])
        if draw < 0.93:
            return sign(admin, approve={"schema": name, "number": made})
        if draw < 0.95:
            return sign(BANKER, store_basis_part={"data": self.recent_bank()[1]})
        request = {"schema": name, "number": made + 1, "lifetime_ms": choice([0, 0, 1_000])}
        return sign(admin, propose=request | {"change": self.change()})

    def recent_bank(self):
        driver = self.governed or self.drivers[0]
        number = max(self.chain.read(progress_of, driver.name).last_accepted - 1, 0)
        return number, driver.bank(number).encode()

    def change(self):
        choice, (number, bank) = self.random.choice, self.recent_bank()
        member = {"address": choice(self.people).address, "role": choice([0, 1, 2])}
        return choice([
            {"admit": member},
            {"expel": member},
            {"admins": {"admins": [a.address for a in ADMINS], "approvals": choice([0, 1, 2])}},
            {"timing": {"interval_ms": choice([0, 2_000]), "grace_ms": choice([0, 4_500, 9_000])}},
            {"rollback": {"round": number, "bank_parts": [sha256(bank)]}},
            {"rollback": {"round": number, "bank_parts": [sha256(bank)]}},
        ])  # fmt: skip

    def signers(self):
        """Now and then a node stops or returns. A commit always has over two thirds."""
        if self.random.random() < 0.1:
            self.silent ^= {self.random.choice(list(self.voters))}
        present = [node for node in self.voters if node not in self.silent]
        if 3 * sum(map(self.voters.get, present)) <= 2 * sum(self.voters.values()):
            present = list(self.voters)
        return [bytes.fromhex(node_id(node)) for node in present]

    def check_schemas(self):
        with self.chain.store.snapshot() as ledger:
            deadlines = Counter(deadline.schema for deadline in ledger.scan(Deadline))
            for name in (progress.schema for progress in ledger.scan(Progress)):
                is_busy = ledger.get(OpenRound, name) or ledger.scan(Approved, name)
                assert bool(is_busy) <= deadlines[name] <= 1
            for seat in ledger.scan(Seat, "third"):
                assert is_allowed(ledger, terms_of(ledger, "third"), seat.role, seat.address)
