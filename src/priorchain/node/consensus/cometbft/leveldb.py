"""Writing a new LevelDB database, as one batch in its log.

The format is in LevelDB's doc/log_format.md. Whoever opens the database replays that log.
"""

import struct
from collections.abc import Mapping
from pathlib import Path

import google_crc32c

_BLOCK_BYTES, _HEADER_BYTES = 32 * 1024, 7
_WHOLE, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4  # which part of a record a fragment is
_PUT = b"\x01"
# Tagged fields: the order of keys, the log's number, the next file's, and the last sequence number.
_MANIFEST = b"\x01\x1aleveldb.BytewiseComparator" + b"\x02\x02" + b"\x03\x03" + b"\x04\x00"


def create(folder: Path, entries: Mapping[str, bytes]) -> None:
    puts = (_PUT + _sized(key.encode()) + _sized(value) for key, value in entries.items())
    folder.mkdir(parents=True)
    (folder / "000002.log").write_bytes(_log(struct.pack("<QI", 1, len(entries)) + b"".join(puts)))
    (folder / "MANIFEST-000001").write_bytes(_log(_MANIFEST))
    (folder / "CURRENT").write_text("MANIFEST-000001\n")


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def _sized(data: bytes) -> bytes:
    return varint(len(data)) + data


def _log(record: bytes) -> bytes:
    """A file of one record, which is cut so that no fragment crosses a block."""
    room = _BLOCK_BYTES - _HEADER_BYTES
    parts = [record[start : start + room] for start in range(0, len(record), room)]
    kinds = [_FIRST, *[_MIDDLE] * (len(parts) - 2), _LAST] if len(parts) > 1 else [_WHOLE]
    return b"".join(
        struct.pack("<IHB", _checksum(bytes([kind]) + part), len(part), kind) + part
        for kind, part in zip(kinds, parts, strict=True)
    )


def _checksum(data: bytes) -> int:
    """CRC-32C, rotated and offset as LevelDB stores it."""
    crc: int = google_crc32c.value(data)
    return (crc >> 15 | crc << 17) + 0xA282EAD8 & 0xFFFFFFFF
