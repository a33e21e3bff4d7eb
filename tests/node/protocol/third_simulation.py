"""Seeded traffic with all that protocol 3 adds, and the upgrade to it. See scripts/simulate.

Protocol 2 gets the new fields too, and must refuse them.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from priorchain import v1 as pb
from priorchain.chain import transactions
from priorchain.node.protocol.pools import life_of
from priorchain.node.protocol.revotes import check_revotes, history_in
from priorchain.node.protocol.schemas import progress_of
from priorchain.node.protocol.terms import charter_of
from priorchain.priors.pay import CHECKS
from priorchain_ledger.hashing import sha256
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Seat
from tests.in_process import BANKER, CHAIN_ID, SeatedSchema, tokens
from tests.node.protocol.second_simulation import ADMINS, SecondSimulation
from tests.node.protocol.wide_simulation import WideSimulation, run


class ThirdSimulation(SecondSimulation):
    last_version = 3

    def __init__(self, chain, seed):
        super().__init__(chain, seed)
        self.paying, self.founded = None, 0

    def step(self):
        if self.paying and self.chain.read(life_of, self.paying.name).closed:
            self.retire()
        if self.chain.machine.version == 3 and self.governed and self.paying is None:
            self.found_one_that_pays_for_work()
        super().step()

    def found_one_that_pays_for_work(self):
        self.founded += 1
        fields = {"admins": tuple(admin.address for admin in ADMINS), "approvals": 1}
        self.paying = SeatedSchema(
            self.chain, name=f"work{self.founded}", fields=fields, pays_for_work=True
        )
        self.drivers.append(self.paying)
        self.people += self.paying.agents + self.paying.validators
        self.by_address |= {who.address: who for who in self.people}

    def retire(self):
        assert not self.chain.held(self.paying.name, Pool.REWARDS)
        assert not self.chain.scan(Seat, self.paying.name)
        self.drivers.remove(self.paying)
        gone = self.paying.agents + self.paying.validators
        self.people, self.paying = [who for who in self.people if who not in gone], None

    def seal(self, driver, who, phase):
        if phase != pb.PHASE_VALIDATE or self.random.random() > (
            0.9 if driver is self.paying else 0.1
        ):
            return super().seal(driver, who, phase)
        count, choices = len(driver.ballot()), self.random.choices
        checks = self.random.choice([[5] * CHECKS] * 6 + [choices([-9, 9], k=CHECKS), [5]])
        gains = choices([-50_000, 900, 30_000], [1, 3, 3], k=count)
        ballot = pb.Ballot(gains=gains, work=choices([True, False], k=count), checks=checks)
        opening = driver.opening(ballot, phase)
        self.openings[transactions.seal_digest(CHAIN_ID, who.address, opening)] = opening
        return driver.sealed(who, opening)

    def turns(self, driver):
        raws = super().turns(driver)
        if driver is (self.paying or self.governed) and self.random.random() < 0.06:
            raws += self.third_change(driver)
        return raws

    def third_change(self, driver):
        name, sign = driver.name, self.chain.sign
        request = {"schema": name, "number": self.chain.read(charter_of, name).proposals + 1}
        if self.random.random() < 0.3:
            funding = sign(BANKER, fund={"schema": name, "amount": tokens(7) + 1})
            return (
                [funding, sign(ADMINS[0], propose=request | {"change": {"close": {}}})]
                if driver is self.paying or self.chain.machine.version < 3
                else []
            )
        who = [self.random.choice(self.people).address]
        last = max(self.chain.read(progress_of, name).closed_rounds - self.random.randrange(2), 0)
        bank = self.chain.read(lambda ledger: history_in(ledger, name).without(who, last).encode())
        forget = {"addresses": who, "round": last, "bank_parts": [sha256(bank)]}
        stored = sign(ADMINS[0], store_basis_part={"data": bank})
        return [stored, sign(ADMINS[0], propose=request | {"change": {"forget": forget}})]

    def summary(self):
        verdicts = self.chain.read(lambda ledger: [one.is_right for one in check_revotes(ledger)])
        assert all(verdicts)
        return {
            "third protocol": Counter(
                {"schemas that pay for work": self.founded, "forgettings": len(verdicts)}
            )
        }


RUNS = {
    "1": (WideSimulation, 1),
    "1-2": (SecondSimulation, 1),
    "2": (SecondSimulation, 2),
    "2-3": (ThirdSimulation, 2),
    "3": (ThirdSimulation, 3),
}


def main():
    parser = argparse.ArgumentParser(prog="scripts/simulate", description=__doc__.split("\n")[0])
    parser.add_argument("seeds", type=int, nargs="?", default=1, help="how many seeds to run")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--transactions", type=int, default=20_000, help="in blocks, for each seed")
    parser.add_argument("--protocol", choices=RUNS, default="2-3", help="2-3 upgrades on the way")
    options, totals = parser.parse_args(), {}
    for seed in range(options.first, options.first + options.seeds):
        print(f"seed {seed}: ", end="", flush=True)  # first, so that a failure shows its seed
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "ledger.db")
            state_hash, counts = run(path, seed, options.transactions, *RUNS[options.protocol])
        print(state_hash)
        for title, found in counts.items():
            totals.setdefault(title, Counter()).update(found)
    for title, counts in totals.items():
        print(f"\n{title}:", ", ".join(f"{name} {n:,}" for name, n in counts.most_common()))


if __name__ == "__main__":
    main()
