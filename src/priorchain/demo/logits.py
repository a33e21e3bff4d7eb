"""The demo of a logit schema: everyone has a few files of one corpus."""

from priorchain.demo.task import Display, Scores, Settings, Task
from priorchain.member.kinds.interface import Learning
from priorchain.member.kinds.logits.design import design_schema, general_tokens
from priorchain.member.kinds.logits.fitting import DEFAULT_MIN_DOCUMENTS, Learner
from priorchain.member.kinds.logits.judge import HoldoutJudge
from priorchain.member.kinds.logits.reader import PassageReader
from priorchain.member.kinds.logits.reading import Reading
from priorchain.member.models.language_model import LanguageModel
from priorchain.priors import Bank
from priorchain.simulation import baselines, texts


def prepare(
    documents: list[str],
    tokens_each: int,
    model: LanguageModel,
    name: str,
    settings: Settings,
    display: Display,
) -> Task:
    dealt = texts.deal(
        model, documents, agents=settings.agents, tokens=tokens_each, seed=settings.seed
    )
    tokens = dealt.tokens + 2 * general_tokens(dealt.sample)  # written, and then read
    with display.progress(f"Reading {tokens} tokens, once each", tokens) as advance:
        schema, basis = design_schema(model, name, dealt.sample, on_tokens=advance)
        reader = PassageReader(model, schema, basis)
        background = reader.background(advance)
        test, *rest = (
            reader.read(text, advance) for text in (dealt.test, *dealt.holdouts, *dealt.agents)
        )
    holdouts, agents = rest[: texts.VALIDATORS], rest[texts.VALIDATORS :]

    def learning(text: Reading) -> Learning:
        # A small corpus has only one document for each agent.
        guard = min(DEFAULT_MIN_DOCUMENTS, len(text.documents.unique()))
        return Learning(Learner(text, background, guard), "", len(text))

    def fitted_on(text: Reading) -> float:
        bank = baselines.fit_in_rounds(text, holdouts, schema, settings.rounds)
        return test.shifted(bank).perplexity()

    def score(bank: Bank) -> Scores:
        perplexity = {
            "base": test.perplexity(),
            "isolated": fitted_on(agents[0]),
            "network": test.with_bank(bank).perplexity(),
            "pooled": fitted_on(Reading.join(agents[: settings.honest])),
        }
        return Scores(len(test), perplexity)

    judges = [HoldoutJudge(holdout, schema.rules.probe) for holdout in holdouts]
    return Task(schema, basis.encode(), [*map(learning, agents)], [*judges], score)
