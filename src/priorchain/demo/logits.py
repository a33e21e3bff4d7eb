"""The demo of a logit schema: everyone has a few files of one corpus."""

from functools import partial
from itertools import chain, groupby
from typing import cast

from priorchain.demo.task import Demo, Played, Scores, Settings, Task
from priorchain.member.corpus import Text
from priorchain.member.kinds.logits import DEFAULT_MIN_DOCUMENTS
from priorchain.member.kinds.logits.fitting import Learner
from priorchain.member.kinds.logits.judge import HoldoutJudge
from priorchain.member.kinds.logits.kind import LogitsKind
from priorchain.member.kinds.logits.reading import Reading
from priorchain.member.models.language_model import LanguageModel, Passage
from priorchain.simulation import baselines, texts

_TOKENS_EACH = 2_000


def _deal(model: LanguageModel, settings: Settings) -> Task:
    corpus = texts.corpus_at(settings.corpus)
    documents = texts.corpus_documents(corpus, settings.agents)
    corpus.tally.warn()
    tokens = settings.tokens or _TOKENS_EACH
    dealt = texts.deal(model, documents, agents=settings.agents, tokens=tokens, seed=settings.seed)
    agents = [_as_records(model, text) for text in dealt.agents]
    return Task(
        sample=_as_records(model, dealt.sample),
        agents=agents,
        holdouts=[_as_records(model, text) for text in dealt.holdouts],
        score=partial(_score, dealt.test, settings),
        # A small corpus has only one document for each agent.
        member_options={"min_documents": min(DEFAULT_MIN_DOCUMENTS, *map(len, agents))},
        read=corpus.tally,
    )


def _as_records(model: LanguageModel, passages: list[Passage]) -> list[Text]:
    documents = groupby(passages, key=lambda passage: passage.document)
    tokens = ([*chain.from_iterable(one.tokens for one in own)] for _, own in documents)
    return [Text((model.tokenizer.decode(own),)) for own in tokens]


def _score(passages: list[Passage], settings: Settings, played: Played) -> Scores:
    kind = cast(LogitsKind, played.duties.kind)
    test = kind.reader(played.duties.model).read(passages)
    # The baselines take the text as the members have read it, which spares a pass of the model.
    agents = [cast(Learner, one.behaviour).text for one in played.agents]
    holdouts = [cast(HoldoutJudge, one.judge).holdout for one in played.judges]

    def fitted_on(text: Reading) -> float:
        bank = baselines.fit_in_rounds(text, holdouts, kind.schema, settings.rounds)
        return test.shifted(bank).perplexity()

    perplexity = {
        "base": test.perplexity(),
        "isolated": fitted_on(agents[0]),
        "network": test.with_bank(played.bank).perplexity(),
        "pooled": fitted_on(Reading.join(agents[: settings.honest])),
    }
    return Scores(len(test), perplexity)


DEMO = Demo(agents=10, byzantine=3, rounds=6, deal=_deal, own_options=("corpus", "tokens"))
