import pytest

from priorchain_ledger import Amount
from priorchain_ledger.encoding import decode, encode_each
from priorchain_ledger.money import Pool
from priorchain_ledger.records import Holding, Node, Receipt


def encoded(record):
    return next(encode_each(type(record), [record]))


@pytest.mark.parametrize(
    ("record", "data"),
    [
        (Holding("é", Pool.FREE, Amount(300)), b"\x94\xa7holding\xa2\xc3\xa9\xa4free\xcd\x01\x2c"),
        (Holding("", Pool.BURNED, Amount(0)), b"\x93\xa7holding\xa0\xa6burned"),
        (Node("a", b"k", "", True), b"\x95\xa4node\xa1a\xc4\x01k\xa0\xc3"),
    ],
)
def test_the_bytes_are_those_that_chains_have_committed_to(record, data):
    assert (encoded(record), decode(data)) == (data, record)


def test_a_field_that_is_not_hashed_is_left_out():
    receipt = Receipt(b"id", 1, Amount(2), "X", "a message", 3)
    assert decode(encoded(receipt)) == Receipt(b"id", 1, Amount(2), "X", "", 3)
