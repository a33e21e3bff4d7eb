"""How a model does on examples: its loss, and how many answers it gets exactly right."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from statistics import fmean

import torch

from priorchain.member.batches.examples import Example
from priorchain.member.batches.predictor import Predictions
from priorchain.member.batches.stream import DocumentExamples, context_of
from priorchain.member.measures.comparison import Comparison, compare_losses, groups_of
from priorchain.member.models.language_model import LanguageModel
from priorchain.member.models.sampling import continuation

_MOST_NEW_TOKENS = 40


@dataclass(frozen=True)
class Question:
    prompt: tuple[int, ...]
    answer: tuple[int, ...]

    def put_to(self, model: LanguageModel) -> str:
        """Its greedy answer, which may be cut short."""
        room = max(context_of(model) - len(self.prompt), 1)
        length = min(len(self.answer) + 8, _MOST_NEW_TOKENS, room)
        return decode(model, continuation(model, self.prompt, length))


def decode(model: LanguageModel, tokens: Sequence[int]) -> str:
    return str(model.tokenizer.decode(tokens, skip_special_tokens=True)).strip()


def questions(examples: Sequence[Example]) -> list[Question]:
    """One for each answer. A chat may have several."""
    return [
        Question(example.tokens[:start], example.tokens[start:end])
        for example in examples
        if example.has_answer
        for start, end in _learned_spans(example)
    ]


def exact_matches(examples: Sequence[Example], predicted: Predictions) -> list[bool]:
    """For each question: whether greedy decoding gives its answer, token for token, and stops."""
    spans = [(one, end - start) for one in examples for start, end in _learned_spans(one)]
    hits = predicted.is_likeliest.split([length for _, length in spans])
    return [bool(hit.all()) for (one, _), hit in zip(spans, hits, strict=True) if one.has_answer]


def exact_match(examples: Sequence[Example], predicted: Predictions) -> float:
    return fmean(exact_matches(examples, predicted))


def compare(
    documents: Sequence[DocumentExamples], before: Predictions, after: Predictions
) -> Comparison:
    sizes = torch.tensor([sum(chain(*(one.learned for one in each))) for each in documents])
    return compare_losses(before.losses, after.losses, groups_of(torch.repeat_interleave(sizes)))


def _learned_spans(example: Example) -> list[tuple[int, int]]:
    changes = pairwise((False, *example.learned, False))
    edges = [at for at, (one, other) in enumerate(changes) if one != other]
    return list(zip(edges[::2], edges[1::2], strict=True))
