import random
from dataclasses import replace

import numpy as np
import pytest

from priorchain.lab.classifier import released
from priorchain.member.corpus import Corpus
from priorchain.member.kinds.classifier import ClassifierDesign, design
from priorchain.member.kinds.classifier.head import head_of
from priorchain.member.kinds.classifier.judging import FAILS, HARMS, PASSES, Judge
from priorchain.member.kinds.classifier.kind import ClassifierKind
from priorchain.member.kinds.classifier.knowledge import Given
from priorchain.member.kinds.classifier.labels import Labels
from priorchain.member.kinds.classifier.learning import Learner
from priorchain.member.privacy.label_sums import Release
from priorchain.member.progress import logged
from priorchain.member.rounds.duties import Duties
from priorchain.priors import MAX_PRIOR_BYTES, MICRO, Bank, Prior
from priorchain.priors.prior import largest_size
from priorchain.roles import offchain
from priorchain.simulation import attacks, classifiers, tickets
from priorchain.simulation.classifiers import Encoded
from priorchain.simulation.records import corpus_of


@pytest.fixture(scope="module")
def honest(kind, encoder, task):
    """With seeded noise of ε = 3."""
    chance, exact = (
        np.random.default_rng(0),
        (released(kind, encoder, own, None) for own in task.members),
    )
    sums = (one.releases()[0].sums for one in exact)
    return [Given(kind.basis, [Release(kind.labels, chance.normal(s, 1.39), 1.39)]) for s in sums]


def prior_of(knowledge):
    return Learner(knowledge)(Bank.empty(*knowledge.basis.layout.shape))


def scores(kind, honest, *others):
    priors, empty = [*others, *map(prior_of, honest)], Bank.empty(*kind.schema.shape)
    return offchain.medians([Judge(own, 1).score(empty, priors) for own in honest])


def test_noise_and_swapped_labels_fail_and_only_inversion_burns(kind, encoder, task, honest):
    def with_signs(attack):
        true = prior_of(honest[0])
        return Prior.from_signs(attack(true.signs(), np.random.default_rng(0)), true.scales)

    swaps = classifiers.swaps(task.labels, 8, random.Random(0))
    swapped = released(kind, encoder, classifiers.relabelled(task.members[0], swaps), None)
    hostile = with_signs(attacks.noise), with_signs(attacks.inversion), prior_of(swapped)
    assert scores(kind, honest, *hostile) == [FAILS, HARMS, FAILS, *[PASSES] * 7]


def test_inverted_means_in_a_well_formed_prior_burn(kind, honest):
    (release,) = honest[0].releases()
    sums = release.sums * np.append(-np.ones(kind.basis.layout.features), 1)
    inverted = Given(kind.basis, [replace(release, sums=sums)])
    assert scores(kind, honest, prior_of(inverted))[0] == HARMS


def test_members_with_no_label_in_common_pass_and_so_does_one_with_much_noise(kind, encoder, task):
    pooled = [one for own in task.members[:3] for one in own]
    hands = [[one for one in pooled if one.completion in task.labels[at::3]] for at in range(3)]
    members = [released(kind, encoder, own, e) for own, e in zip(hands, (3, None, 1), strict=True)]
    assert scores(kind, members) == [PASSES] * 3


def test_two_swapped_labels_show_against_their_names_to_one_who_has_neither(encoder, task):
    topics = {"parcel": "parcel delivery", "invoice": "invoice and billing", "printer": "printer"}
    everything = [one for own in task.members[:3] for one in own]
    desks = {o.completion: topics[w] for o in everything for w in topics if w in o.prompt}
    named = classifiers.relabelled([one for one in everything if one.completion in desks], desks)
    options = ClassifierDesign(labels=list(topics.values()))
    kind = ClassifierKind.design(encoder, "s", Corpus.find(None), options, logged, is_private=True)
    theirs = [one for one in named if one.completion != "printer"]
    swaps = classifiers.swaps(["parcel delivery", "invoice and billing"], 2, random.Random(0))
    judge = released(kind, encoder, [one for one in named if one.completion == "printer"], None)
    sent = [
        released(kind, encoder, own, None)
        for own in (theirs, classifiers.relabelled(theirs, swaps))
    ]
    assert scores(kind, [judge], *map(prior_of, sent))[:2] == [PASSES, FAILS]


def test_without_privacy_later_rounds_learn_what_a_mean_cannot(encoder):
    """One label has most of the topics, so its mean is near none of its tickets."""
    task = tickets.deal_labelled(3, seed=1)
    merged = dict.fromkeys(task.labels[2:], "other")
    options = ClassifierDesign(labels=[*task.labels[:2], "other"])
    kind = ClassifierKind.design(encoder, "s", Corpus.find(None), options, logged)
    members = [
        Duties.of(kind, encoder).learner(corpus_of(classifiers.relabelled(own, merged)))
        for own in task.members
    ]
    agents, judges = [one.behaviour for one in members], [one.judge for one in members]
    empty = Bank.empty(*kind.schema.shape)
    # A member plays all its rounds, even if the first steps overshoot and are rejected.
    count = agents[0].rounds
    rounds = list(offchain.play(empty, agents, judges, kind.schema.rules, count, patience=count))
    test = Encoded.of(kind, encoder, classifiers.relabelled(task.test, merged))

    def loss(bank):
        probabilities = head_of(kind.basis, bank.values / MICRO)(test.features)
        return -np.log(probabilities[np.arange(len(test.labels)), test.labels]).mean()

    assert len(rounds) == 12
    assert loss(rounds[-1].bank) < 0.5 * loss(rounds[0].bank)


@pytest.mark.parametrize("is_private", [True, False])
@pytest.mark.parametrize(("count", "dimensions"), [(2, 384), (1_000, 384), (1_000, 1_100)])
def test_any_number_of_labels_fits_in_a_prior(count, dimensions, is_private):
    names = np.random.default_rng(0).standard_normal((count, dimensions)) / dimensions**0.5
    public = design.Public(names, names[:0], [])
    basis = design.design_basis(Labels.given(range(count)), public, is_private=is_private)
    rows, columns = basis.layout.shape
    assert largest_size(rows, columns) <= MAX_PRIOR_BYTES
    assert rows <= 2_049
    assert basis.layout.features >= 384
