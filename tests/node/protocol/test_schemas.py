import pytest

from priorchain.node.protocol.schemas import schema_of
from priorchain_ledger import Reason
from priorchain_ledger.hashing import sha256
from priorchain_ledger.records import Progress
from tests.in_process import ALICE, BOTH_VERSIONS, make_schema, rejected

pytestmark = BOTH_VERSIONS


@pytest.fixture
def founder(chain):
    return chain.enrol("founder")


def test_a_schema_is_stored_whole_and_for_good(chain, founder):
    schema = make_schema(basis_parts=(sha256(b"part"),), allowed_validators=(ALICE.address,))
    with rejected(Reason.NOT_FOUND, "basis part"):
        chain.create(founder, schema)
    chain.send(founder, store_basis_part={"data": b"part"})
    chain.create(founder, schema)
    with rejected(Reason.ALREADY_EXISTS):
        chain.create(founder, make_schema(model_id="another"))
    assert chain.read(schema_of, "code") == schema


def test_a_creator_needs_an_identity(chain):
    with rejected(Reason.NOT_REGISTERED):
        chain.create(ALICE, make_schema())


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"rules": {"window_ms": 2**63 - 1}}, "window_ms is 9223372036854775807, outside"),
        ({"rules": {"window_ms": 999}}, "window_ms"),
        ({"rules": {"interval_ms": 2**64 - 1}}, "interval_ms"),
        ({"rules": {"agent_seats": 257}}, "agent_seats"),
        ({"rules": {"validator_seats": 0}}, "validator_seats"),
        ({"rules": {"min_stake": 0}}, "min_stake"),
        ({"rules": {"probe": 0}}, "probe"),
        ({"rules": {"min_quality": 299}}, "min_quality"),
        ({"rules": {"min_gain": 0}}, "min_gain"),
        ({"rules": {"agent_reward": 2**63}}, "agent_reward"),
        ({"shape": (0, 5)}, "elements"),
        ({"shape": (1_024, 2_048)}, "size of a full prior"),
        ({"candidates": (0, 1, 1, 2, 3)}, "increasing order"),
        ({"candidate_text": ()}, "0 texts for 5"),
        ({"model_id": "\x1b[2J"}, "control character"),
        ({"model_fingerprint": b""}, "fingerprint"),
        ({"basis_parts": (b"",) * 65}, "basis parts"),
    ],
)
def test_the_genesis_bounds_every_part_of_a_schema(chain, founder, fields, cause):
    with rejected(Reason.BAD_SCHEMA, cause):
        chain.create(founder, make_schema(**fields))
    assert chain.scan(Progress) == []
