"""A node under load: scripts/bench load [PART ...]"""

import argparse
import gc

from bench.load import bank, blocks, costs, crowd, flood, full_round, scale, storage, transfers

PARTS = {
    "transfers": transfers.main,
    "commitment": storage.transfers,
    "storage": storage.main,
    "bank": bank.main,
    "scale": scale.main,
    "round": full_round.main,
    "blocks": blocks.main,
    "flood": flood.main,
    "costs": costs.main,
    "crowd": crowd.main,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    chosen = parser.parse_args().parts or list(PARTS)
    if unknown := set(chosen) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")
    gc.set_threshold(100_000)  # as in a node
    for name in chosen:
        print(f"\n## {name}\n", flush=True)
        PARTS[name]()


if __name__ == "__main__":
    main()
