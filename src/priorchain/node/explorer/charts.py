"""The geometry of the chart, which a template draws as SVG. Lengths are in percent."""

from collections.abc import Sequence
from itertools import accumulate
from math import ceil, floor, log10
from typing import Any, NamedTuple

from priorchain.node.explorer.index.rounds import Summary

_LEAST_SLOTS = 8  # so that the first round's bar does not fill the chart
_MOST_LABELS = 8
_LEAST_HEIGHT = 2.0  # so that the smallest gain can be seen


class Bar(NamedTuple):
    round: Summary
    x: float
    top: float
    height: float
    has_label: bool


def gain_chart(rounds: Sequence[Summary]) -> dict[str, Any]:
    gains = [0, *(one.gain or 0 for one in rounds)]
    step = _round_step(max(max(gains) - min(gains), 1_000) / 4)
    low, high = floor(min(gains) / step) * step, max(ceil(max(gains) / step), 1) * step
    slot, every = 100 / max(len(rounds), _LEAST_SLOTS), ceil(len(rounds) / _MOST_LABELS)

    def level(gain: int) -> float:
        return 100 * (high - gain) / (high - low)

    def bar(place: int, one: Summary) -> Bar:
        gain = one.gain or 0
        height = max(abs(level(gain) - level(0)), _LEAST_HEIGHT)
        top = level(0) if gain < 0 else level(0) - height
        return Bar(one, place * slot, top, height, has_label=one.number % every == 0)

    return {
        "ticks": [(gain, level(gain)) for gain in range(low, high + 1, step)],
        "slot": slot,
        "bars": [bar(place, one) for place, one in enumerate(rounds)],
    }


def fewest_with_a_third(stakes: Sequence[int]) -> int:
    """How few holders together have more than a third."""
    *starts, total = accumulate(sorted(stakes, reverse=True), initial=0)
    return sum(3 * start <= total for start in starts)


def _round_step(least: float) -> int:
    power: int = 10 ** floor(log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
