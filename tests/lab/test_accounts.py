"""The studies of pay and blame, which run the shipped examiners through the state machine."""

import pytest

from priorchain.lab.accounts import investigate
from priorchain.member.progress import logged

pytestmark = pytest.mark.model


def shares_in(rows):
    honest = [row.share for row in rows if "honest" in row.who]
    return honest, {row.who: row.share for row in rows if "honest" not in row.who}


def test_a_classifier_pays_only_for_work_and_forgets_those_who_stole_a_label(encoder):
    found = investigate("classifier", encoder, ("private-pay", "blame"), (100,), 2, logged)
    ((rows,),) = found.pay.values()
    honest, riders = shares_in(rows)
    assert min(honest) > 0.7
    assert max(riders.values()) < 0.05, riders
    (blame,) = found.blame
    assert blame.named == 3
    assert blame.harm[1] < 0.2 < 0.5 < blame.harm[0]


@pytest.mark.timeout(900)
def test_an_adapter_pays_no_copy_and_no_lazy_ballot(model):
    found = investigate("adapter", model, ("pay",), (100,), 2, logged)
    ((rows,),) = found.pay.values()
    honest, riders = shares_in(rows)
    assert min(honest) > 0.7
    assert max(riders.values()) < 0.05, riders
    (own,) = found.own
    assert own.with_own[0] > own.bank[0]
