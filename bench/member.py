"""The peak memory of one member, beside an agent and a validator that do the same work."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from priorchain.simulation import tickets

ROUNDS = 2


def start(line: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "priorchain", *line.split()]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def peak_megabytes(process: subprocess.Popen[bytes]) -> float:
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{process.args!r} failed")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1_024) / 1e6


def run(*lines: str) -> list[float]:
    """Side by side."""
    return list(map(peak_megabytes, list(map(start, lines))))


def write_records() -> None:
    task = tickets.deal(members=1, validators=1, seed=0)
    files = {"mine": task.members[0], "holdout": task.holdouts[0], "public": task.sample}
    for name, pairs in files.items():
        lines = (json.dumps({"prompt": p.prompt, "completion": p.completion}) for p in pairs)
        Path(f"{name}.jsonl").write_text("\n".join(lines))


def measure() -> None:
    create = "schema create s --kind adapter --model distilbert/distilgpt2 --sample public.jsonl"
    for line in ["keys new a", "faucet a 1000", "register a", f"{create} --key a --no-privacy"]:
        run(line)
    seat = f"run s --key a --rounds {ROUNDS} --no-privacy"
    (member,) = run(f"member {seat} --text mine.jsonl --holdout holdout.jsonl")
    agent, validator = run(
        f"agent {seat} --text mine.jsonl", f"validator {seat} --text holdout.jsonl"
    )
    print("| Process | Peak resident memory, MB |\n|---|---|")
    for name, megabytes in {"agent": agent, "validator": validator, "member": member}.items():
        print(f"| `{name} run` | {megabytes:,.0f} |")
    print(f"\nA member takes {member / (agent + validator):.0%} of the other two.")


def main() -> None:
    with tempfile.TemporaryDirectory() as home, chdir(home):
        os.environ.update(PRIORCHAIN_HOME=home, PRIORCHAIN_PASSPHRASE="bench")
        write_records()
        run("devnet up --nodes 1")
        try:
            measure()
        finally:
            run("devnet down")


if __name__ == "__main__":
    main()
