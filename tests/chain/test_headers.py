import pytest

from priorchain import v1 as pb
from priorchain.chain.headers import sign_block, verify_block
from priorchain_ledger import Fault
from tests.in_process import ALICE, NODE

LINKS = {"chain_id": "test", "previous": b"header", "state_hash": b"state"}


def signed(key=NODE, **links):
    block = pb.Block(height=2, time_ms=5, transactions=[b"ab", b"c"])
    sign_block(block, key, **LINKS | links)
    return block


def edited(**fields):
    return pb.Block(**{f.name: value for f, value in signed().ListFields()} | fields)


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        (signed(ALICE), "did not sign"),
        (signed(chain_id="other"), "did not sign"),
        (edited(time_ms=6), "did not sign"),
        (edited(transactions=[b"a", b"bc"]), "contents"),
        (edited(evidence=[pb.Evidence(node_id=b"x")]), "evidence"),
        (signed(previous=b"fork"), "does not follow"),
        (signed(state_hash=b"other"), "builds on state"),
    ],
)
def test_only_the_orderers_next_block_verifies(block, cause):
    verify_block(edited(), NODE.public, **LINKS)
    with pytest.raises(Fault, match=cause):
        verify_block(block, NODE.public, **LINKS)
