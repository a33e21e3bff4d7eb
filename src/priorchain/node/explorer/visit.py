"""What a page is made from."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from priorchain import v1 as pb
from priorchain.chain.genesis import Genesis
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.records import Identity
from priorchain_ledger.store import Snapshot

PAGE_SIZE = 25


@dataclass(frozen=True)
class Who:
    address: str
    name: str


@dataclass(frozen=True)
class Visit:
    ledger: Snapshot
    genesis: Genesis
    given: Mapping[str, str]  # from the path and the query

    def number(self, name: str) -> int | None:
        if (text := self.given.get(name)) is None:
            return None
        if not is_number(text):
            raise Rejected(Reason.BAD_ARGUMENT, f"{name} must be a whole number, not {text!r:.40}")
        return int(text)

    def page(self, size: int = PAGE_SIZE) -> pb.Page:
        return pb.Page(size=size, token=self.given.get("page", ""))

    def who(self, address: str) -> Who:
        identity = self.ledger.get(Identity, address)
        return Who(address, identity.name if identity else "")


def is_number(text: str) -> bool:
    return bool(re.fullmatch("[0-9]{1,18}", text))
