import json

import pytest

from priorchain.chain.genesis import Genesis
from priorchain_ledger import Reason
from tests.in_process import ALICE, NODE, key, make_genesis, rejected


def test_a_genesis_keeps_its_id_however_it_is_saved(tmp_path):
    file = tmp_path / "genesis.json"
    make_genesis().save(file)
    text = json.dumps(json.loads(file.read_text()), indent="\t", sort_keys=True)
    file.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert Genesis.load(file).id == make_genesis().id != make_genesis(fee="1").id


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda g: g.update(version=2), "version"),
        (lambda g: g.update(protocol_version=4), "protocol_version"),
        (lambda g: g.update(acounts=[]), "acounts"),
        (lambda g: g["accounts"][2].update(balance=1000), "accounts.2.balance: write amounts as"),
        (lambda g: g["accounts"][2].update(balance="1000.000001"), "the limit is 1000000000"),
        (lambda g: g["accounts"][3].update(address=ALICE.address), "listed 2 times"),
        (lambda g: g["accounts"][1].update(node_key=NODE.public.hex()), "listed 2 times"),
        (lambda g: g["accounts"][0].update(node_key="abcd"), "not a public key"),
        (lambda g: g["accounts"][0].update(stake="0.5"), "needs a stake"),
        (lambda g: g["parameters"].update(max_window_ms=2**63 - 1), "max_window_ms"),
        (lambda g: g["parameters"].update(max_window_ms=10), "min_window_ms exceeds"),
    ],
)
def test_a_mistake_in_a_genesis_is_named(tmp_path, edit, cause):
    content = make_genesis().model_dump(mode="json")
    edit(content)
    (tmp_path / "genesis.json").write_text(json.dumps(content))
    with rejected(Reason.BAD_FILE, cause):
        Genesis.load(tmp_path / "genesis.json")


@pytest.mark.parametrize(
    ("engine", "stakes", "tolerated"),
    [
        ("embedded", [1] * 4, 0),
        ("cometbft", [1] * 3, 0),
        ("cometbft", [1] * 4, 1),
        ("cometbft", [1] * 7, 2),
        ("cometbft", [3, 1, 1, 1, 1, 1, 1], 0),
    ],
)
def test_the_failures_tolerated_are_those_of_the_largest_nodes(engine, stakes, tolerated):
    accounts = [
        {"address": node.address, "balance": "0", "stake": str(stake), "node_key": node.public}
        for node, stake in zip(map(key, "abcdefg"), stakes, strict=False)
    ]
    genesis = Genesis(chain_id="test", time_ms=0, engine=engine, accounts=accounts)
    assert genesis.tolerated_failures == tolerated


def test_a_file_that_nests_without_end_is_refused_by_name(tmp_path):
    (tmp_path / "genesis.json").write_text("[" * 100_000)
    with rejected(Reason.BAD_FILE, match="nests too deeply"):
        Genesis.load(tmp_path / "genesis.json")
