import base64
import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from priorchain_ledger import Address, Amount, Reason
from priorchain_ledger.values import MAX_SUPPLY, check_name
from tests.in_process import ALICE, rejected


@pytest.mark.parametrize(
    ("text", "units"),
    [("1.001", 1_001_000), ("4.1", 4_100_000), (".5", 500_000), ("7.", 7_000_000),
     ("0.000001", 1), ("2.5000000", 2_500_000), ("1000000000", MAX_SUPPLY)],
)  # fmt: skip
def test_amounts_parse_exactly(text, units):
    assert Amount.parse(text) == units


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("-1", "negative"),
        ("0", "more than zero"),
        ("nan", "not a decimal number"),
        ("1e3", "not a decimal number"),
        ("1_000", "not a decimal number"),
        ("٣", "not a decimal number"),
        (".", "not a decimal number"),
        ("", "not a decimal number"),
        ("0.0000001", "more than 6 decimal places"),
        (str(2**63), "exceeds the largest supply"),
        ("1000000000.000001", "exceeds the largest supply"),
        ("1,000", "ambiguous"),
    ],
)
def test_a_bad_amount_is_refused_with_its_cause(text, cause):
    with rejected(Reason.BAD_AMOUNT, cause):
        Amount.parse(text)


@given(st.integers(1, MAX_SUPPLY))
def test_an_amount_prints_as_it_parses(units):
    assert Amount.parse(f"{Amount(units)}") == units


def test_every_single_mistyped_character_of_an_address_is_caught():
    address = ALICE.address
    assert Address.parse(address) == address
    for place, right in enumerate(address):
        for wrong in set("abcdefghijklmnopqrstuvwxyz01234567") - {right}:
            with rejected(Reason.BAD_ADDRESS):
                Address.parse(address[:place] + wrong + address[place + 1 :])


@pytest.mark.parametrize("name", ["", "Alice", "../x", "a b", "\x1b[2J", "a\n", "a" * 41, "pc1abc"])
def test_a_name_cannot_mislead(name):
    with rejected(Reason.BAD_NAME):
        check_name(name)


@given(st.binary(min_size=32, max_size=32))
def test_an_address_is_standard_base_32(public_key):
    key_hash = hashlib.sha256(public_key).digest()[:20]
    checksum = hashlib.sha256(b"priorchain/address/1" + key_hash).digest()[:5]
    naive = "pc1" + base64.b32encode(key_hash + checksum).decode().lower()
    assert Address.of(public_key) == Address.parse(naive) == naive
