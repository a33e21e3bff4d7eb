"""What privacy would cost on a member's own records. It needs no schema, and spends nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from priorchain.member.corpus import Corpus, Labelled
from priorchain.member.kinds.classifier.basis import Basis, Floats
from priorchain.member.kinds.classifier.head import head_of
from priorchain.member.kinds.classifier.knowledge import Given
from priorchain.member.kinds.classifier.labels import Labels
from priorchain.member.kinds.classifier.learning import Learner
from priorchain.member.kinds.interface import Probe
from priorchain.member.measures.labels import PrivacyCost
from priorchain.member.models.encoder import Encoder
from priorchain.member.privacy.counting import Hashed
from priorchain.member.privacy.label_sums import WINDOW, LabelledUnits, Release
from priorchain.member.privacy.mechanism import calibrate
from priorchain.priors import MICRO, Bank, aggregate_priors
from priorchain.priors.label_layout import MAX_LABELS
from priorchain_ledger import Reason, Rejected

_LEAST_TESTED, _DRAWS = 5, 3


def labels_in(text: Corpus) -> Labels:
    """Such a list would leak if it were published, and an estimate publishes nothing."""
    found: dict[str, str] = {}
    for record in text.records():
        assert isinstance(record, Labelled)
        for label in record.labels:
            found.setdefault(label.casefold(), label)
        if len(found) > MAX_LABELS:
            cause = f"the records have more than {MAX_LABELS:,} different labels"
            raise Rejected(Reason.BAD_FILE, f"{cause}: name the right column with --answer-field")
    if not found:
        raise text.nothing_found("labelled text")
    return Labels.given(sorted(found.values()))


def estimate(basis: Basis, encoder: Encoder, probe: Probe) -> PrivacyCost:
    """A quarter of the units are tested. Each member has the rest, and noise of its own."""
    layout, tested = basis.layout, list[tuple[Labelled, list[int]]]()

    def fitted() -> Iterator[tuple[Labelled, list[int]]]:
        for record, labels in basis.labels.numbered(probe.text):
            if Hashed(record).unit_key[0] % 4 == 0 and len(tested) < WINDOW:
                tested.append((replace(record, prompt=encoder.shortened(record.prompt)), labels))
            else:
                yield record, labels

    units = LabelledUnits(fitted())
    if len(tested) < _LEAST_TESTED or not units.count:
        cause = f"an estimate needs about {4 * _LEAST_TESTED} privacy units or more"
        raise Rejected(
            Reason.BAD_FILE, f"{cause}, and there are {units.records + len(tested)} records"
        )
    units.encode(partial(basis.features, encoder), probe.progress)
    features = basis.features(encoder, [record.prompt for record, _ in tested])
    # As if the tested records had been added too, since the noise does not grow with them.
    sums = units.exact_sums(len(layout.labels), layout.features) * (1 + len(tested) / units.records)

    def accuracy(values: Floats) -> float:
        chosen = head_of(basis, values)(features).argmax(axis=1)
        return float(
            np.mean([one in right for one, (_, right) in zip(chosen, tested, strict=True)])
        )

    assert probe.plan
    deviation = calibrate(probe.plan.epsilon, probe.plan.delta, 1, 1).noise_multiplier
    exact, chance = Release(layout.labels, sums, deviation=0), np.random.default_rng(0)

    def noisy() -> Release:
        return Release(layout.labels, chance.normal(sums, deviation), deviation)

    draws = (_voted(basis, [noisy() for _ in range(probe.members)]) for _ in range(_DRAWS))
    return PrivacyCost(
        records=units.records + len(tested),
        tested=len(tested),
        labels=len(layout.labels),
        base=accuracy(np.zeros(layout.shape)),
        private=float(np.mean([accuracy(values) for values in draws])),
        no_privacy=accuracy(_voted(basis, [exact])),
    )


def _voted(basis: Basis, releases: Sequence[Release]) -> Floats:
    empty, ones = Bank.empty(*basis.layout.shape), [1] * len(releases)
    priors = [Learner(Given(basis, [release]))(empty) for release in releases]
    merged = aggregate_priors(priors, ones, stakes=ones, seated=len(ones))
    return empty.plus(merged, quarters=4).values / MICRO
