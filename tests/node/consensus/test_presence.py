import pytest

from priorchain.chain.keys import Key
from priorchain.node.consensus import presence
from priorchain_ledger import Rejected


def test_only_a_nodes_own_new_greeting_shows_that_it_is_up(monkeypatch):
    roll, key = presence.Roll("here"), Key.generate()
    with pytest.raises(Rejected, match="did not sign"):
        roll.hear(presence.greeting(key, "elsewhere"))
    assert roll.present() == set()
    greeting = presence.greeting(key, "here")
    roll.hear(greeting)
    assert roll.present() == {key.public}

    later = presence.time.monotonic() + presence.ABSENT_AFTER_SECONDS + 1
    monkeypatch.setattr(presence.time, "monotonic", lambda: later)
    roll.hear(greeting)
    assert roll.present() == set()
