"""The options for using a bank. Importing them loads no torch."""

from pathlib import Path
from typing import Any, Self

from priorchain.client.anchors import Anchors
from priorchain.disk.home import home_folder
from priorchain.member import kinds
from priorchain.member.corpus.options import TextOptions
from priorchain.member.kinds.info import KindInfo
from priorchain.member.models.options import ModelOptions
from priorchain.member.options import USUAL_TOKENS, Options, Who, option
from priorchain.member.privacy.options import Guarantee
from priorchain_ledger import Reason, Rejected

OWN_FORMAT = "safetensors"  # every kind has it, and `load` reads it
_FORMATS = dict.fromkeys([OWN_FORMAT, *(one for info in kinds.KINDS for one in info.formats)])


class TrustOptions(Options):
    genesis: Path | None = option("Verify from this genesis, not the home's.", panel="Trust")
    trust: str | None = option(
        "Verify from this header: see `priorchain node header`.",
        panel="Trust",
        metavar="HEIGHT:HASH",
    )
    home: Path | None = None

    def anchors(self) -> Anchors:
        return Anchors(home_folder(self.home), self.genesis, self.trust)


class VerifyOptions(TrustOptions, ModelOptions):
    pass


class BankOptions(TrustOptions, ModelOptions):
    verify: bool = option("Refuse if there is nothing to verify against.", False, panel="Trust")
    round: int | None = option("By default, the latest.", ge=0, le=2**63 - 1)
    strength: float | None = option("Multiplies the bank; by default 1, or the file's.", ge=0)
    without: tuple[Who, ...] = option(
        "For a classifier: vote the rounds again without this member. May be repeated.",
        (),
        metavar="WHO",
        typed_as=list[str],
    )
    with_own: Any = option(
        "Fit the bank further to your own records. Nothing is sent.",
        metavar="PATH",
        typed_as=list[Path],
    )


class EstimateOptions(TextOptions, Guarantee):
    kind: str | None = option(
        "To estimate with no schema; by default what suits the records.",
        metavar="|".join(info.name for info in kinds.KINDS),
    )
    max_tokens: int = option("How much of the text to read and keep.", USUAL_TOKENS, ge=2)
    members: int | None = option(
        "With --epsilon: how many have as much; by default 1.", ge=1, le=256
    )

    labels: Any = option("For a classifier's estimate; by default the records' own.", typed_as=Path)

    def for_kind(self, info: KindInfo, epsilon: float | None) -> Self:
        """With `epsilon`, unless it has its own. It refuses options that would do nothing."""
        chosen = self.model_copy(update={"epsilon": self.epsilon or epsilon})
        chosen._check(info)
        return chosen

    def _check(self, info: KindInfo) -> None:
        if info.releases_once:
            self.refuse_rounds()
            if "max_tokens" in self.model_fields_set:
                raise Rejected(
                    Reason.BAD_ARGUMENT, "a classifier reads every record: leave out --max-tokens"
                )
        elif self.labels is not None:
            raise Rejected(Reason.BAD_ARGUMENT, "--labels is for a classifier")
        self.refuse_idle_settings()
        if self.epsilon is not None:
            info.check_can_be_private()
        elif self.members:
            raise Rejected(Reason.BAD_ARGUMENT, "--members is for an estimate with --epsilon")


class EvaluationOptions(EstimateOptions):
    fit: bool = option("Also estimate what your text would add to the bank.", False)
    alone: Any = option(
        "Also show what these records give with no network.", metavar="PATH", typed_as=list[Path]
    )
    by_member: bool = option("Also rank the members by how much each lowered the loss.", False)
    examples: int = option("How many answers to show.", 3, ge=0, le=100)


class GenerationOptions(Options):
    chat: bool = option("Send the prompt as a user's turn of a chat.", False)
    system: str | None = option("With --chat: a system message.")
    max_new_tokens: int = option("The most to write.", 80, ge=1)
    temperature: float = option("0 is greedy.", 0.7, ge=0, le=100)
    seed: int = option("Fixes the sampling.", 0, ge=0, le=2**63 - 1)


class ExportOptions(Options):
    format: str = option("Each kind has some.", OWN_FORMAT, metavar="|".join(_FORMATS))
    force: bool = option("Replace what is there.", False)
