"""Each prior is stored once."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from priorchain_ledger import Damaged
from priorchain_ledger.records import PriorUse, StoredBlock, StoredPrior
from priorchain_ledger.scrub import scrub
from priorchain_ledger.store import Store
from tests.damage import FIRST_RELEASE, downgrade, edit
from tests.in_process import SeatedSchema, prior

SENT = [prior(scale=1_234_567), prior("-+0+0", scale=7_654_321)]


def stored_blocks(path):
    with closing(sqlite3.connect(path)) as database:
        return [data for (data,) in database.execute("SELECT data FROM block ORDER BY height")]


@pytest.fixture
def played(chain):
    driver = SeatedSchema(chain, agents=2, validators=1)
    driver.whole_round(dict(zip(driver.agents, SENT, strict=True)))
    return chain


def copies(blocks):
    return [sum(data.count(one.data) for data in blocks) for one in SENT]


def test_a_block_is_stored_without_its_priors_and_read_with_them(played):
    assert copies(stored_blocks(played.path)) == [0, 0]
    assert copies([block.data for block in played.scan(StoredBlock)]) == [1, 1]
    edit(played.path, "DELETE FROM prior")
    with pytest.raises(Damaged, match="table prior has lost"):
        played.scan(StoredBlock)


def test_the_migration_stores_blocks_as_a_new_node_does(played, tmp_path):
    played.store.copy_to(old := tmp_path / "old.db")
    downgrade(old)
    assert copies(stored_blocks(old)) == [1, 1]
    with closing(Store(old)) as store, store.snapshot() as ledger:
        scrub(store)
        assert all(ledger.scan(PriorUse, one.id) == played.scan(PriorUse, one.id) for one in SENT)
    assert stored_blocks(old) == stored_blocks(played.path)


def test_the_first_releases_blocks_come_through_the_migration_whole(tmp_path):
    old = shutil.copy(FIRST_RELEASE, tmp_path / "old.db")
    before = stored_blocks(old)
    with closing(Store(old)) as store, store.snapshot() as ledger:
        assert [block.data for block in ledger.scan(StoredBlock)] == before
        priors = ledger.scan(StoredPrior)
        assert [use.id for use in ledger.scan(PriorUse)] == [stored.id for stored in priors]
    assert any(stored.data in data for stored in priors for data in before)
    assert sum(map(len, stored_blocks(old))) < sum(map(len, before))


def test_the_migration_keeps_a_blocks_copy_of_a_damaged_prior(played, tmp_path):
    played.store.copy_to(old := tmp_path / "old.db")
    downgrade(old)
    edit(old, f"UPDATE prior SET data = x'00' WHERE id = x'{SENT[0].id.hex()}'")
    Store(old).close()
    assert copies(stored_blocks(old)) == [1, 0]
