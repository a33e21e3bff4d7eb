"""What one member's text would gain in a logit schema."""

from bisect import bisect_left
from itertools import accumulate

from priorchain.member.kinds.interface import Probe
from priorchain.member.kinds.logits import design
from priorchain.member.kinds.logits.evaluation import compare, deal
from priorchain.member.kinds.logits.fitting import Background, Learner
from priorchain.member.kinds.logits.judge import HoldoutJudge
from priorchain.member.kinds.logits.reader import PassageReader
from priorchain.member.kinds.logits.reading import Reading
from priorchain.member.measures.comparison import Comparison
from priorchain.member.measures.measurement import MIN_TOKENS_TO_FIT, require_tokens
from priorchain.member.models.language_model import LanguageModel, Passage
from priorchain.priors import Bank, Rules
from priorchain.roles import offchain
from priorchain_ledger import Reason, Rejected

_SAMPLE_SHARE = 0.3
_ROUNDS = 12
_NO_GATE = Rules(min_quality=0)  # a member alone has nobody to keep out


def local_schema(
    model: LanguageModel, passages: list[Passage], probe: Probe
) -> tuple[PassageReader, list[Passage]]:
    """A schema that is designed on some of the documents, and the passages of the others."""
    passages = sorted(passages, key=lambda passage: passage.document)
    *ends, tokens = accumulate(map(len, passages), initial=0)
    require_tokens(tokens, 2 * MIN_TOKENS_TO_FIT)
    cut = bisect_left(ends, _SAMPLE_SHARE * tokens)
    sample, rest = passages[:cut], passages[cut:]
    total = sum(map(len, sample)) + design.general_tokens(sample)
    with probe.progress("Designing a private schema", total) as advance:
        schema, basis = design.design_schema(model, "local", sample, on_tokens=advance)
    return PassageReader(model, schema, basis), rest


def on_reading(text: Reading, background: Background) -> Comparison:
    if len(text) < MIN_TOKENS_TO_FIT:
        cause = f"fitting needs {MIN_TOKENS_TO_FIT} tokens, and has only {len(text)}"
        raise Rejected(Reason.BAD_FILE, cause)
    own, holdout, test = deal(text, (2, 1, 1))
    empty = Bank.empty(text.features.shape[1], text.log_probs.shape[1] - 1)

    def fit(guard: int) -> Bank:
        agent, judge = Learner(own, background, guard), HoldoutJudge(holdout, _NO_GATE.probe)
        return offchain.final_bank(offchain.play(empty, [agent], [judge], _NO_GATE, _ROUNDS))

    # Alone, the privacy guard also keeps out noise. With few documents it leaves too little.
    best = min(map(fit, (1, 2)), key=lambda bank: holdout.with_bank(bank).loss())
    return compare(test, test.with_bank(best))
