"""Logit schemas: a correction to the output layer, fitted on one pass of the model.

The bank is a low-rank update: logits[candidates] += features(hidden) @ bank.

`design` chooses its public parts from a sample. The candidates are the 1,024 tokens that occur or
are predicted most. The features are a constant and the hidden state's top 256 principal components,
stored as int8, since two machines would not compute the same ones. The model also writes general
text, on which the bank should change nothing. Validators test a prior by adding its signs at a
fixed step, the probe. Any step adds some second-order loss, so the probe is halved until an honest
prior's is far from what burns a bond.

`fitting` makes a prior from the gradient G and the diagonal curvature H of an agent's text. Its
evidence is z = G / sqrt(H). Few agents see any one rare token, and the median would drop it, so
each token borrows evidence from similar ones. The guard gives no sign to a token that is in too few
documents, nor to one that the agent never saw: a missing sign would show that it occurred once.

`scoring` ignores a prior's scales, since it is the signs that vote, and a tiny scale could hide bad
ones. The aggregate is appraised at its own scales.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from priorchain.member.corpus.options import TextOptions
from priorchain.member.corpus.sources import Records
from priorchain.member.kinds.info import DesignOptions, Job, KindInfo, LearningOptions
from priorchain.member.options import USUAL_TOKENS, Options, option
from priorchain.priors import MICRO, Bank, Schema

DEFAULT_FEATURES, DEFAULT_CANDIDATES = 256, 1_024
DEFAULT_MIN_DOCUMENTS = 2


class LogitsDesign(DesignOptions):
    features: int = option("For logits: components; 0 is a logit bias.", DEFAULT_FEATURES, ge=0)
    candidates: int = option("For logits: tokens to move.", DEFAULT_CANDIDATES, ge=1)
    probe: float | None = option(
        "For logits: in nats; by default, what suits the sample.", ge=1e-6, le=8
    )


class LogitsLearning(LearningOptions):
    min_documents: int = option(
        "For logits: say nothing of a token in fewer. 1 lifts it.", DEFAULT_MIN_DOCUMENTS, ge=1
    )


class LogitsExport(TextOptions):
    text: Records = option("For logit-bias: text to fit it and measure it on.", typed_as=list[Path])
    limit: int = option("For logit-bias: the most tokens.", 300, ge=1)
    max_tokens: int = option("For logit-bias: how much of the text to read.", USUAL_TOKENS, ge=2)


class LogitsInfo(KindInfo):
    name = "logits"
    basis_kind = "pca-int8/1"
    summary = "Logits change only the last layer."
    fitted = "A prior"
    learns_answers = False
    why_not_private = (
        "a logit prior names the very tokens that its text used, by which positions it fills, and "
        "noise would fill them all: use a schema of kind adapter"
    )
    options: ClassVar[Mapping[Job, type[Options]]] = {
        Job.DESIGN: LogitsDesign,
        Job.LEARN: LogitsLearning,
        Job.EXPORT: LogitsExport,
    }
    formats: ClassVar[Mapping[str, bool]] = {"peft": True, "logit-bias": False}
    class_name = f"{__name__}.kind:LogitsKind"

    def describe(self, schema: Schema, basis: bytes) -> str:
        return f"{schema.elements} elements × {len(schema.candidates)} candidates"

    def summarise(
        self, schema: Schema, basis: Callable[[], bytes], bank: Bank, count: int
    ) -> dict[str, Any]:
        tokens = [
            {
                "token": schema.candidates[column],
                "text": schema.candidate_text[column],
                "norm": round(length, 6),
                "bias": int(bank.values[0, column]) / MICRO,
            }
            for column, length in bank.most_moved(count)
        ]
        return {"top_tokens": tokens}
