"""Each action, query and explorer page at its largest, valid and refused, beside a transfer."""

from bench.load import largest
from bench.load.costs import actions, reads
from bench.load.costs.meter import Meter
from bench.load.filled import new_ledger
from priorchain.priors.median import load_kernels


def main() -> None:
    load_kernels()
    with new_ledger() as filled:
        largest.seat(filled)
        largest.add_old_banks(filled)
        largest.add_many_rounds(filled)
        largest.fill_the_lists(filled)
        meter = Meter(actions.checking(filled, actions.transfer(filled)))
        actions.measure(filled, meter)
        meter.print("Action")
        reads.measure_queries(filled, meter)
        meter.print("Query")
        reads.measure_pages(filled, meter)
        meter.print("Page")
