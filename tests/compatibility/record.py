"""Records what this version stores, for later versions to open.

    python -m tests.compatibility.record tests/compatibility/NEW_FOLDER

Do that for each release. A folder that is committed never changes.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import torch
from google.protobuf import proto

from priorchain import v1 as pb
from priorchain.chain import transactions
from priorchain.chain.keys import node_id
from priorchain.member.kinds.logits import LogitsInfo
from priorchain.member.kinds.logits.basis import Basis
from priorchain.member.serving.portable import PortableBank
from priorchain.node.api.limits import Limits
from priorchain.node.server.backups import back_up
from priorchain.node.server.config import Config, TlsFiles
from priorchain.node.server.home import NodeHome
from priorchain.roles import Journal
from priorchain_ledger.hashing import sha256
from priorchain_ledger.records import Head, StoredBlock
from tests.compatibility import commands, defaults, refusals
from tests.compatibility.commands import PASSPHRASE
from tests.in_process import (
    ALICE,
    BOB,
    CHAIN_ID,
    HARMFUL,
    NODE,
    OTHER_NODE,
    WORTHLESS,
    Chain,
    SeatedSchema,
    bank_of,
    key,
    make_schema,
    prior,
    tokens,
)
from tests.node.protocol.history import prune, snapshot_of
from tests.node.protocol.test_admins import Consortium
from tests.node.protocol.test_forgetting import forgetting
from tests.node.protocol.test_pay import ballot, played


def rounds_and_money(chain):
    """Every kind of action, outcome and offence. It ends in the middle of a round."""
    driver = SeatedSchema(chain, agents=[100, 200, 300], validators=1, interval_ms=0)
    first, second, third = driver.agents
    chain.send(ALICE, store_basis_part={"data": b"part"})
    chain.send(ALICE, stake={"amount": tokens(10)})
    chain.send(ALICE, unstake={"amount": tokens(4)})
    chain.block(b"junk", chain.sign(BOB, stake={"amount": tokens(5_000)}))
    for operator in (ALICE, BOB):
        chain.send(first, authorise={"operator": operator.address})
    chain.send(first, revoke={"operator": ALICE.address})

    driver.whole_round(
        {first: prior(), second: prior("+-+-+", 3_000), third: prior("+-00+", 2_000)}
    )
    driver.whole_round(gains={first: HARMFUL}, appraisal=WORTHLESS)
    driver.submit({first: b"malformed", second: prior()}, passing=[third], silent=[second])
    driver.submit()
    chain.wait(30_000)  # nobody validates
    driver.leave(second), driver.leave(third)
    while driver.round().number < 15:
        driver.whole_round({first: prior()}, gains={first: 0})
    driver.whole_round({first: prior("-+000")})

    opening = driver.opening(prior())
    digest = transactions.seal_digest(CHAIN_ID, first.address, opening)
    seal = {"schema": driver.name, "round": opening.round, "phase": opening.phase, "digest": digest}
    chain.send(BOB, account=first.address, seal=seal)
    chain.send(ALICE, unstake={"amount": tokens(1)})


def nodes_and_evidence(chain):
    node = key("late node")
    consent = node.sign(transactions.node_consent(CHAIN_ID, ALICE.address))
    chain.send(ALICE, stake={"amount": tokens(500)})
    chain.send(ALICE, register_node={"node_key": node.public, "signature": consent})
    chain.block(evidence=[pb.Evidence(node_id=bytes.fromhex(node_id(OTHER_NODE.public)), height=1)])


def upgrade_and_admins(chain):
    """All that protocol 2 adds. It ends with a rollback that waits for a round."""
    chain.upgrade()
    for owner in map(chain.enrol, ["returned", "jailed"]):
        consent = owner.sign(transactions.node_consent(CHAIN_ID, owner.address))
        chain.send(owner, register_node={"node_key": owner.public, "signature": consent})
    signers = [bytes.fromhex(node_id(node.public)) for node in (NODE, OTHER_NODE)]
    for _ in range(3):
        chain.block(after_ms=5_000, signers=signers)
    chain.send(key("returned"), unjail={})

    driver = Consortium(chain, min_signal=1_000)
    driver.whole_round()
    driver.decide(admit={"address": ALICE.address})
    driver.decide(rollback=driver.rollback(0))
    driver.whole_round()
    driver.submit()
    driver.validate(by=driver.validators[:2])
    driver.decide(rollback=driver.rollback(2))
    expires = chain.machine.head.running_time + 60_000
    chain.send(ALICE, expires=expires, stake={"amount": 1})


def work_and_forgetting(chain):
    """All that protocol 3 adds."""
    chain.upgrade()
    chain.upgrade()
    driver = Consortium(chain, pays_for_work=True)
    played(driver, ballot(), ballot([True, False, False]), ballot((), ()))
    driver.decide(forget=forgetting(driver, driver.agents[0]))
    driver.decide(close={})


def upgrade_and_rounds(chain):
    chain.upgrade()
    driver = SeatedSchema(chain, agents=1, validators=1)
    for signs in ("+-0+0", "-+000"):
        driver.whole_round({driver.agents[0]: prior(signs)})


def record_chain(folder, engine, story, *, is_pruned=False):
    folder.mkdir()
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Chain(Path(scratch, "db"), engine, fee="0.001", fee_per_byte="0.000001")) as chain,
    ):
        story(chain)
        chain.genesis.save(folder / "genesis.json")
        with (folder / "blocks.binpb").open("wb") as file:
            for stored in chain.scan(StoredBlock)[1:]:
                proto.serialize_length_prefixed(pb.Block.FromString(stored.data), file)
        hashes = [head.state_hash.hex() for head in chain.scan(Head)]
        (folder / "hashes.json").write_text(json.dumps(hashes, indent=0) + "\n")
        if is_pruned:
            (folder / "snapshot.bin").write_bytes(snapshot_of(chain))
            prune(chain)
        chain.store.copy_to(folder / "ledger.db")
    with closing(sqlite3.connect(folder / "ledger.db")) as database:
        database.executescript("PRAGMA page_size = 1024; VACUUM")  # most tables are nearly empty


def record_chains(folder):
    record_chain(folder / "embedded", "embedded", rounds_and_money)
    record_chain(folder / "cometbft", "cometbft", nodes_and_evidence)
    record_chain(folder / "upgraded", "cometbft", upgrade_and_admins)
    record_chain(folder / "third", "embedded", work_and_forgetting)
    record_chain(folder / "pruned", "embedded", upgrade_and_rounds, is_pruned=True)


def record_backup(folder):
    """With a manifest, the folder of a chain is also its backup."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch, "home"))
        back_up(NodeHome(copy), Path(scratch, "backup"))
        shutil.copy(Path(scratch, "backup", "backup.json"), folder)


