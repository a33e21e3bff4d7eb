"""Exports of a real chain's rounds, as they were written and after they were changed."""

import json
import shutil

import gguf
import pytest
import safetensors
from safetensors.torch import load_file, save_file

import priorchain
from priorchain.chain.light import Unverified
from priorchain.member.kinds.exports import BANK_FILE, ORIGIN_FILE, hash_of
from priorchain.node.devnet import Devnet, creation
from priorchain_ledger import Reason
from tests.in_process import rejected
from tests.live import connect, enrolled, set_parameters
from tests.member.checkpoints import pairs

pytestmark = pytest.mark.slow

FORMATS = ["safetensors", "peft", "merged", "gguf"]


@pytest.fixture(scope="module")
def exports(design, tmp_path_factory):
    """Round 2 of 3 in every format, and the options of a reviewer who has only the genesis."""
    folder = tmp_path_factory.mktemp("exports")
    devnet = Devnet(folder / "network")
    creation.create(devnet.folder, 2, "embedded")
    set_parameters(devnet, unbonding_ms=3_600_000)  # so that the genesis does not expire
    genesis = devnet.nodes[0].genesis_file
    with devnet, connect(devnet, 1) as client:
        key = enrolled(client, devnet)
        name = client.account(key.address).name
        priorchain.create_schema(client, key, name, design, interval=0)
        priorchain.Member(client, key, name, pairs(range(80)), home=folder).run(3, no_privacy=True)
        bank = priorchain.load(client, name, round=2, genesis=genesis, home=folder)
    for format in FORMATS:
        bank.export(folder / format, format=format)
    return folder, {"genesis": genesis, "home": folder / "reviewer"}


@pytest.fixture(params=FORMATS)
def copy(request, exports, tmp_path):
    source = exports[0] / request.param
    (shutil.copytree if source.is_dir() else shutil.copy)(source, tmp_path / request.param)
    return tmp_path / request.param


def rewrite(file, change=lambda tensors: None, **labels):
    with safetensors.safe_open(file, "pt") as opened:
        metadata = opened.metadata() or {}
    tensors = {name: one.clone() for name, one in load_file(file).items()}
    change(tensors)
    save_file(tensors, file, metadata | labels)


def forge_hashes(folder):
    origin = json.loads((folder / ORIGIN_FILE).read_text())
    origin["files"] = {name: hash_of(folder / name) for name in origin["files"]}
    (folder / ORIGIN_FILE).write_text(json.dumps(origin))


def test_an_export_is_checked_with_a_genesis_and_no_node(copy, exports):
    found = priorchain.verify(copy, **exports[1])
    assert (found.format, found.round) == (copy.name, 2)
    assert priorchain.verify(copy, home=exports[0]) == found
    with rejected(Reason.NOT_FOUND, "give --genesis or --trust"):
        priorchain.verify(copy, home=copy.parent)


def test_one_changed_weight_fails_even_with_new_hashes(copy, exports):
    def nudge(tensors):
        name = "bank" if "bank" in tensors else max(tensors)
        tensors[name].view(-1)[0] += 1 if name == "bank" else 1e-4

    if copy.name == "gguf":
        gguf.GGUFReader(copy, "r+").tensors[-1].data.reshape(-1)[0] += 1e-3
    elif copy.is_dir():
        rewrite(next(copy.glob("*model.safetensors")), nudge)
        with pytest.raises(Unverified, match="has been changed"):
            priorchain.verify(copy, **exports[1])
        forge_hashes(copy)
    else:
        rewrite(copy, nudge)
    with pytest.raises(priorchain.PriorchainError, match=r"differs from the round|bank"):
        priorchain.verify(copy, **exports[1])


def test_a_changed_round_fails(exports, tmp_path):
    folder, trust = exports
    rewrite(shutil.copy(folder / "safetensors", tmp_path / "relabelled"), round="3")
    with pytest.raises(Unverified):
        priorchain.verify(tmp_path / "relabelled", **trust)

    peft = shutil.copytree(folder / "peft", tmp_path / "peft")
    origin = json.loads((peft / ORIGIN_FILE).read_text())
    (peft / ORIGIN_FILE).write_text(json.dumps(origin | {"round": 3}))
    with pytest.raises(Unverified, match=ORIGIN_FILE):
        priorchain.verify(peft, **trust)
    shutil.copy(tmp_path / "relabelled", peft / BANK_FILE)
    forge_hashes(peft)
    with pytest.raises(Unverified):
        priorchain.verify(peft, **trust)


def test_other_voters_do_not_vouch_for_it(exports, tmp_path):
    folder, trust = exports
    genesis = json.loads(trust["genesis"].read_text())
    genesis["accounts"].reverse()  # so the other node orders the blocks
    (tmp_path / "other.json").write_text(json.dumps(genesis))
    with pytest.raises(Unverified):
        priorchain.verify(folder / "peft", genesis=tmp_path / "other.json", home=tmp_path)
