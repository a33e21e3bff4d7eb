from hypothesis import given
from hypothesis import strategies as st

from priorchain_ledger import merkle
from priorchain_ledger.hashing import digest
from priorchain_ledger.ledger import Ledger
from priorchain_ledger.records import Leaf


class Nothing:
    def get(self, kind, *key):
        return None


def naive_root(values):
    level = [digest("leaf/1", label, value) for label, value in values.items()]
    while len(level) > 1:
        level += [merkle.EMPTY] * (len(level) % 2)
        level = [digest("branch/1", *level[at : at + 2]) for at in range(0, len(level), 2)]
    return level[0]


@given(st.lists(st.tuples(st.sampled_from("abcdefghijk"), st.binary(max_size=2)), min_size=1))
def test_updates_in_place_give_the_root_of_a_rebuilt_tree_and_prove_only_current_values(updates):
    ledger, values = Ledger(Nothing()), {}
    for label, value in updates:
        merkle.update(ledger, label, value)
        values[label] = value
        assert merkle.root(ledger) == naive_root(values)
    for label, value in updates:
        leaf = ledger.get(Leaf, label)
        proven = merkle.proven_root(label, value, leaf.position, merkle.prove(ledger, leaf))
        assert (proven == merkle.root(ledger)) == (value == values[label])
