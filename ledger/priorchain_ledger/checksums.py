"""The checksum that is stored with each row. SQLite has none, and notices no change in a value."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any
from zlib import crc32

Checksum = Callable[[Sequence[Any]], int]


def checksum_for(types: Sequence[type]) -> Checksum:
    """CRC-32 of a row's numbers and strings as text, and then of its blobs.

    Ledgers hold the results, so a change here needs a migration.
    """
    blobs = [index for index, kind in enumerate(types) if kind is bytes]
    others = [index for index, kind in enumerate(types) if kind is not bytes]
    template = "".join("%d\n" if issubclass(types[index], int) else "%s\n" for index in others)
    plain = itemgetter(*others) if others else lambda row: ()

    def checksum(row: Sequence[Any]) -> int:
        value = crc32((template % plain(row)).encode())
        for index in blobs:
            value = crc32(row[index], value)
        return value

    return checksum
