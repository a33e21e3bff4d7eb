import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from priorchain.priors import MAX_PRIOR_BYTES, Bank, Prior
from priorchain_ledger import Reason, Rejected
from tests.in_process import prior, random_prior, rejected


def encoded(nonzeros, body, shape=(1, 70), scale=5):
    return struct.pack("<4sIIII", b"PRI\x01", *shape, nonzeros, scale) + body


def sparse(*entries, **options):
    return encoded(len(entries), struct.pack(f"<{len(entries)}I", *entries), **options)


def packed(nonzeros, plus, minus):
    return encoded(nonzeros, plus.to_bytes(9, "little") + minus.to_bytes(9, "little"))


def test_both_forms_are_laid_out_as_documented():
    signs = np.zeros((1, 70), int)
    signs[0, [0, 69]] = 1, -1
    assert Prior.from_signs(signs, [5]).data == sparse(0, 139)
    signs[0, 1:4] = 1
    assert Prior.from_signs(signs, [5]).data == packed(5, 0b1111, 1 << 69)


@given(st.integers(0, 2**32), st.integers(1, 5), st.integers(1, 70), st.floats(0, 1))
def test_a_prior_round_trips_in_the_smaller_form(seed, elements, candidates, density):
    random = np.random.default_rng(seed)
    signs = random.choice([-1, 1], (elements, candidates)) * (
        random.random((elements, candidates)) < density
    )
    scales = random.integers(0, 8_000_001, elements)
    decoded = Prior.decode(Prior.from_signs(signs, scales).data)
    assert np.array_equal(decoded.signs(), signs)
    assert np.array_equal(decoded.scales, scales)
    body = len(decoded.data) - 16 - 4 * elements
    assert body == min(4 * np.count_nonzero(signs), 2 * -(-signs.size // 8))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (sparse(0, scale=8_000_001), "scale of 8000001"),
        (sparse(0) + b"\0", "length"),
        (sparse(0)[:-1], "length"),
        (sparse(4, 4), "repeated or out of order"),
        (sparse(4, 5), "repeated or out of order"),
        (sparse(6, 4), "repeated or out of order"),
        (sparse(140), "outside"),
        (sparse(0, 2, 4, 6, 8), "length"),  # the packed form would be smaller
        (packed(1, 1, 0), "length"),  # the sparse form would be smaller
        (packed(5, 0b1111 | 1 << 70, 0), "padding bit"),
        (packed(5, 0b11111, 1), "both"),
        (packed(6, 0b11111, 0), "header says 6"),
        (sparse(shape=(1, 2**32 - 1)), "can exceed"),
        (sparse(shape=(1, 0)), "empty"),
        (b"PRI\x02" + sparse()[4:], "version 1"),
        (b"", "header"),
    ],
)
def test_anything_but_the_canonical_encoding_is_refused(data, cause):
    with rejected(Reason.MALFORMED_PRIOR, cause):
        Prior.decode(data)


@given(st.sampled_from([sparse(0, 9, 139), packed(5, 0b1111, 1 << 69)]), st.data())
def test_whatever_decodes_encodes_to_the_same_bytes(data, draw):
    data = bytearray(data)
    for _ in range(draw.draw(st.integers(1, 3))):
        data[draw.draw(st.integers(0, len(data) - 1))] ^= 1 << draw.draw(st.integers(0, 7))
    try:
        decoded = Prior.decode(bytes(data))
    except Rejected:
        return
    assert Prior.from_signs(decoded.signs(), decoded.scales).data == data


@pytest.mark.parametrize(
    ("signs", "scales"), [([[2]], [1]), ([[0.5]], [1]), ([[1]], [-1]), ([[1]], [0.5]), ([1], [1])]
)
def test_only_signs_and_integer_scales_make_a_prior(signs, scales):
    with rejected(Reason.MALFORMED_PRIOR):
        Prior.from_signs(signs, scales)


def test_the_largest_shape_fills_the_limit():
    assert len(random_prior(np.random.default_rng(0), (1, 2_097_072), 0.9).data) == MAX_PRIOR_BYTES
    with rejected(Reason.MALFORMED_PRIOR):
        Prior.from_signs(np.zeros((1, 2_097_073), int), [0])


def test_a_prior_is_empty_without_signs_or_without_scale():
    assert [p.is_empty for p in (prior("00000"), prior(scale=0), prior())] == [True, True, False]


def test_a_bank_rounds_both_signs_towards_zero_and_round_trips():
    bank = (
        Bank.empty(2, 5).plus(prior("+-000", 7), quarters=2).plus(prior("+0-00", 10), quarters=16)
    )
    assert bank.values.tolist() == [[43, -3, -40, 0, 0]] * 2
    assert Bank.decode(bank.encode()) == bank
    for broken in (bank.encode()[:-8], bank.encode() + b"\0", b"BNK", prior().data):
        with rejected(Reason.UNDECODABLE):
            Bank.decode(broken)
