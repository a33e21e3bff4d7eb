"""The findings as pictures."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from priorchain.lab import report
from priorchain.lab.claims import kept
from priorchain.lab.study import Findings


def save(found: Findings, folder: Path) -> list[Path]:
    plots = {"attacks.png": _attacks(found), "rules.png": _rules(found)} if found.compared else {}
    for name, figure in plots.items():
        figure.savefig(folder / name, dpi=100)
    return [folder / name for name in plots]


def _attacks(found: Findings) -> Figure:
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for name, runs in report.sweep(found.outcomes).items():
        axes.plot([0, *runs], [1, *(kept([run]) for run in runs.values())], "o-", label=name)
    axes.axvline(100 / 3, color="grey", linestyle=":")
    axes.set(xlabel="Hostile stake (dotted: a third)", ylabel="Share of the gain kept")
    axes.xaxis.set_major_formatter(PercentFormatter(decimals=0))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.legend()
    return figure


def _rules(found: Findings) -> Figure:
    figure = Figure((9, 6), layout="constrained")
    grid, worst = (
        figure.subplots(2, 2, sharex=True, sharey=True),
        report.worst_drops(found.compared),
    )
    for (rule, gate, appraisal), drops in worst.items():
        axes = grid[int(gate), int(appraisal)]
        axes.plot([*drops], [max(100 * drop, -5) for drop in drops.values()], "o-", label=rule)
        axes.set_title(f"{'Gate' if gate else 'No gate'}, {'' if appraisal else 'no '}appraisal")
    figure.supxlabel("Hostile stake, %")
    figure.supylabel("First round's drop in perplexity, worst attack, % (cut off at −5)")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right upper")
    return figure
