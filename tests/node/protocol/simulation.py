"""Seeded random traffic, valid and not. Run as a module, it prints each block's state hash."""

import random
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

from priorchain import v1 as pb
from priorchain.chain import transactions
from priorchain_ledger import Rejected
from priorchain_ledger.records import ClosedRound, OpenRound, Payout
from tests.in_process import BANKER, CHAIN_ID, Chain, SeatedSchema, prior, tokens

BLOCKS = 400


class Simulation:
    def __init__(self, chain, seed):
        self.chain, self.random = chain, random.Random(seed)
        self.drivers = [
            SeatedSchema(chain, agents=[100, 200, 300, 400], name="first", pool=300, agent_seats=4),
            SeatedSchema(chain, validators=[100, 200, 300, 300], name="second", interval_ms=3_000),
        ]
        self.people = [who for driver in self.drivers for who in driver.agents + driver.validators]
        self.by_address = {who.address: who for who in self.people}
        self.openings, self.history, self.reasons = {}, [b"junk"], Counter()

    def step(self):
        raws = [raw for driver in self.drivers for raw in self.turns(driver)]
        raws += [self.anything() for _ in range(self.random.randrange(3))]
        self.random.shuffle(raws)
        for raw in raws[:2]:  # checking must not disturb the block
            try:
                self.chain.check(raw)
            except Rejected:
                continue
        gap = self.random.choice([0, 1, 500, 4_000, 3_600_000])
        result = self.chain.block(*raws, after_ms=gap)  # this checks the supply
        self.reasons.update(outcome.reason for outcome in result.outcomes)
        self.history += raws
        return result.head.state_hash.hex()

    def turns(self, driver):
        if not self.chain.scan(OpenRound, driver.name):
            return [self.seal(driver, self.random.choice(driver.agents), pb.PHASE_SUBMIT)]
        round, raws = driver.round(), []
        for who in (self.by_address[a] for a in round.awaited if self.random.random() < 0.6):
            if round.window == pb.WINDOW_OPEN:
                turns = [*round.submissions, *round.validations, *round.appraisals]
                seals = [self.openings.get(t.seal) for t in turns if t.address == who.address]
                (opening,) = (o for o in seals if o and o.phase == round.phase)
                raws.append(self.chain.sign(who, open=opening))
            elif round.phase == pb.PHASE_SUBMIT and self.random.random() < 0.15:
                raws.append(
                    self.chain.sign(who, pass_round={"schema": driver.name, "round": round.number})
                )
            else:
                raws.append(self.seal(driver, who, round.phase))
        return raws

    def seal(self, driver, who, phase):
        if self.random.random() < 0.04:
            content = b"\xff"
        elif phase == pb.PHASE_SUBMIT:
            content = prior(
                "+" + "".join(self.random.choices("+-0", k=4)), self.random.randrange(9_999)
            )
        elif phase == pb.PHASE_VALIDATE:
            content = self.random.choices(
                [-50_000, 0, 900, 30_000], [2, 1, 3, 3], k=len(driver.ballot())
            )
        else:
            content = [self.random.choice([0, 5_000])] * 7
        opening = driver.opening(content, phase)
        self.openings[transactions.seal_digest(CHAIN_ID, who.address, opening)] = opening
        return driver.sealed(who, opening)

    def anything(self):
        choice, driver = self.random.choice, self.random.choice(self.drivers)
        who, amount = choice(self.people), choice([0, 1, tokens(3), tokens(40), 2**64 - 1])
        seat = {"schema": driver.name, "role": choice([0, 1, 1, 2])}
        flipped = bytearray(choice(self.history))
        flipped[self.random.randrange(len(flipped))] ^= 1
        makers = [
            lambda: self.chain.sign(
                BANKER, transfer={"recipient": who.address, "amount": tokens(90)}
            ),
            lambda: self.chain.sign(
                who, transfer={"recipient": choice(self.people).address, "amount": amount}
            ),
            lambda: self.chain.sign(who, stake={"amount": amount}),
            lambda: self.chain.sign(who, unstake={"amount": min(amount, tokens(3))}),
            lambda: self.chain.sign(who, fund={"schema": driver.name, "amount": amount}),
            lambda: self.chain.sign(who, join=seat),
            lambda: self.chain.sign(who, **{choice(["leave", "join", "join"]): seat}),
            lambda: self.chain.sign(who, open=driver.opening(prior(), choice([1, 2, 3]))),
            lambda: self.chain.sign(who, nonce=self.random.randrange(50), stake={"amount": 1}),
            lambda: choice(self.history),
            lambda: bytes(flipped),
        ]
        return choice(makers)()

    def outcomes(self):
        return Counter(pb.Round.FromString(r.data).outcome for r in self.chain.scan(ClosedRound))

    def causes(self):
        return Counter(payout.cause for payout in self.chain.scan(Payout))


def new_chain(path):
    return closing(Chain(path, fee="0.001", fee_per_byte="0.000001"))


if __name__ == "__main__":
    with new_chain(Path(sys.argv[1])) as chain:
        simulation = Simulation(chain, int(sys.argv[2]))
        for _ in range(BLOCKS):
            print(simulation.step())
