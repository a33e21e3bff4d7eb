"""Whether a prior of an adapter is its author's own work. It decides pay, and never the bank.

Each z is a prior's signs times a vector of length 1, so for random signs it is standard normal.

With no privacy, a validator asks what the prior adds to all that was public. It takes out of its
holdout's gradient whatever earlier priors and the public sample explain. Copies and their averages
then score like random signs, and fresh work does not, on these labels or on others.

With privacy, noise hides that. But a member's noise stays in its momentum, as a fingerprint, so its
prior is more like its own last one than like any other. This reads nothing private.
"""

import threading
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import torch
from cachetools import LRUCache, cached
from torch import Tensor

from priorchain.member.kinds.adapter.adapted import AdaptedModel
from priorchain.member.kinds.adapter.judging import HoldoutJudge, in_units
from priorchain.member.kinds.adapter.optimiser import orthogonalised
from priorchain.member.kinds.examining import EarlierPriors, Vector, checks_of, unit
from priorchain.priors import Bank, Prior
from priorchain.roles import Judge
from priorchain.roles.validator import Findings

_CLEAR = 4.0  # a z that chance does not reach
# Late in a run one round shows little, so evidence is carried over. The cap limits for how long.
_DECAY, _MOST_CREDIT = 0.97, 30.0
# The holdout has the sample's subject too, so work on the sample shows this share of its z there.
_PUBLIC_SHARE = 0.16
_PUBLIC, _REPLAYED = 0.28, 0.98  # cosines, with the sample's gradient and with an earlier prior


class PublicSample:
    """Validators in one process share it, since they all find the same."""

    def __init__(self, adapted: AdaptedModel) -> None:
        self.basis, self._adapted = adapted.basis, adapted
        self._packs = list(adapted.pack(adapted.basis.sample))
        by_bank = cached(LRUCache(2), key=lambda bank: bank.id, condition=threading.Condition())
        self.descents = by_bank(self._descents)

    def _descents(self, bank: Bank) -> list[Tensor]:
        """Minus the gradient of each pack's summed loss."""
        values = in_units(bank)
        means = (
            self._adapted.gradient([pack], values)[1].nan_to_num(0, 0, 0) for pack in self._packs
        )
        return [-len(pack.targets) * mean for pack, mean in zip(self._packs, means, strict=True)]


class AdapterExaminer:
    def __init__(self, sample: PublicSample, *, expects_noise: bool) -> None:
        self._sample, self._expects_noise = sample, expects_noise
        self._earlier = EarlierPriors(sample.basis.layout.positions, Prior.signs)
        self._credit, self._orientation = (
            defaultdict[str, float](float),
            defaultdict[str, float](float),
        )

    def remember(self, priors: Mapping[str, Prior], aggregate: Prior | None) -> None:
        self._earlier.add(priors, aggregate)

    def examine(
        self, round: int, bank: Bank, priors: Mapping[str, Prior], judge: Judge
    ) -> Findings:
        parts = self._sample.descents(bank)
        public = torch.stack(parts).sum(dim=0)
        if not bank.values.any():  # all work then begins by learning the form of the text
            for author, prior in priors.items():
                self._orientation[author] = _z(prior, public)
        if isinstance(judge, HoldoutJudge) and not self._expects_noise:
            work = self._adds_to(priors, bank, [public, *parts], judge.descent(bank))
        else:
            work = self._continue_their_own(priors, self._as_sent(public))
        upright = [self._orientation[author] > -_CLEAR for author in priors]
        both = [is_work and is_upright for is_work, is_upright in zip(work, upright, strict=True)]
        return Findings(both, checks_of(public.numpy(), round))

    def _adds_to(
        self, priors: Mapping[str, Prior], bank: Bank, public: list[Tensor], holdout: Tensor
    ) -> list[bool]:
        earlier = self._earlier
        of_public = unit(np.stack([earlier.sampled(self._as_sent(one).numpy()) for one in public]))
        of_bank = unit(earlier.sampled(bank.values))
        published = np.vstack([earlier.rows(), of_bank])
        new_in_sample = _beyond(published, of_public[0])
        explained = np.vstack([published, of_public, unit(np.sign(of_public[0]))])
        new_in_holdout = _beyond(explained, earlier.sampled(self._as_sent(holdout).numpy()))
        for author, prior in priors.items():
            signs = earlier.of(prior)
            shown, public_part = (
                float(signs @ new_in_holdout),
                _PUBLIC_SHARE * max(float(signs @ new_in_sample), 0),
            )
            # Other labels pull the other way, so that counts too, if less. Chance gives about 1.
            evidence = max(shown - public_part, -shown - 2 * public_part, 0) - 1
            self._credit[author] = min(_DECAY * self._credit[author] + evidence, _MOST_CREDIT)
            # Honest work, on any labels, goes on in the direction that the bank has taken.
            self._orientation[author] = _DECAY * self._orientation[author] + float(signs @ of_bank)
        return [bool(self._credit[author] > _CLEAR) for author in priors]

    def _continue_their_own(self, priors: Mapping[str, Prior], public: Tensor) -> list[bool]:
        rows, authors = self._earlier.rows(), self._earlier.authors

        def is_own(author: str, prior: Prior) -> bool:
            if _z(prior, public) > _PUBLIC * np.sqrt(prior.nonzeros):
                return False
            if author not in authors:
                return self._orientation[author] > _CLEAR
            signs = self._earlier.of(prior)
            likeness = rows @ signs
            likest = int(likeness.argmax())  # the oldest, on a tie
            is_fresh = likeness[likest] < _REPLAYED * np.linalg.norm(signs)
            return bool(authors[likest] == author and likeness[likest] > _CLEAR + 1 and is_fresh)

        return [is_own(author, prior) for author, prior in priors.items()]

    def _as_sent(self, descent: Tensor) -> Tensor:
        return orthogonalised(self._sample.basis, descent)


def _z(prior: Prior, direction: Tensor) -> float:
    return float(prior.signs().ravel() @ unit(direction.numpy().ravel()))


def _beyond(known: Vector, vector: Vector) -> Vector:
    """What least squares on the rows of `known` leaves of the vector, at length 1."""
    gram = (known @ known.T).astype(float) + 1e-4 * np.eye(len(known))
    return unit(vector - np.linalg.solve(gram, known @ vector).astype(np.float32) @ known)
