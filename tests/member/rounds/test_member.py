"""A member from Python, with real nodes and a tiny model."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor

import datasets
import pandas as pd
import peft
import pytest
import torch

import priorchain
from priorchain import Amount, Member
from priorchain_ledger import Reason
from tests.in_process import rejected
from tests.live import enrolled, funded
from tests.member import checkpoints
from tests.member.checkpoints import pairs


@pytest.fixture
def member(client, devnet, create):
    key = enrolled(client, devnet)
    return Member(client, key, create(key), pairs(range(80)))


def test_members_with_three_kinds_of_records_share_a_process_and_an_adapter(
    client, devnet, create, tmp_path
):
    keys = [enrolled(client, devnet), funded(client, devnet), funded(client, devnet)]
    name, reports = create(*keys, fund=120), {key.address: [] for key in keys}
    holders = [list, pd.DataFrame, datasets.Dataset.from_list]
    members = [
        Member(client, key, name, hold(pairs(range(100 * at, 100 * at + 80))), stake=150)
        for at, (key, hold) in enumerate(zip(keys, holders, strict=True))
    ]
    with ThreadPoolExecutor(3) as threads:
        runs = list(
            threads.map(
                lambda m: m.run(2, on_round=reports[m.key.address].append, no_privacy=True), members
            )
        )

    for run, told in zip(runs, reports.values(), strict=True):
        assert [(one.number, one.outcome) for one in told] == [(1, "accepted"), (2, "accepted")]
        assert sum(one.earned for one in told) == run.earned == sum(run.earned_as.values()) > 0
        assert (run.rounds, run.burned, run.reading.tally.documents) == (2, 0, 80)
        assert (run.membership.stake, told[0].gain > 0) == (Amount.tokens(150), True)

    bank, test = priorchain.load(client, name), pairs(range(500, 540))
    measured = bank.evaluate(pd.DataFrame(test))
    assert (bank.round, measured.answers.count, measured.loss.low > 0) == (2, 40, True)
    bank.export(tmp_path / "merged", format="merged")
    assert bank.evaluate(test).loss == measured.loss  # merging left its own model as it was
    bank.export(tmp_path / "bank.safetensors")
    assert priorchain.load(tmp_path / "bank.safetensors").evaluate(test).loss == measured.loss

    bank.export(tmp_path / "peft", format="peft")
    served = peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path / "peft")
    prompt = torch.tensor([checkpoints.new_tokenizer()("Why is")["input_ids"]])
    written = served.generate(input_ids=prompt, max_new_tokens=4)[0, prompt.shape[1] :]
    expected = checkpoints.new_tokenizer().decode(written, skip_special_tokens=True)
    assert bank.generate("Why is", temperature=0, max_new_tokens=4) == expected


def test_it_runs_inside_an_event_loop_and_an_interrupt_keeps_the_summary(member):
    """As in a notebook, whose stop button sends SIGINT."""

    async def cell():
        before = signal.getsignal(signal.SIGINT)
        with pytest.raises(priorchain.Interrupted) as stopped:
            member.run(on_round=lambda round: signal.raise_signal(signal.SIGINT), no_privacy=True)
        assert signal.getsignal(signal.SIGINT) is before
        return stopped.value.summary

    summary = asyncio.run(cell())
    assert (summary.rounds, summary.burned) == (1, 0)
    again = member.run(rounds=1)
    assert (again.rounds, again.burned, again.membership.stake) == (1, 0, Amount.tokens(100))


def test_stopping_from_the_callback_leaves_nothing_sealed(member, client):
    assert member.run(on_round=lambda round: member.stop(), no_privacy=True).rounds == 1
    assert not client.schema_status(member.schema).open_round


def test_privacy_is_kept_in_the_home_that_is_given(member, tmp_path):
    member.run(rounds=1, epsilon=8, home=tmp_path / "other")
    spent = priorchain.privacy_spent(tmp_path / "other")
    assert [(one.epsilon, one.releases) for one in spent] == [(8, 1)]
    assert priorchain.privacy_spent() == []


def test_it_refuses_what_the_command_does_before_anything_is_spent(member, client):
    balance = client.account(member.key.address).balance
    for options, reason, cause in [
        ({"epsilom": 8}, Reason.BAD_ARGUMENT, "there is no option 'epsilom'"),
        ({"epsilon": 0}, Reason.BAD_ARGUMENT, "--epsilon cannot be 0: .* 0.1"),
        ({"epsilon": float("nan")}, Reason.BAD_ARGUMENT, "--epsilon cannot be nan"),
        ({"delta": 1e-6}, Reason.BAD_ARGUMENT, "--no-privacy or --delta, not both"),
        ({"epsilon": 8, "round_tokens": 9}, Reason.BAD_ARGUMENT, "no limit on tokens"),
        ({"min_documents": 2}, Reason.BAD_ARGUMENT, "--min-documents is for .* logits"),
        ({"rounds": 0}, Reason.BAD_ARGUMENT, "--rounds cannot be 0"),
        ({"stake": "1,000"}, Reason.BAD_AMOUNT, "is ambiguous"),
        ({"stake": 9_999}, Reason.BALANCE_TOO_LOW, "balance"),
        ({"holdout": [{"body": "a"}]}, Reason.BAD_FILE, "row 0 has no 'text'"),
    ]:
        with rejected(reason, cause):
            member.run(**options, no_privacy="epsilon" not in options)
    with rejected(Reason.BAD_FILE, "the text has 0 different records"):
        Member(client, member.key, member.schema, []).run(no_privacy=True)
    assert client.account(member.key.address).balance == balance


def test_a_schema_is_refused_before_its_sample_is_read(client, devnet, design, create):
    founder, options = enrolled(client, devnet), {"model": "nowhere/nothing", "kind": "adapter"}
    for name, terms, reason, cause in [
        (create(), {}, Reason.ALREADY_EXISTS, "already exists"),
        ("new", {"allow": ["nobody"]}, Reason.NOT_FOUND, "'nobody' is not an address"),
        ("new", {"allow": "ann"}, Reason.BAD_ARGUMENT, "--allow cannot be 'ann'"),
        ("new", {"fund": 5_000}, Reason.BALANCE_TOO_LOW, "cannot fund the pool with 5000"),
        ("new", {"features": 4}, Reason.BAD_ARGUMENT, "--features is for"),
        ("new", {"kind": "lora"}, Reason.BAD_ARGUMENT, "choose from classifier, adapter, logits"),
        ("new", {"alow": []}, Reason.BAD_ARGUMENT, "there is no option 'alow'"),
    ]:
        with rejected(reason, cause):
            priorchain.create_schema(client, founder, name, "no such file", **options | terms)
    with rejected(Reason.BAD_ARGUMENT, "already made: leave out --rank"):
        priorchain.create_schema(client, founder, "new", design, rank=2)