def record_files(folder):
    ALICE.save(folder / "key.pem", PASSPHRASE)
    tls = TlsFiles(certificate="a.pem", key="b.pem", ca="c.pem", mutual=True)
    places = {"explorer": "[::]:1", "metrics": "localhost:2", "orderer": "tls://example.org:3"}
    Config(tls=tls, limits=Limits(calls_per_second=7), **places).save(folder / "node.toml")
    journal = Journal.under(folder, CHAIN_ID, "code", ALICE.address, pb.ROLE_AGENT)
    journal.remember(text_id="text", at_risk=3)
    journal.keep_opening(b"seal", pb.Open(schema="code", round=3, content=prior().data))

    components, general = torch.tensor([[3, -4]]).to(torch.int8), torch.zeros(0, 0).int()
    basis = Basis(torch.zeros(2), torch.ones(2), components, torch.tensor([0.5]), general).encode()
    schema = make_schema(basis_kind=LogitsInfo.basis_kind, basis_parts=(sha256(basis),))
    PortableBank(schema, basis, bank_of(prior()), 4, 0.5).save(folder / "bank.safetensors")


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    target.mkdir()
    record_chains(target)
    record_backup(target / "embedded")
    record_files(target)
    for part in (refusals, commands):
        with tempfile.TemporaryDirectory() as scratch:
            part.record(target, Path(scratch))
    (target / "defaults.json").write_text(json.dumps(defaults.current(), indent=1) + "\n")
    image = ["buf", "build", "proto", "--exclude-source-info", "--output", target / "api.binpb"]
    subprocess.run(image, check=True)
