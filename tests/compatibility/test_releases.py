"""What releases have stored. If a test here fails, mend the code or migrate: never the files."""

import json
import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
import torch
from google.protobuf import proto
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from priorchain import v1 as pb
from priorchain.chain.genesis import Genesis
from priorchain.chain.keys import Key
from priorchain.client import Trust
from priorchain.member.serving.portable import PortableBank
from priorchain.node.devnet.ports import free_endpoint
from priorchain.node.protocol import Machine, snapshots
from priorchain.node.protocol.audit import audit
from priorchain.node.server.backups import restore
from priorchain.node.server.config import Config
from priorchain.node.server.home import NodeHome
from priorchain.roles import Journal
from priorchain_ledger.records import KINDS, ClosedRound, Payout
from priorchain_ledger.store import Store
from tests.compatibility import commands, defaults, refusals
from tests.compatibility.record import PASSPHRASE, record_chains
from tests.in_process import ALICE, CHAIN_ID, NODE, bank_of, prior, tokens
from tests.live import running

HERE = Path(__file__).parent
RELEASES = sorted(image.parent for image in HERE.glob("*/api.binpb"))
CHAINS = sorted(ledger.parent for ledger in HERE.glob("*/*/ledger.db"))
FIRST = HERE / "0.1"


def name_of(path):
    return str(path.relative_to(HERE))


def recorded(pattern):
    return sorted(HERE.glob(f"*/{pattern}"))


def blocks_in(chain):
    with (chain / "blocks.binpb").open("rb") as file:
        return list(iter(lambda: proto.parse_length_prefixed(pb.Block, file), None))


def hashes_in(chain):
    return json.loads((chain / "hashes.json").read_text())


def opened(chain, tmp_path):
    return closing(Store(Path(shutil.copy(chain / "ledger.db", tmp_path / f"{chain.name}.db"))))


@pytest.mark.parametrize("chain", CHAINS, ids=name_of)
def test_its_blocks_replay_to_the_same_hashes(chain, tmp_path):
    genesis = Genesis.load(chain / "genesis.json")
    with closing(Store(tmp_path / "new.db")) as store, closing(Machine(store, genesis)) as machine:
        heads = [machine.head]
        for block in blocks_in(chain):
            machine.finalize(block)
            heads.append(machine.commit().head)
    assert [head.state_hash.hex() for head in heads] == hashes_in(chain)


@pytest.mark.parametrize("chain", CHAINS, ids=name_of)
def test_its_ledger_opens_with_every_row_as_a_replay_gives_it(chain, tmp_path):
    with opened(chain, tmp_path) as store:
        result = audit(store)
    assert result.genesis == Genesis.load(chain / "genesis.json")
    assert result.head.state_hash.hex() == hashes_in(chain)[-1]


@pytest.mark.slow
def test_a_node_serves_the_first_ledger_and_carries_it_on(tmp_path):
    chain, home = FIRST / "embedded", NodeHome(tmp_path)
    for file in (home.ledger_file, home.genesis_file):
        shutil.copy(chain / file.name, file)
    NODE.save(home.key_file, None)
    Config(listen=free_endpoint()).save(home.config_file)
    with (
        running(home),
        home.client(patience=90, trust=Trust.genesis(home.genesis_file, expires=False)) as client,
    ):
        assert client.stake(ALICE, tokens(1)).height >= len(hashes_in(chain))
        first, latest = client.bank("code", 15), client.bank("code")
    assert first.values.tolist() == [[2_000, -2_000, 0, 0, 2_000]] * 2
    assert (latest.values - first.values).tolist() == [[-1_000, 1_000, 0, 0, 0]] * 2


@pytest.mark.parametrize("release", RELEASES, ids=name_of)
def test_its_backup_is_restored(release, tmp_path):
    home = NodeHome(tmp_path)
    home.initialise(Config())
    restore(home, release / "embedded", on_blocks=lambda count: None)
    with closing(Store(home.ledger_file)) as store, store.snapshot() as ledger:
        assert ledger.head().state_hash.hex() == hashes_in(release / "embedded")[-1]


@pytest.mark.parametrize("file", recorded("*/snapshot.bin"), ids=name_of)
def test_its_snapshot_is_accepted(file, tmp_path):
    *earlier, last = hashes_in(file.parent)
    trusted = {"height": len(earlier), "state_hash": bytes.fromhex(last)}
    genesis = snapshots.restore(tmp_path / "new.db", [file.read_bytes()], **trusted)
    assert genesis == Genesis.load(file.with_name("genesis.json"))


@pytest.mark.parametrize("file", recorded("refusals.json"), ids=name_of)
def test_odd_transactions_get_the_verdicts_that_they_got(file, tmp_path):
    for name, case in json.loads(file.read_text()).items():
        for version, expected in enumerate(case["verdicts"], start=1):
            ledger = tmp_path / f"{name} {version}.db"
            assert refusals.verdict(bytes.fromhex(case["bytes"]), version, ledger) == expected, name


