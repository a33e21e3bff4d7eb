"""How long a devnet and single commands take, beside an interpreter that only imports gRPC."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

REPEATS = 7


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def priorchain(line: str) -> float:
    return seconds("-m", "priorchain", *line.split())


def main() -> None:
    times: dict[str, list[float]] = {}
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as home:
            os.environ.update(PRIORCHAIN_HOME=home, PRIORCHAIN_PASSPHRASE="bench")
            times.setdefault("python -c 'import grpc'", []).append(seconds("-c", "import grpc"))
            try:
                for line in [
                    "devnet up",
                    "keys new a",
                    "faucet a 10",
                    "stake a 1",
                    "account a",
                    "schema list",
                ]:
                    times.setdefault(line, []).append(priorchain(line))
            finally:
                priorchain("devnet down")
    floor = statistics.median(next(iter(times.values())))
    print("| Command | Median, s | Slowest, s | Median ÷ first row |\n|---|---|---|---|")
    for line, taken in times.items():
        median = statistics.median(taken)
        print(f"| `{line}` | {median:.2f} | {max(taken):.2f} | {median / floor:.1f} |")


if __name__ == "__main__":
    main()
