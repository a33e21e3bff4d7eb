"""The aggregation rules.

In every formula, x₁ … xₙ are the updates and f is the number of attackers to withstand. Every rule:

- leaves its inputs alone, and returns new tensors of the same dtype and device;
- leaves out workers of zero weight;
- but for `mean`, leaves out a worker whose update has a NaN or an infinity anywhere;
- never turns into the mean for want of workers. It refuses an `f` that it cannot withstand, and
  lowers a default `f` to what it can. If that is none, it warns and gives the median.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from torch import Tensor

from priorchain.aggregation import geometry, ranks
from priorchain.aggregation.tolerance import Tolerance, default_f, warn
from priorchain.aggregation.workers import Update, Weights, Workers

Merged = dict[str, Tensor]
TRIM_RATIO = 0.25


def aggregate(
    buffer: Iterable[Update],
    rule: str,
    trim_ratio: float = TRIM_RATIO,
    *,
    weights: Weights | None = None,
    f: int | None = None,
) -> Merged:
    """Merge one `{name: tensor}` update from each worker, by the rule of that name in `RULES`.

    `f` defaults to floor(n × trim_ratio). Bad input raises a `ValueError` that names the worker.
    """
    if rule not in _RULES:
        raise ValueError(f"unknown rule {rule!r}: choose from {', '.join(_RULES)}")
    return _apply(rule, _RULES[rule], Workers.of_buffer(buffer, weights), trim_ratio, f)


def mean(stacked: Tensor, *, weights: Weights | None = None, f: int | None = None) -> Tensor:
    """Σ wᵢxᵢ / Σ wᵢ over stacked[n, ...]. It withstands no attacker, and ignores `f`.

    McMahan et al. 2017, Communication-Efficient Learning of Deep Networks from Decentralized Data.
    """
    return _on_stacked("mean", stacked, weights, f)


def median(
    stacked: Tensor, *, midpoint: bool = False, weights: Weights | None = None, f: int | None = None
) -> Tensor:
    """Each coordinate's middle value: the lower of two, or their `midpoint`. It needs n > 2f.

    Yin et al. 2018, Byzantine-Robust Distributed Learning: Towards Optimal Statistical Rates.
    """
    rule = _Rule(lambda workers, _: ranks.median(workers, midpoint=midpoint), _MAJORITY)
    return _on_stacked("median", stacked, weights, f, rule=rule)


def weighted_median(
    stacked: Tensor, weights: Weights | None = None, *, midpoint: bool = False, f: int | None = None
) -> Tensor:
    """Each coordinate's least value v with Σ{wᵢ : xᵢ ≤ v} ≥ Σ wᵢ / 2, in exact arithmetic.

    On an exact tie, `midpoint` goes halfway to the next value. It withstands attackers with under
    half the weight. Edgeworth 1888, On a New Method of Reducing Observations Relating to Several
    Quantities.
    """
    return median(stacked, midpoint=midpoint, weights=weights, f=f)


def trimmed_mean(
    stacked: Tensor,
    trim_ratio: float = TRIM_RATIO,
    *,
    weights: Weights | None = None,
    f: int | None = None,
) -> Tensor:
    """Each coordinate's mean without its f least and f greatest values. It needs n > 2f.

    Yin et al. 2018, Byzantine-Robust Distributed Learning: Towards Optimal Statistical Rates.
    """
    return _on_stacked("trimmed_mean", stacked, weights, f, trim_ratio)


def krum(stacked: Tensor, f: int | None = None, *, weights: Weights | None = None) -> Tensor:
    """The update with the least Σ ‖xᵢ − xⱼ‖² over its n − f − 2 nearest. It needs n ≥ 2f + 3.

    Blanchard et al. 2017, Machine Learning with Adversaries: Byzantine Tolerant Gradient Descent.
    """
    return _on_stacked("krum", stacked, weights, f)


def multi_krum(stacked: Tensor, f: int | None = None, *, weights: Weights | None = None) -> Tensor:
    """The mean of the n − f updates with the least Krum scores. It needs n ≥ 2f + 3.

    Blanchard et al. 2017, Machine Learning with Adversaries: Byzantine Tolerant Gradient Descent.
    """
    return _on_stacked("multi_krum", stacked, weights, f)


def bulyan(stacked: Tensor, f: int | None = None, *, weights: Weights | None = None) -> Tensor:
    """Pick n − 2f updates by Krum, rerun after each pick; then, in each coordinate, the mean of the
    n − 4f of them nearest their median. It needs n ≥ 4f + 3.

    El Mhamdi et al. 2018, The Hidden Vulnerability of Distributed Learning in Byzantium.
    """
    return _on_stacked("bulyan", stacked, weights, f)


def geometric_median(
    stacked: Tensor,
    *,
    weights: Weights | None = None,
    f: int | None = None,
    tolerance: float = geometry.TOLERANCE,
    max_steps: int = geometry.MAX_STEPS,
) -> Tensor:
    """The point z with the least Σ wᵢ ‖xᵢ − z‖. It withstands attackers with under half the weight.

    It stops when no distance changes by more than the share `tolerance`, or after `max_steps`.
    Pillutla et al. 2022, Robust Aggregation for Federated Learning.
    """
    rule = _Rule(
        lambda workers, _: geometry.geometric_median(workers, tolerance, max_steps), _MAJORITY
    )
    return _on_stacked("geometric_median", stacked, weights, f, rule=rule)


@dataclass(frozen=True)
class _Rule:
    merge: Callable[[Workers, int], Merged]
    tolerance: Tolerance | None  # None: not robust
    counts_workers: bool = False  # its guarantee is about heads, so weights have no place in it


def _krum(workers: Workers, f: int) -> Merged:
    return workers.copy_of(geometry.krum_ranking(geometry.squared_distances(workers), f)[0])


def _multi_krum(workers: Workers, f: int) -> Merged:
    ranking = geometry.krum_ranking(geometry.squared_distances(workers), f)
    return ranks.mean(workers.only(ranking[: len(workers) - f]))


def _bulyan(workers: Workers, f: int) -> Merged:
    chosen = geometry.bulyan_selection(geometry.squared_distances(workers), f)
    return ranks.mean_around_median(workers.only(chosen), len(workers) - 4 * f)


_MAJORITY = Tolerance(per_attacker=2, spare=1)
_MEDIAN = _Rule(lambda workers, _: ranks.median(workers), _MAJORITY)
_RULES = {
    "mean": _Rule(lambda workers, _: ranks.mean(workers), None),
    "median": _MEDIAN,
    "weighted_median": _MEDIAN,
    "trimmed_mean": _Rule(ranks.trimmed_mean, Tolerance(2, 1, least=1), counts_workers=True),
    "krum": _Rule(_krum, Tolerance(2, 3), counts_workers=True),
    "multi_krum": _Rule(_multi_krum, Tolerance(2, 3, least=1), counts_workers=True),
    "bulyan": _Rule(_bulyan, Tolerance(4, 3, least=1), counts_workers=True),
    "geometric_median": _Rule(lambda workers, _: geometry.geometric_median(workers), _MAJORITY),
}
RULES = tuple(_RULES)


def _on_stacked(
    name: str,
    stacked: Tensor,
    weights: Weights | None,
    f: int | None,
    trim_ratio: float = TRIM_RATIO,
    rule: _Rule | None = None,
) -> Tensor:
    if not isinstance(stacked, Tensor) or stacked.ndim == 0:
        raise ValueError("expected a tensor with one row for each worker")
    workers = Workers.of_buffer(({"update": row} for row in stacked.detach()), weights)
    return _apply(name, rule or _RULES[name], workers, trim_ratio, f)["update"]


def _apply(name: str, rule: _Rule, given: Workers, trim_ratio: float, f: int | None) -> Merged:
    wanted = default_f(len(given), trim_ratio) if f is None else f
    if rule.tolerance is None:
        return rule.merge(given, wanted)
    rule.tolerance.check(name, wanted, len(given))
    workers = given.finite()
    if len(given) == 1:
        return workers.copy_of(0)
    if not rule.counts_workers:
        return rule.merge(workers, wanted)

    if not workers.are_equally_weighted:
        warn(f"{name} counts workers, so it uses only whether a weight is zero")
    # Those left out were attackers, so the rest can still withstand however many remain.
    usable = min(wanted, rule.tolerance.most(len(workers)))
    if usable < max(rule.tolerance.least, min(wanted, 1)):
        warn(
            f"{name} with f = {wanted} withstands no attacker among {len(workers)} workers: "
            "using the median"
        )
        return ranks.median(workers.unweighted())
    return rule.merge(workers.unweighted(), usable)
