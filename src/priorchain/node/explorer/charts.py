"""The geometry of the charts, which templates draw as SVG. Lengths are in percent."""

from collections.abc import Sequence
from itertools import accumulate
from math import ceil, floor, log10
from typing import Any

from priorchain.node.explorer.rounds import Summary
from priorchain.node.explorer.visit import Who

_LEAST_SLOTS = 8  # so that the first round's bar does not fill the chart
_MOST_LABELS = 12


def gain_chart(bars: Sequence[Summary]) -> dict[str, Any]:
    gains = [0, *(bar.gain or 0 for bar in bars)]
    step = _round_step(max(max(gains) - min(gains), 1_000) / 4)
    low, high = floor(min(gains) / step) * step, max(ceil(max(gains) / step), 1) * step
    slot, every = 100 / max(len(bars), _LEAST_SLOTS), ceil(len(bars) / _MOST_LABELS)

    def level(gain: int) -> float:
        return 100 * (high - gain) / (high - low)

    return {
        "ticks": [(gain, level(gain)) for gain in range(low, high + 1, step)],
        "zero": level(0),
        "slot": slot,
        "bars": [
            bar._asdict()
            | {
                "x": index * slot,
                "top": level(max(bar.gain or 0, 0)),
                "height": abs(level(bar.gain or 0) - level(0)),
                "has_label": bar.round % every == 0,
            }
            for index, bar in enumerate(bars)
        ],
    }


def shares(stakes: Sequence[tuple[Who, int]]) -> dict[str, Any]:
    """Largest first, and how few of them together hold more than a third."""
    ranked = sorted(stakes, key=lambda pair: -pair[1])
    *starts, total = accumulate((stake for _, stake in ranked), initial=0)
    parts = [
        {"who": who, "stake": stake, "x": 100 * start / total, "width": 100 * stake / total}
        for (who, stake), start in zip(ranked, starts, strict=True)
        if stake
    ]
    return {"parts": parts, "total": total, "third": sum(3 * start <= total for start in starts)}


def _round_step(least: float) -> int:
    power: int = 10 ** floor(log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
