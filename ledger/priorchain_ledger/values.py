"""Addresses, amounts and names, and how people write them."""

import hashlib
import re
from typing import Self

from priorchain_ledger.errors import Reason, Rejected

DECIMALS = 6
UNITS_PER_TOKEN = 1_000_000
MAX_SUPPLY = 10**9 * UNITS_PER_TOKEN

# Base 32 through integers: the standard library's takes a sixth of a transfer's time.
_ALPHABET = "abcdefghijklmnopqrstuvwxyz234567"
_AS_DIGITS = bytes.maketrans(_ALPHABET.encode(), b"0123456789abcdefghijklmnopqrstuv")
_PAIRS = [first + second for first in _ALPHABET for second in _ALPHABET]
_PAIR_SHIFTS = range(190, -1, -10)
_ADDRESS = re.compile("pc1[a-z2-7]{40}")


class Address(str):
    """`pc1`, then base 32 of a public key's 20-byte hash and a 5-byte checksum."""

    __slots__ = ()

    @classmethod
    def of(cls, public_key: bytes) -> Self:
        return cls.of_hash(hashlib.sha256(public_key).digest()[:20])

    @classmethod
    def of_hash(cls, key_hash: bytes) -> Self:
        number = int.from_bytes(key_hash + _checksum(key_hash))
        return cls("pc1" + "".join([_PAIRS[number >> shift & 1023] for shift in _PAIR_SHIFTS]))

    @classmethod
    def parse(cls, text: str) -> Self:
        if not _ADDRESS.fullmatch(text):
            raise Rejected(
                Reason.BAD_ADDRESS,
                f"{text!r:.80} is not an address: expected pc1 and 40 characters from a-z and 2-7",
            )
        data = _decoded(text)
        if data[20:] != _checksum(data[:20]):
            raise Rejected(
                Reason.BAD_ADDRESS, f"address {text} fails its checksum: is it mistyped?"
            )
        return cls(text)

    @property
    def key_hash(self) -> bytes:
        return _decoded(self)[:20]


def _decoded(address: str) -> bytes:
    return int(address[3:].encode().translate(_AS_DIGITS), 32).to_bytes(25)


def _checksum(key_hash: bytes) -> bytes:
    return hashlib.sha256(b"priorchain/address/1" + key_hash).digest()[:5]


class Amount(int):
    """A count of units, a million to the token. It prints as tokens: `Amount(1500000)` is 1.5."""

    __slots__ = ()

    @classmethod
    def tokens(cls, count: int) -> Self:
        return cls(count * UNITS_PER_TOKEN)

    @classmethod
    def parse(cls, text: str, *, allow_zero: bool = False) -> Self:
        """Read a decimal number of tokens, exactly."""

        def refuse(cause: str) -> Rejected:
            return Rejected(Reason.BAD_AMOUNT, f"amount {text!r:.40} {cause}")

        if "," in text:
            raise refuse("is ambiguous: write no comma, and a point before decimals")
        match = re.fullmatch(r"(-?)(?=\.?[0-9])([0-9]{0,64})(?:\.([0-9]*))?", text.strip())
        if match is None:
            raise refuse("is not a decimal number such as 12.5")
        sign, whole, fraction = match.groups(default="")
        if sign:
            raise refuse("is negative")
        if fraction[DECIMALS:].strip("0"):
            raise refuse(f"has more than {DECIMALS} decimal places")
        amount = cls(whole + fraction[:DECIMALS].ljust(DECIMALS, "0"))
        if amount > MAX_SUPPLY:
            raise refuse(f"exceeds the largest supply, {cls(MAX_SUPPLY)} tokens")
        if amount == 0 and not allow_zero:
            raise refuse("must be more than zero")
        return amount

    def share(self, numerator: int, denominator: int) -> "Amount":
        """A fraction of the amount, rounded down."""
        return Amount(self * numerator // denominator)

    def __add__(self, other: int) -> "Amount":
        return Amount(int(self) + other)

    def __sub__(self, other: int) -> "Amount":
        return Amount(int(self) - other)

    def __str__(self) -> str:
        whole, fraction = divmod(abs(self), UNITS_PER_TOKEN)
        digits = f"{whole}.{fraction:0{DECIMALS}}".rstrip("0").rstrip(".")
        return f"-{digits}" if self < 0 else digits


ZERO = Amount(0)


def check_name(name: str) -> str:
    """Names are plain ASCII, so none looks like another, like an address or like a path."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,39}", name) or name.startswith("pc1"):
        raise Rejected(
            Reason.BAD_NAME,
            f"{name!r:.60} is not a name: use up to 40 of a-z, 0-9, '.', '_' and '-', "
            "starting with a letter or digit but not with pc1",
        )
    return name
