"""The aggregation rules beside torch, NumPy, Flower and ByzFL. Results are checked equal first."""

import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from bench.peers import byzfl, flower
from priorchain.aggregation import RULES, aggregate, weighted_median
from priorchain.priors import Prior, aggregate_priors

PRIORS, SHAPE, COLUMNS, REPEATS = 128, (393, 2_048), 1_000_000, 5
ADAPTER_SHAPE = (648, 1_024)
RANDOM = np.random.default_rng(0)

Work = Callable[[], object]


def race(works: dict[str, Work]) -> dict[str, float]:
    """Median milliseconds. The entrants take turns, so that noise falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(REPEATS):
        for name, work in works.items():
            if sum(times[name]) < 10_000:  # enough, for the slowest
                start = time.perf_counter()
                work()
                times[name].append(1000 * (time.perf_counter() - start))
    return {name: statistics.median(taken) for name, taken in times.items()}


def make_priors(plus: float, minus: float, shape: tuple[int, int] = SHAPE) -> list[Prior]:
    def one() -> Prior:
        draw = RANDOM.random(shape, np.float32)
        signs = (draw < plus).astype(np.int8) - (draw >= 1 - minus)
        return Prior.from_signs(signs, RANDOM.integers(0, 8_000_000, shape[0]))

    return [one() for _ in range(PRIORS)]


def bench_priors() -> None:
    weights = RANDOM.integers(1, 2**40, PRIORS).tolist()
    stakes = RANDOM.integers(10**8, 10**10, PRIORS)
    scored = (stakes * RANDOM.integers(501, 750, PRIORS)).tolist()
    print(
        "| Signs | Ours, ms | `torch.median` ÷ ours | Ours ÷ one read | ns per non-zero | Memory |"
    )
    print("|---" * 6 + "|")
    for label, plus, minus in [
        ("Two thirds non-zero", 1 / 3, 1 / 3),
        ("Every vote close: half +1, half −1", 0.5, 0.5),
        ("1% non-zero", 0.005, 0.005),
        ("0.1% non-zero", 0.0005, 0.0005),
    ]:
        race_priors(label, make_priors(plus, minus), weights)
    # As in an adapter's round. With seats that sent nothing, the floor needs a count of its own.
    for label, share, seated in [
        ("An adapter's round", 0.5, stakes.sum()),
        ("The same, with 30% of the stake absent", 0.5, stakes.sum() * 10 // 7),
        ("An adapter's round, with 1% of zeros", 0.495, stakes.sum()),
    ]:
        priors = make_priors(share, share, ADAPTER_SHAPE)
        race_priors(label, priors, scored, stakes.tolist(), int(seated))
    small, large = make_priors(1 / 3, 1 / 3, (98, 2_048)), make_priors(1 / 3, 1 / 3, (980, 2_048))
    times = race(
        {
            "small": lambda: aggregate_priors(small, weights),
            "large": lambda: aggregate_priors(large, weights),
        }
    )
    print(f"\nTen times the positions: {times['large'] / times['small']:.1f} times the time\n")


def race_priors(
    label: str,
    priors: list[Prior],
    weights: list[int],
    stakes: list[int] | None = None,
    seated: int | None = None,
) -> None:
    merge = partial(aggregate_priors, priors, weights, stakes=stakes, seated=seated)
    floats = torch.from_numpy(np.stack([prior.signs().ravel() for prior in priors])).float()
    exact = weighted_median(floats, weights, midpoint=True).trunc()
    if stakes and seated:
        backing = sum(stake * (row == exact) for stake, row in zip(stakes, floats, strict=True))
        exact *= 3 * backing > seated
    np.testing.assert_array_equal(merge().signs().ravel(), exact)
    odd = aggregate_priors(priors[1:], [1] * (PRIORS - 1))  # where torch's definition is ours
    np.testing.assert_array_equal(odd.signs().ravel(), floats[1:].median(dim=0).values)

    words = [np.frombuffer(prior.data, np.uint64, len(prior.data) // 8) for prior in priors]
    times = race({
        "torch": lambda: floats.median(dim=0),
        "ours": merge,
        "evict": floats.sum,  # so that the read, like ours, does not start from the cache
        "read": lambda: [row.max() for row in words],
    })  # fmt: skip
    tracemalloc.start()
    merge()
    memory = tracemalloc.get_traced_memory()[1] / sum(len(prior.data) for prior in priors)
    tracemalloc.stop()
    ours, nonzeros = times["ours"], sum(prior.nonzeros for prior in priors)
    print(
        f"| {label} | {ours:.1f} | {times['torch'] / ours:.0f} | {ours / times['read']:.1f} "
        f"| {1e6 * ours / nonzeros:.2f} | {memory:.0%} |"
    )


def make_buffer(workers: int, columns: int = COLUMNS) -> list[dict[str, torch.Tensor]]:
    generator = torch.Generator().manual_seed(0)
    return [{"w": torch.randn(columns, generator=generator)} for _ in range(workers)]


def peers(rule: str, stacked: torch.Tensor) -> dict[str, Work]:
    """Each gets its input in the form that it likes best, made beforehand."""
    array, f = stacked.numpy(), len(stacked) // 4
    results = [([row], 1) for row in array]
    return {
        "median": {
            "torch.median": lambda: stacked.median(dim=0).values,
            "numpy.median": lambda: np.median(array, axis=0),
            "Flower": lambda: flower.aggregate_median(results)[0],
            "ByzFL, NumPy": lambda: byzfl.Median()(array),
        },
        "trimmed_mean": {
            "Flower": lambda: flower.aggregate_trimmed_avg(results, 0.25)[0],
            "ByzFL, NumPy": lambda: byzfl.TrMean(f)(array),
            "ByzFL, torch": lambda: byzfl.TrMean(f)(stacked),
        },
        "krum": {
            "Flower": lambda: flower.aggregate_krum(results, f, 0)[0],
            # It counts one more neighbour than the paper.
            "ByzFL, NumPy": lambda: byzfl.Krum(f + 1)(array),
            "ByzFL, torch": lambda: byzfl.Krum(f + 1)(stacked),
        },
    }[rule]


def race_rule(rule: str, workers: int) -> None:
    buffer = make_buffer(workers)
    stacked = torch.stack([update["w"] for update in buffer])
    entrants, ours = peers(rule, stacked), aggregate(buffer, rule)["w"]
    for name, work in entrants.items():
        takes_midpoint = rule == "median" and name != "torch.median"
        expected = weighted_median(stacked, midpoint=True) if takes_midpoint else ours
        np.testing.assert_allclose(work(), expected, atol=1e-6, err_msg=name)
    times = race(entrants | {"ours": lambda: aggregate(buffer, rule)})
    own, short = times.pop("ours"), make_buffer(workers, COLUMNS // 10)
    growth = race(
        {"short": lambda: aggregate(short, rule), "long": lambda: aggregate(buffer, rule)}
    )
    others = "; ".join(
        f"{name} {ms:.0f}" for name, ms in sorted(times.items(), key=lambda item: item[1])
    )
    print(
        f"| `{rule}`, {workers} | {own:.0f} | {min(times.values()) / own:.1f} | {others} "
        f"| {growth['long'] / growth['short']:.1f} |"
    )


def extra_memory(rule: str) -> float:
    """Peak resident growth beyond the result, as a share of the input. Needs Linux."""

    def peak() -> int:
        with open("/proc/self/status") as status:  # noqa: PTH123
            return next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))

    weights = range(1, 17) if rule == "weighted_median" else None
    f = 3 if rule == "bulyan" else None  # it cannot withstand a quarter
    aggregate(make_buffer(16, 50_000), rule, weights=weights, f=f)  # load the kernels
    buffer = make_buffer(16)
    with open("/proc/self/clear_refs", "w") as reset:  # noqa: PTH123
        reset.write("5")
    before = peak()
    result = aggregate(buffer, rule, weights=weights, f=f)["w"]
    return max(peak() - before - result.nbytes, 0) / (16 * result.nbytes)


def main() -> None:
    if sys.argv[1:] == ["priors"]:
        bench_priors()
        return
    if len(sys.argv) > 1:
        print(f"`{sys.argv[1]}` {extra_memory(sys.argv[1]):.0%}")
        return
    bench_priors()
    print(
        "| Rule, workers | Ours, ms | Fastest peer ÷ ours | Peers, ms | 1M ÷ 100k |\n"
        + "|---" * 5
        + "|"
    )
    for rule, workers in [
        ("median", 16),
        ("median", 64),
        ("trimmed_mean", 16),
        ("trimmed_mean", 64),
        ("krum", 64),
    ]:
        race_rule(rule, workers)
    # Each in a process of its own, where no freed memory is lying ready.
    command = [sys.executable, "-m", "bench.aggregation"]
    shares = [subprocess.check_output([*command, rule], text=True).strip() for rule in RULES]
    print("\nExtra memory, 16 workers:", ", ".join(shares))


if __name__ == "__main__":
    main()
