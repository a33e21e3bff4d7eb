"""A network from protocol 1 is upgraded, and its admins then run a schema, on a real node."""

import pytest

from priorchain import v1 as pb
from priorchain.chain.genesis import Genesis
from tests.cli.conftest import Terminal
from tests.in_process import bank_of, prior
from tests.live import LiveSchema, eventually
from tests.member import checkpoints


@pytest.fixture
def start(new_devnet, capsys, stack):
    def start(version):
        devnet = new_devnet(1, up=False)
        file = devnet.nodes[0].genesis_file
        genesis = Genesis.load(file).model_copy(update={"protocol_version": version})
        genesis.save(file, overwrite=True)
        devnet.up()
        client = stack.enter_context(devnet.nodes[0].client())
        return devnet, client, Terminal(devnet.folder.parent, capsys)

    return start


def member(terminal, stake):
    key = terminal.new_key(1_000)
    terminal("register", key)
    terminal("stake", key, stake)
    return key


def test_an_owner_signals_and_transactions_then_expire(start):
    devnet, client, terminal = start(1)
    terminal("keys", "import", "owner", devnet.nodes[0].key_file)
    assert terminal("faucet", "owner", 1)["receipt"]["expires"] == 0
    assert "owns no node" in terminal.fails("upgrade", "signal", terminal.new_key(1))
    create = ("schema", "create", "new", "--key", "owner", "--model", "any", "--sample", "any")
    assert "a new schema needs protocol 2" in terminal.fails(*create)
    assert "needs the signal of the orderer's owner" in terminal.text("upgrade", "status")

    terminal("upgrade", "signal", "owner", "--delay", 1_000)
    assert "Protocol 2 starts at height" in terminal.text("upgrade", "status")
    terminal("revoke", "owner", terminal.fails("upgrade", "signal", "owner").split()[-1])
    height = terminal("upgrade", "signal", "owner", "--delay", 4)["start_height"]
    eventually(lambda: client.status().protocol_version == 2)

    assert terminal("upgrade", "status")["since_height"] == height
    terminal("upgrade", "signal", "owner", "--delay", 1)
    eventually(lambda: client.status().protocol_version == 3)
    assert "the newest" in terminal.fails("upgrade", "signal", "owner")
    assert "no node in jail" in terminal.fails("unjail", "owner")
    assert terminal("faucet", "owner", 1)["receipt"]["expires"] > 600_000


def test_admins_admit_retime_roll_back_and_expel(start, tmp_path):
    devnet, client, terminal = start(2)
    ann, ben, cy = (member(terminal, stake) for stake in (100, 100, 201))
    admins = tuple(terminal("keys", "show", key)["address"] for key in (ann, ben))
    live = LiveSchema(client, devnet, tmp_path, admins=admins, approvals=2)
    name = live.name

    def decide(*change):
        proposed = terminal("schema", "propose", name, "--key", ann, *change)
        assert f"{proposed['proposal']}  " in terminal.text("schema", "show", name)
        approved = terminal("schema", "approve", name, proposed["proposal"], "--key", ben)
        assert (proposed["status"], approved["status"]) == ("open", "enacted")

    live.play(rounds=2)
    decide("--rollback", 1)
    assert client.round(name).outcome == pb.OUTCOME_ROLLED_BACK
    assert live.play().number == 4
    assert (client.bank(name, 3), client.bank(name)) == (bank_of(prior()), bank_of(prior(), 2))

    join = ("schema", "join", name, "--as", "validator", "--key")
    terminal(*join, ann)
    (warning,) = (line for line in terminal(*join, cy)["warnings"] if "void" in line)
    assert f"while {cy} is absent: the other validators hold 200 of 401" in warning
    assert any(cy in line for line in terminal("status", ann)["warnings"])
    decide("--expel", cy)
    assert terminal.fails(*join, cy).startswith("NOT_AUTHORISED")
    decide("--allow", cy, "--as", "validator")
    terminal(*join, cy)
    decide("--grace", 30, "--interval", 1.5)
    decide("--approvals", 1)
    shown = terminal("schema", "show", name)
    assert (shown["grace_ms"], shown["rules"]["interval_ms"]) == (30_000, 1_500)
    assert (shown["approvals"], len(shown["expelled_agents"]), shown["proposals"]) == (1, 1, [])
    assert "roll the bank back to round 1" in terminal.text("schema", "proposals", name)

    for arguments, cause in [
        (["--key", ann], "propose one change"),
        (["--key", ann, "--rollback", 0, "--expel", ben], "propose one change"),
        (["--key", ann, "--grace", "nan"], "--grace"),
        (["--key", ann, "--approvals", 3], "needs as many admins"),
        (["--key", ann, "--rollback", 99], "no closed round 99"),
        (["--key", cy, "--expel", ann], "not an admin"),
    ]:
        assert cause in terminal.fails("schema", "propose", name, *arguments)
    assert "no proposal 9" in terminal.fails("schema", "approve", name, 9, "--key", ann)


def test_a_bank_is_measured_on_a_new_model_and_carried_over(start, tmp_path):
    *_, terminal = start(2)
    key, text = member(terminal, 100), tmp_path / "text.jsonl"
    lines = (f'{{"prompt": "Is boiler {n} cold?", "completion": " one two"}}' for n in range(80))
    text.write_text("\n".join(lines))
    first = checkpoints.save(tmp_path / "first")
    second = checkpoints.save(tmp_path / "second", config={"initializer_range": 0.03})

    def create(name, model, *options):
        common = ("--key", key, "--model", model, "--sample", text, "--interval", 0)
        return "schema", "create", name, *common, *options

    old = terminal(
        *create(
            "old",
            first,
            "--kind",
            "adapter",
            "--rank",
            2,
            "--fund",
            5,
            "--no-privacy",
            "--no-admins",
        )
    )
    assert (old["pool"], old["admins"], old["grace_ms"]) == ("5", [], 300_000)
    assert old["rules"]["min_signal"] > 0
    assert "leave out --rank" in terminal.fails(
        *create("new", second, "--from", "old", "--rank", 2)
    )

    new = terminal(*create("new", second, "--from", "old", "--admin", key, "--grace", 20))
    assert (new["kind"], new["origin"]["bank_id"]) == ("adapter", old["bank_id"])
    assert new["model_fingerprint"] != old["model_fingerprint"]
    assert (new["carried_bank"]["helps"], new["approvals"], new["grace_ms"]) == (False, 1, 20_000)
