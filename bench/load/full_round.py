"""Rounds with every seat taken, each window's turns packed into as few blocks as will hold them."""

from bench.load import largest
from bench.load.filled import new_ledger, print_table
from priorchain.priors.median import load_kernels

SHAPE, ROUNDS = (257, 2_048), 3


def main() -> None:
    load_kernels()  # as a node does when it starts
    with new_ledger() as filled:
        filled.seat(largest.AGENTS, largest.VALIDATORS, SHAPE)
        usual = [filled.play() for _ in range(ROUNDS)]
    with new_ledger() as filled:
        largest.seat(filled)
        tied = [largest.play(filled) for _ in range(ROUNDS)]

    def cells(rounds: list[dict[str, list[float]]], window: str) -> list[object]:
        return [len(rounds[0][window]), f"{max(max(played[window]) for played in rounds):.2f}"]

    print_table(
        ["Window", "Blocks", "Slowest block, s", "Largest priors: blocks", "Slowest block, s"],
        ([window, *cells(usual, window), *cells(tied, window)] for window in usual[0]),
    )
