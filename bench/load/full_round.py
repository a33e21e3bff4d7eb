"""Rounds with every seat taken, each window's turns packed into as few blocks as will hold them."""

from bench.load.world import new_world, print_table
from priorchain.priors.median import load_kernels

AGENTS, VALIDATORS, SHAPE, ROUNDS = 256, 64, (257, 2_048), 3


def main() -> None:
    load_kernels()  # as a node does when it starts
    with new_world() as world:
        world.seat(AGENTS, VALIDATORS, SHAPE)
        rounds = [world.play() for _ in range(ROUNDS)]
    rows = [
        [window, len(times), f"{max(max(played[window]) for played in rounds):.2f}"]
        for window, times in rounds[0].items()
    ]
    print_table(["Window", "Blocks", "Slowest block, s"], rows)
