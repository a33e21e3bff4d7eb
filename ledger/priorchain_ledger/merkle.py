"""A Merkle tree of labelled values, updated in place in logarithmic time.

A label takes the next free position when it is first set, and keeps it. So a proof shows the
label's *current* value: an older one is nowhere in the tree.
"""

from collections.abc import Sequence
from itertools import islice

from priorchain_ledger.errors import Fault
from priorchain_ledger.hashing import digest
from priorchain_ledger.ledger import Committed, Ledger, Reader
from priorchain_ledger.records import Branch, Leaf, Tree

EMPTY = bytes(32)
_LEVEL = "WHERE level = ? ORDER BY position"
_COUNTS = "SELECT (SELECT count(*) FROM leaf), (SELECT count(*) FROM branch)"


def root(ledger: Reader) -> bytes:
    return _tree(ledger).root


def update(ledger: Ledger, label: str, value: bytes) -> None:
    tree = _tree(ledger)
    leaf = ledger.get(Leaf, label)
    if leaf is None:
        leaf = Leaf(label, tree.leaves)
        ledger.put(leaf)
    leaves = max(tree.leaves, leaf.position + 1)
    path = _climb(label, value, leaf.position, _siblings(ledger, leaf.position, leaves))
    for level, node in enumerate(path):
        ledger.put(Branch(level, leaf.position >> level, node))
    ledger.put(Tree(tree.name, leaves, path[-1]))


def prove(ledger: Reader, leaf: Leaf) -> list[bytes]:
    return _siblings(ledger, leaf.position, _tree(ledger).leaves)


def proven_root(label: str, value: bytes, position: int, siblings: Sequence[bytes]) -> bytes:
    """The root that a proof leads to. It holds if that is a root which the caller trusts."""
    return _climb(label, value, position, siblings)[-1]


def holds(ledger: Reader, leaf: Leaf, value: bytes) -> bool:
    return proven_root(leaf.label, value, leaf.position, prove(ledger, leaf)) == root(ledger)


def verify(ledger: Committed, trusted_root: bytes) -> None:
    """Raise `Fault` unless the stored tree is whole, has that root, and has no other branch."""
    ((leaves, branches),) = ledger.select(_COUNTS)
    depth = (leaves - 1).bit_length()
    widths = [((leaves - 1) >> level) + 1 for level in range(depth + 1)]
    if (
        ledger.scan(Tree, limit=2) != [Tree("state", leaves, trusted_root)]
        or branches != sum(widths)
        or ledger.scan(Branch, depth, limit=2) != [Branch(depth, 0, trusted_root)]
        or not all(_gives_next_level(ledger, level, widths[level]) for level in range(depth))
    ):
        raise Fault("its Merkle tree does not lead to the root in its head")


def _gives_next_level(ledger: Committed, level: int, width: int) -> bool:
    children = ledger.each(Branch, _LEVEL, level)
    for parent in ledger.each(Branch, _LEVEL, level + 1):
        pair = list(islice(children, 2))
        positions = range(2 * parent.position, min(2 * parent.position + 2, width))
        digests = [*(child.digest for child in pair), EMPTY][:2]
        if [child.position for child in pair] != list(positions):
            return False
        if digest("branch/1", *digests) != parent.digest:
            return False
    return True


def _tree(ledger: Reader) -> Tree:
    return ledger.get(Tree, "state") or Tree("state", 0, EMPTY)


def _siblings(ledger: Reader, position: int, leaves: int) -> list[bytes]:
    depth = (leaves - 1).bit_length()
    branches = (ledger.get(Branch, level, (position >> level) ^ 1) for level in range(depth))
    return [branch.digest if branch else EMPTY for branch in branches]


def _climb(label: str, value: bytes, position: int, siblings: Sequence[bytes]) -> list[bytes]:
    path = [digest("leaf/1", label, value)]
    for level, sibling in enumerate(siblings):
        pair = (sibling, path[-1]) if position >> level & 1 else (path[-1], sibling)
        path.append(digest("branch/1", *pair))
    return path
