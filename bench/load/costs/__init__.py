"""Each action, query and explorer page at its largest, valid and refused, beside a transfer."""

from bench.load import largest
from bench.load.costs import actions, reads
from bench.load.costs.meter import Meter
from bench.load.world import new_world
from priorchain.priors.median import load_kernels


def main() -> None:
    load_kernels()
    with new_world() as world:
        largest.seat(world)
        largest.add_old_banks(world)
        largest.add_many_rounds(world)
        largest.fill_the_lists(world)
        meter = Meter(actions.checking(world, actions.transfer(world)))
        actions.measure(world, meter)
        meter.print("Action")
        reads.measure_queries(world, meter)
        meter.print("Query")
        reads.measure_pages(world, meter)
        meter.print("Page")
