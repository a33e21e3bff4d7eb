"""The demo's options. Importing them loads no torch."""

from pathlib import Path

from priorchain.chain.file_model import EngineName
from priorchain.member import kinds
from priorchain.member.kinds.classifier import ClassifierInfo
from priorchain.member.options import option
from priorchain.simulation.choosing import SimulationOptions


class DemoOptions(SimulationOptions):
    kind: str = option(
        "Which kind of schema to show.",
        ClassifierInfo.name,
        metavar="|".join(info.name for info in kinds.KINDS),
    )
    corpus: Path | None = option("For logits: a folder; by default Python's library.")
    agents: int | None = option("With the Byzantine ones: 10, or 9 for an adapter.", ge=1, le=256)
    byzantine: int | None = option(
        "They send noise, inverted priors or worse: 3, or 2 for an adapter.", ge=0
    )
    rounds: int | None = option(
        "By default 1; 24 for an adapter, and 6 for logits.", ge=1, le=1_000
    )
    tokens: int | None = option("For logits: each one's text; by default 2,000.", ge=300)
    seed: int = option("Fixes how the text is dealt out.", 0)
    engine: EngineName | None = option("Of a new devnet; by default embedded.")
