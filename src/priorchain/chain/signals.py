"""A node owner's signal for a protocol version.

Nodes that know nothing of signals must execute one as the others do. So it is an `Authorise` of an
address that nobody has a key for, and that spells out the version and its earliest height.
"""

import struct
from typing import Final, NamedTuple

from priorchain_ledger import Address, Reason, Rejected

# What new networks start on, and the last that this program can run.
NEWEST_VERSION: Final = 3

_MARK = b"priorchain"
_LAYOUT = struct.Struct(">10sHQ")
# Of every signal: "pc1", and the mark's 80 bits in base 32.
ADDRESS_START = Address.of_hash(_LAYOUT.pack(_MARK, 0, 0))[:19]


class Signal(NamedTuple):
    version: int
    height: int

    @classmethod
    def read(cls, operator: Address) -> "Signal | None":
        mark, version, height = _LAYOUT.unpack(operator.key_hash)
        return cls(version, height) if mark == _MARK else None

    @property
    def address(self) -> Address:
        try:
            return Address.of_hash(_LAYOUT.pack(_MARK, *self))
        except struct.error as error:
            cause = f"cannot signal version {self.version} from height {self.height}: out of range"
            raise Rejected(Reason.BAD_ARGUMENT, cause) from error
