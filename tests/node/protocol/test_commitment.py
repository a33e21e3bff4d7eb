import hashlib

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

from priorchain.node.protocol import commitment, lattice
from priorchain.node.protocol.audit import audit
from priorchain_ledger import Fault
from priorchain_ledger.hashing import writes_digest
from priorchain_ledger.records import Receipt, ReceiptBatch
from priorchain_ledger.store import Store
from tests.damage import forge
from tests.in_process import ALICE, BOB, SeatedSchema, tokens
from tests.node.protocol.history import expiring, play

PAY_BOB = {"transfer": {"recipient": BOB.address, "amount": tokens(1)}}


def verify(chain):
    chain.read(commitment.verify, chain.genesis.id)


def test_the_lattice_hash_is_the_sum_of_each_elements_chacha20_stream():
    def stream(element):
        cipher = algorithms.ChaCha20(hashlib.sha256(element).digest(), bytes(4) + b"LibsodiumDRG")
        return np.frombuffer(Cipher(cipher, None).encryptor().update(bytes(2_048)), "<u2")

    elements = [b"%d" % number for number in range(100)]
    total = lattice.updated(lattice.EMPTY, added=elements, removed=elements[:3])
    expected = sum(stream(element).astype(int) for element in elements[3:]) % 2**16
    assert np.frombuffer(total, "<u2").tolist() == expected.tolist()


def test_it_follows_every_block_and_an_idle_block_writes_nothing(new_chain):
    chain = expiring(new_chain(version=2))
    apply = chain.apply
    chain.apply = lambda block: (apply(block), verify(chain))[0]
    driver = SeatedSchema(chain, agents=2, validators=1)
    play(driver, 2)
    chain.send(driver.agents[0], unstake={"amount": tokens(5)})
    refused = chain.block(chain.sign(ALICE, stake={"amount": tokens(10**6)}, expires=0))
    assert refused.outcomes[0].reason
    assert refused.head.writes_digest != writes_digest({})
    chain.wait(25_000)
    assert chain.block().head.writes_digest == writes_digest({})


def test_an_upgrade_commits_to_what_the_first_version_wrote_and_an_audit_crosses_it(chain, driver):
    play(driver, 1)
    driver.submit()
    assert not chain.read(commitment.is_committed)
    assert audit(chain.store, replay=False).replayed
    chain.upgrade()
    verify(chain)
    driver.validate()
    driver.appraise()
    result = audit(chain.store)
    assert (result.replayed, result.transactions) == (True, len(chain.scan(Receipt)))
    assert not audit(chain.store, replay=False).replayed


def test_a_blocks_receipts_leave_the_state_once_the_last_has_expired(new_chain):
    chain = new_chain(version=2)
    chain.run(*(chain.sign(ALICE, nonce=n, expires=10 + n, **PAY_BOB) for n in range(2)))
    chain.block(after_ms=10)
    assert [batch.expires for batch in chain.scan(ReceiptBatch)] == [11]
    chain.block(after_ms=1)
    assert (chain.scan(ReceiptBatch), len(chain.scan(Receipt))) == ([], 2)
    verify(chain)


@pytest.mark.slow
def test_an_edit_of_anything_that_a_block_reads_is_found_without_a_replay(new_chain, tmp_path):
    chain = new_chain(version=2)
    driver = SeatedSchema(chain, agents=2, validators=1)
    expiring(chain)
    play(driver, 1)
    driver.submit()
    edits = {
        "UPDATE holding SET owner = 'x' WHERE pool = 'rewards'": "its state is not",
        "UPDATE turn SET seal = x'00'": "its state is not",
        "UPDATE closed_round SET data = x''": "its state is not",
        "DELETE FROM receipt WHERE expires = 0 AND height = 1": "its state is not",
        "UPDATE block SET data = CAST(replace(data, 'test', 'best') AS BLOB)": "its state is not",
        "UPDATE receipt SET fee = 1 WHERE expires > 0": "its receipts of height",
        "DELETE FROM receipt WHERE expires > 0": "its receipts of height",
        "UPDATE prior SET data = x'00'": "missing or altered",
        "UPDATE commitment SET total = zeroblob(2048)": "its stored commitment",
        "UPDATE branch SET digest = x'00' WHERE level = 0 AND position = 2": "Merkle tree",
        "INSERT INTO branch VALUES (0, 99, x'00', 0)": "Merkle tree",
        "UPDATE tree SET leaves = leaves + 1": "Merkle tree",
        "UPDATE head SET running_time = running_time + 1": "its own state hash",
        "UPDATE head SET state_hash = x'00' WHERE height = 3": "height 3 does not follow",
    }
    for index, (statement, cause) in enumerate(edits.items()):
        chain.store.copy_to(copy := tmp_path / f"copy{index}.db")
        forge(copy, statement)
        with Store.reading(copy) as store, pytest.raises(Fault, match=cause):
            audit(store, replay=False)


def test_a_check_without_replay_says_whether_a_header_signs_the_state(new_chain):
    chain = new_chain(version=2)
    chain.send(ALICE, **PAY_BOB)
    header = chain.next_block()
    assert not audit(chain.store, replay=False).is_signed
    assert audit(chain.store, replay=False, next_header=header).is_signed
    chain.apply(header)
    assert audit(chain.store, replay=False).is_signed
    with pytest.raises(Fault, match="not the one that header 3 signs"):
        audit(chain.store, replay=False, next_header=header)
