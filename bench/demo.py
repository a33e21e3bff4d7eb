"""The demo over several seeds: what it gains, and the time and memory that it takes."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import Any

import psutil

SEEDS = (0, 1, 2)
BANKS = ("isolated", "network", "pooled")


def run(seed: int, arguments: list[str]) -> tuple[dict[str, Any], float, int]:
    """The report, the seconds, and the peak resident bytes of the demo and its nodes together."""
    command = [
        sys.executable,
        "-m",
        "priorchain",
        "demo",
        "--json",
        "--seed",
        str(seed),
        *arguments,
    ]
    start, peak = time.monotonic(), 0
    with tempfile.TemporaryFile() as output, psutil.Popen(command, stdout=output) as demo:
        while demo.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [demo, *demo.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))
            time.sleep(0.1)
        if demo.returncode:
            raise subprocess.CalledProcessError(demo.returncode, command)
        output.seek(0)
        return json.load(output), time.monotonic() - start, peak


def main() -> None:
    """Cells are the share that is right, or with `--kind logits` the test perplexity."""
    print("| Seed | Base | Alone | Network | Pooled | Honest bonds burned | Seconds | GB |")
    print("|---" * 8 + "|")
    changes: dict[str, list[float]] = {bank: [] for bank in BANKS}
    for seed in SEEDS:
        report, seconds, peak = run(seed, sys.argv[1:])
        perplexity, exact = (
            report.get("perplexity"),
            report.get("accuracy", report.get("exact_match")),
        )
        cells = [f"{exact['base']:.1%}" if exact else f"{perplexity['base']:.2f}"]
        for bank in BANKS:
            change = exact[bank] if exact else perplexity[bank] / perplexity["base"] - 1
            changes[bank].append(change)
            cells.append(f"{change:.1%}" if exact else f"{perplexity[bank]:.2f} ({change:.1%})")
        slashed = sum(
            p["behaviour"] == "honest" and p["slashed"] != "0" for p in report["participants"]
        )
        row = [seed, *cells, slashed, f"{seconds:.0f}", f"{peak / 1e9:.1f}"]
        print("|", " | ".join(map(str, row)), "|", flush=True)
    means = " | ".join(f"{statistics.mean(changes[bank]):.1%}" for bank in BANKS)
    print(f"| Mean | | {means} | | | |")


if __name__ == "__main__":
    main()
