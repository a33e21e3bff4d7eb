"""Registered names, to show beside addresses. They are the node's word, and are not verified."""

import re
from collections.abc import Iterable
from typing import Any

from priorchain.client import Client
from priorchain_ledger import Address, Reason, Rejected

_ADDRESS = re.compile(r"\bpc1[a-z2-7]{40}\b")
_MOST_LISTED = 8


def looks_like_address(who: str) -> bool:
    return who.lower().startswith("pc1") or len(who) > 40


def address_of(client: Client, who: str) -> Address:
    """From an address, or a registered name."""
    if looks_like_address(who):
        return Address.parse(who)
    try:
        return Address.parse(client.identity(who).address)
    except Rejected as error:
        if error.reason != Reason.NOT_FOUND:
            raise
        cause = f"{who!r} is not an address, a key or a registered name"
        raise Rejected(Reason.NOT_FOUND, cause) from error


class AddressBook:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._known: dict[str, str] = {}

    def name(self, address: str) -> str:
        """Empty until the account registers. After that it never changes."""
        if not self._known.get(address):
            self._known[address] = self._client.account(address).name
        return self._known[address]

    def listed(self, addresses: Iterable[str]) -> str:
        everyone = sorted(set(addresses))
        shown = ", ".join(sorted(self.name(one) or one for one in everyone[:_MOST_LISTED]))
        return f"{shown} and {more} more" if (more := len(everyone[_MOST_LISTED:])) else shown

    def label(self, value: Any) -> Any:
        """A copy of a text or a JSON document, with `name (address)` for each known address."""
        if isinstance(value, dict):
            return {key: self.label(item) for key, item in value.items()}
        if isinstance(value, list):
            return [*map(self.label, value)]
        return _ADDRESS.sub(self._labelled, value) if isinstance(value, str) else value

    def _labelled(self, address: re.Match[str]) -> str:
        return f"{name} ({address[0]})" if (name := self.name(address[0])) else address[0]
