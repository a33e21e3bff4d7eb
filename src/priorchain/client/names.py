"""Registered names, to show beside addresses. They are the node's word, and are not verified."""

import re
from collections.abc import Iterable
from typing import Any

from priorchain.client import Client

_ADDRESS = re.compile(r"\bpc1[a-z2-7]{40}\b")
_MOST_LISTED = 8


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
