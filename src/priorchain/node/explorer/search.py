"""What the search box finds. A text can be several things: `2026` is a name and a height."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from priorchain.node.explorer.visit import Visit, is_number
from priorchain_ledger import Address, Reason, Rejected, history, records
from priorchain_ledger.money import Pool

_MOST = 10  # of each kind
_ADDRESS_LENGTH = 43


class Match(NamedTuple):
    kind: str
    title: str
    url: str


def find(visit: Visit) -> dict[str, Any]:
    given = visit.given.get("q", "").strip()
    # Names and ids are lower case, and pages end a shortened one with an ellipsis.
    text = given[:80].lower().removesuffix("…").removesuffix("...")
    matches = [*_named(visit, text), *_addressed(visit, text), *_hashed(visit, text)]
    height = re.sub(r"^(block )?#?|(?<=\d)[, ](?=\d{3})", "", text)  # as the header prints it
    if is_number(height) and int(height) <= visit.ledger.head().height:
        matches.append(Match("Block", height, f"/blocks/{height}"))
    if not matches and (begun := list(_begun(visit, text))):
        return {"matches": begun}
    if not matches:
        cause = f"{given!r:.80} is no schema, name, address, height or transaction id here"
        raise Rejected(Reason.NOT_FOUND, cause)
    return {"redirect": matches[0].url} if len(matches) == 1 else {"matches": matches}


def _named(visit: Visit, text: str) -> Iterator[Match]:
    if visit.ledger.get(records.Progress, text):
        yield Match("Schema", text, f"/schemas/{text}")
    if name := visit.ledger.get(records.Name, text):
        yield Match("Account", text, f"/accounts/{name.address}")


def _begun(visit: Visit, text: str) -> Iterator[Match]:
    """The names that start with the text."""
    starting = "WHERE {0} >= ? AND {0} < ? ORDER BY {0} LIMIT ?".format
    bounds = (text, f"{text}~", _MOST if text else 0)
    for progress in visit.ledger.each(records.Progress, starting("schema"), *bounds):
        yield Match("Schema", progress.schema, f"/schemas/{progress.schema}")
    for name in visit.ledger.each(records.Name, starting("name"), *bounds):
        yield Match("Account", name.name, f"/accounts/{name.address}")


def _addressed(visit: Visit, text: str) -> Iterator[Match]:
    if not re.fullmatch("pc1.{5,}", text):
        return
    if len(text) >= _ADDRESS_LENGTH:
        addresses = [str(Address.parse(text))]
    else:
        starting = "WHERE owner >= ? AND owner < ? AND pool = ? LIMIT ?"
        found = visit.ledger.each(records.Holding, starting, text, f"{text}~", Pool.FREE, _MOST)
        addresses = [holding.owner for holding in found]
    yield from (Match("Account", address, f"/accounts/{address}") for address in addresses)


def _hashed(visit: Visit, text: str) -> Iterator[Match]:
    if not re.fullmatch("[0-9a-f]{8,64}", text):
        return
    bounds = (*(bytes.fromhex(text.ljust(64, digit)) for digit in "0f"), _MOST)
    between = "WHERE {} BETWEEN ? AND ? LIMIT ?".format
    receipts = visit.ledger.each(records.Receipt, between("transaction_id"), *bounds)
    ids = [receipt.transaction_id.hex() for receipt in receipts]
    if len(text) == 64 and history.earliest_height(visit.ledger):
        ids = [text]  # its page says that it may have been pruned
    for id in ids:
        yield Match("Transaction", id, f"/transactions/{id}")
    for progress in visit.ledger.each(records.Progress, between("bank_id"), *bounds):
        yield Match("Bank of", progress.schema, f"/schemas/{progress.schema}")
