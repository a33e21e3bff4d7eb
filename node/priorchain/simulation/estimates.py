"""What a member would gain alone, as a guide to whether there is anything to gain at all."""

from priorchain.model.logits.evaluation import Comparison, compare, deal
from priorchain.model.logits.fitting import Background, Learner
from priorchain.model.logits.judge import HoldoutJudge
from priorchain.model.logits.reading import Reading
from priorchain.priors import Bank, Rules
from priorchain.simulation import offchain
from priorchain_ledger import Reason, Rejected

MIN_TOKENS_TO_FIT = 1_000

_LOCAL_ROUNDS = 12
_NO_GATE = Rules(min_quality=0)  # a member alone has nobody to keep out


def with_logits(text: Reading, background: Background) -> Comparison:
    """Half the text fits, a quarter appraises and a quarter tests."""
    if len(text) < MIN_TOKENS_TO_FIT:
        cause = f"fitting needs {MIN_TOKENS_TO_FIT} tokens, and has only {len(text)}"
        raise Rejected(Reason.BAD_FILE, cause)
    own, holdout, test = deal(text, (2, 1, 1))
    empty = Bank.empty(text.features.shape[1], text.log_probs.shape[1] - 1)

    def fit(guard: int) -> Bank:
        agent, judge = Learner(own, background, guard), HoldoutJudge(holdout, _NO_GATE.probe)
        return offchain.final_bank(offchain.play(empty, [agent], [judge], _NO_GATE, _LOCAL_ROUNDS))

    # Alone, the privacy guard also keeps out noise. With few documents it leaves too little.
    best = min(map(fit, (1, 2)), key=lambda bank: holdout.with_bank(bank).loss())
    return compare(test, test.with_bank(best))