def unpacked(release, folder):
    with tarfile.open(HERE / release / "home.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return commands.working_in(folder)


def test_the_home_of_0_2_carries_on_with_cometbft_keys_budgets_and_exports(tmp_path, cometbft):
    with unpacked("0.2", tmp_path):
        commands.run("devnet up")
        export = PortableBank.load("bank.safetensors")
        assert commands.run("query bank chats --verify")["id"] == export.bank.id.hex()
        for name in ("bank.safetensors", "peft"):
            assert "from before release 0.3" in commands.run(f"verify {name}")["error"]["message"]
        run = "member run chats --key ann --text chats.jsonl --rounds 1"
        assert "states no privacy, so choose" in commands.run(run)["error"]["message"]
        ran = commands.run(f"{run} --no-privacy")
        assert (ran["burned"], commands.run("query round chats")["number"]) == ("0", 3)
        before = commands.run("privacy")["budgets"]
        assert [budget["releases"] for budget in before] == [1, 2]
        assert commands.run(commands.PRIVATE_ROUND)["rounds"] == 1
        agent, validator = commands.run("privacy")["budgets"]
        assert (agent["releases"], validator) == (2, before[1])
        assert agent["noise_multiplier"] == before[0]["noise_multiplier"]


@pytest.mark.model
def test_the_home_of_0_3_carries_on_with_its_choices_releases_and_proofs(tmp_path, cometbft):
    with unpacked("0.3", tmp_path):
        commands.run("devnet up")
        for name in ("bank.safetensors", "peft", "desks.safetensors"):
            assert "error" not in commands.run(f"verify {name}")
        asked = "classify --bank desks.safetensors --prompt 'The invoice is wrong.'"
        assert commands.run(asked)["labels"] == ["south"]
        ran = commands.run("member run chats --key ann --text chats.jsonl --rounds 1")
        assert (ran["burned"], commands.run("query round chats")["number"]) == ("0", 3)

        spent = commands.run("privacy")["budgets"]
        commands.run("schema propose desks --key ann --rollback 0")
        assert commands.run(commands.CLASSIFIER_ROUND)["rounds"] == 1
        assert commands.run("privacy")["budgets"] == spent
        assert commands.run(commands.PRIVATE_ROUND)["rounds"] == 1
        assert commands.run("privacy")["budgets"] != spent


@pytest.mark.parametrize("release", RELEASES, ids=name_of)
def test_its_other_files_open(release):
    assert Key.load(release / "key.pem", PASSPHRASE).address == ALICE.address
    config = Config.load(release / "node.toml")
    assert (config.orderer, config.tls.mutual) == ("tls://example.org:3", True)
    assert config.limits.calls_per_second == 7

    journal = Journal.under(release, CHAIN_ID, "code", ALICE.address, pb.ROLE_AGENT)
    assert (journal.recall().at_risk, journal.opening(b"seal").content) == (3, prior().data)

    export = PortableBank.load(release / "bank.safetensors")
    assert (export.bank, export.round, export.strength) == (bank_of(prior()), 4, 0.5)
    assert export.basis.features(torch.tensor([[2.0, 1.0]])).tolist() == [[1.0, 1.0]]


def held_in(release, tmp_path):
    """The kinds of record, causes, outcomes and actions in a release's chains."""
    records, raws = [], set()
    for chain in (ledger.parent for ledger in release.glob("*/ledger.db")):
        raws |= {raw for block in blocks_in(chain) for raw in block.transactions}
        with opened(chain, tmp_path) as store, store.snapshot() as ledger:
            records += [record for kind in KINDS for record in ledger.scan(kind)]
    rounds = [pb.Round.FromString(r.data) for r in records if isinstance(r, ClosedRound)]
    envelopes = map(pb.Transaction.FromString, raws - {b"junk", b"2", b"3"})  # and fences
    return (
        {record.kind for record in records},
        {record.cause for record in records if isinstance(record, Payout)},
        {record.outcome for record in rounds},
        {pb.Body.FromString(envelope.body).action.WhichOneof("kind") for envelope in envelopes},
    )


@pytest.mark.parametrize("release", RELEASES, ids=name_of)
def test_its_ledgers_hold_every_kind_of_thing_that_it_had(release, tmp_path):
    files = FileDescriptorSet.FromString((release / "api.binpb").read_bytes()).file
    enums = {e.name: {v.number for v in e.value} - {0} for file in files for e in file.enum_type}
    (action,) = (m for file in files for m in file.message_type if m.name == "Action")
    copy = shutil.copy(release / "embedded/ledger.db", tmp_path / "unmigrated.db")
    with closing(sqlite3.connect(copy)) as database:
        tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    kinds, *rest = held_in(release, tmp_path)
    assert kinds >= tables & {kind.kind for kind in KINDS} >= {"holding", "block"}
    assert rest == [enums["Cause"], enums["Outcome"], {field.name for field in action.field}]


@pytest.mark.slow
def test_the_next_release_would_record_every_kind_of_thing(tmp_path):
    """So whoever adds a kind is told to put it in a recorded story."""
    (release := tmp_path / "next").mkdir()
    record_chains(release)
    assert held_in(release, tmp_path) == (
        {kind.kind for kind in KINDS},
        set(pb.Cause.values()) - {0},
        set(pb.Outcome.values()) - {0},
        set(pb.Action.DESCRIPTOR.fields_by_name),
    )


@pytest.mark.parametrize("file", recorded("defaults.json"), ids=name_of)
def test_its_files_mean_what_they_meant_wherever_they_are_silent(file):
    now = defaults.current()
    for kind, values in json.loads(file.read_text()).items():
        assert values.items() <= now[kind].items(), kind
