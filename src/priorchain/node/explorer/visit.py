"""What a page is made from."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from sqlite3 import Connection

from priorchain import v1 as pb
from priorchain.chain.genesis import Genesis
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.store import Snapshot

PAGE_SIZE = 25
_NAMES = "SELECT address, name FROM identity WHERE address IN (SELECT value FROM json_each(?))"


@dataclass(frozen=True)
class Visit:
    ledger: Snapshot
    index: Connection
    genesis: Genesis
    given: Mapping[str, str]  # from the path and the query
    _names: dict[str, str] = field(default_factory=dict)

    def number(self, name: str) -> int | None:
        if (text := self.given.get(name)) is None:
            return None
        if not is_number(text):
            raise Rejected(Reason.BAD_ARGUMENT, f"{name} must be a whole number, not {text!r:.40}")
        return int(text)

    def page(self, size: int = PAGE_SIZE) -> pb.Page:
        return pb.Page(size=size, token=self.given.get("page", ""))

    def name_of(self, address: str) -> str:
        if address not in self._names:
            self.look_up([address])
        return self._names[address]

    def look_up(self, addresses: Iterable[str]) -> None:
        """The names of a whole list, in one statement."""
        unnamed = dict.fromkeys(addresses, "")
        self._names.update(unnamed | dict(self.ledger.select(_NAMES, json.dumps(list(unnamed)))))


def is_number(text: str) -> bool:
    return bool(re.fullmatch("[0-9]{1,18}", text))
