"""An honest member loses no bond to a signal or to a low balance."""

import signal

import pytest

import priorchain
from priorchain import Amount, Member
from priorchain import v1 as pb
from priorchain_ledger import Reason
from tests.in_process import rejected, tokens
from tests.live import enrolled
from tests.member.checkpoints import pairs


@pytest.fixture
def member(client, devnet, create):
    key = enrolled(client, devnet)
    return Member(client, key, create(key), pairs(range(80)), no_privacy=True)


def signal_after_sealing(client, monkeypatch, phase, *numbers):
    seal = client.seal

    def seal_and_signal(key, opening, **options):
        receipt = seal(key, opening, **options)
        for number in numbers * (opening.phase == phase):
            signal.raise_signal(number)
        return receipt

    monkeypatch.setattr(client, "seal", seal_and_signal)


@pytest.mark.parametrize(
    ("phase", "number", "turns"),
    [
        (pb.PHASE_SUBMIT, signal.SIGINT, "submissions"),
        (pb.PHASE_SUBMIT, signal.SIGTERM, "submissions"),
        (pb.PHASE_VALIDATE, signal.SIGTERM, "validations"),
    ],
)
def test_the_first_signal_opens_what_is_sealed(member, client, monkeypatch, phase, number, turns):
    signal_after_sealing(client, monkeypatch, phase, number)
    with pytest.raises(priorchain.Interrupted):
        member.run()
    assert [turn.act for turn in getattr(client.round(member.schema, 1), turns)] == [pb.ACT_OPENED]


def test_the_second_does_not_wait_and_the_next_run_opens_it(member, client, monkeypatch):
    signal_after_sealing(client, monkeypatch, pb.PHASE_SUBMIT, signal.SIGINT, signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        member.run()
    monkeypatch.delattr(client, "seal")
    assert client.round(member.schema, 1).submissions[0].act == pb.ACT_SEALED
    assert member.run(1).burned == 0


def test_it_seals_only_with_the_whole_rounds_fees_in_hand(member, client, devnet):
    member.join()
    bond_and_a_seal = tokens(25) + 3 * client.status().fee
    spare = client.account(member.key.address).balance - bond_and_a_seal
    client.transfer(member.key, devnet.faucet().address, Amount(spare))
    with rejected(Reason.BALANCE_TOO_LOW, "a round takes a bond of 25 and up to"):
        member.run_agent(1)
    assert not client.schema_status(member.schema).open_round
