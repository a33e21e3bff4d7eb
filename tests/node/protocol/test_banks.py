from priorchain.chain import proofs
from priorchain.node.api.proofs import _prove
from priorchain.node.protocol import banks
from priorchain.node.views import records as views
from priorchain_ledger import Reason
from priorchain_ledger.hashing import sha256
from priorchain_ledger.records import Head, PastBank
from tests.in_process import WORTHLESS, WORTHWHILE, SeatedSchema, prior, rejected
from tests.node.protocol.history import governed, joined, mirror, play, roll_back


def test_every_old_bank_is_the_one_that_its_round_recorded_and_takes_few_steps(chain, monkeypatch):
    monkeypatch.setattr(banks, "_ROUNDS_PER_KEPT_BANK", 4)
    driver, refused, ids = SeatedSchema(chain, agents=1, validators=1), {4, 8, 9, 10, 11, 12}, []
    for number in range(1, 19):
        priors = {driver.agents[0]: prior(scale=number)}
        appraisal = WORTHLESS if number in refused else WORTHWHILE
        ids.append(driver.whole_round(priors, appraisal=appraisal).bank_id)
    assert [driver.bank(number).id for number in range(1, 19)] == ids
    assert [kept.round for kept in chain.scan(PastBank)] == [5, 13, 16]
    assert not driver.bank(0).values.any()


def test_banks_and_proofs_are_right_across_a_carry_over_and_a_rollback(new_chain, tmp_path):
    chain = new_chain(version=2)
    (inherited,) = play(SeatedSchema(chain, agents=1, validators=1), 1)
    driver = governed(chain, origin="code")
    first, second = play(driver, 2)
    roll_back(driver, 1)
    assert chain.read(views.aggregate, "ruled", None) == second.aggregate
    assert chain.read(views.played_round, "ruled", None) == second
    with rejected(Reason.NOT_FOUND, "is a rollback"):
        chain.read(views.played_round, "ruled", 3)

    with joined(chain, tmp_path / "new.db") as new:
        mirror(chain, new)
        (fourth,) = play(driver, 1)
        ids = [record.bank_id for record in (inherited, first, second, first, fourth)]
        assert [driver.bank(number).id for number in range(5)] == ids
        assert [sha256(new.read(banks.encoded_as_of, "ruled", n)) for n in (3, 4)] == ids[3:]
        for number in (0, 1, 2):
            with rejected(Reason.PRUNED):
                new.read(banks.encoded_as_of, "ruled", number)
        proof, height = new.read(_prove, "ruled", 3)
    leaf = proofs.round_leaf("ruled", 3, proof.record)
    proven = proofs.proven_state(leaf, proof.record_path, proof.state)
    assert proven == chain.scan(Head, height)[0].state_hash
