"""Chains with some history behind them, and their snapshots."""

from contextlib import closing
from functools import partial

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain.node.protocol import charters, pruning, snapshots
from priorchain.node.protocol.schemas import progress_of
from priorchain.simulation.chain import LocalChain
from tests.in_process import NODE, SeatedSchema, prior


def expiring(chain, lifetime_ms=10_000):
    """From now on its transactions expire, as those of today's clients do."""
    sign = partial(type(chain).sign, chain)

    def with_expiry(signer, **fields):
        return sign(signer, **{"expires": chain.machine.head.running_time + lifetime_ms} | fields)

    chain.sign = with_expiry
    return chain


def play(driver, rounds):
    """Accepted rounds, in which no two priors are alike. Returns their records."""
    first = driver.chain.machine.head.height * 10
    return [
        driver.whole_round(
            {who: prior(scale=first + 10 * n + i) for i, who in enumerate(driver.agents)}
        )
        for n in range(rounds)
    ]


def prune(chain, keep=0):
    while pruning.prune(chain.store, chain.machine.head.height - keep):
        pass


def snapshot_of(chain):
    return chain.read(lambda ledger: b"".join(snapshots.write(ledger)))


def restore(chain, path, data, **options):
    head = chain.machine.head
    trusted = {"height": head.height, "state_hash": head.state_hash}
    return snapshots.restore(path, [data] if isinstance(data, bytes) else data, **trusted | options)


def joined(chain, path):
    return closing(LocalChain(path, restore(chain, path, snapshot_of(chain)), NODE))


def mirror(chain, *others):
    """From now on the others execute each of its blocks, and must agree on every result."""
    apply = chain.apply

    def apply_to_all(block):
        result = apply(block)
        for other in others:
            theirs = other.apply(block)
            assert theirs.head == result.head
            assert list(map(_verdict, theirs.outcomes)) == list(map(_verdict, result.outcomes))
        return result

    chain.apply = apply_to_all


def _verdict(outcome):
    return type(outcome), outcome.reason, getattr(outcome, "fee", None)


def governed(chain, name="ruled", origin=None):
    """A schema with one agent and one validator, whose founder is its only admin."""
    create = chain.create

    def with_admin(creator, schema):
        definition = schema.to_wire()
        definition.admins.append(creator.address)
        definition.approvals = 1
        if origin:
            progress = chain.read(progress_of, origin)
            source = {"round": progress.last_accepted, "bank_id": progress.bank_id}
            definition.origin.CopyFrom(pb.Origin(schema=origin, **source))
        chain.send(creator, create_schema={"definition": wire.encode(definition)})

    chain.create = with_admin
    driver = SeatedSchema(chain, agents=1, validators=1, name=name)
    chain.create = create
    return driver


def propose(driver, **change):
    number = driver.chain.read(charters.describe, driver.name).proposals + 1
    driver.chain.send(
        driver.founder, propose={"schema": driver.name, "number": number, "change": change}
    )
    driver.chain.block()


def roll_back(driver, number):
    driver.chain.send(
        driver.founder, store_basis_part={"data": (bank := driver.bank(number)).encode()}
    )
    propose(driver, rollback={"round": number, "bank_parts": [bank.id]})
