"""Designing an adapter schema from a public sample: its layout, each layer's A, and its rules."""

from collections.abc import Sequence
from dataclasses import replace

from priorchain.member.batches import stream
from priorchain.member.batches.examples import Example
from priorchain.member.kinds.adapter import AdapterInfo
from priorchain.member.kinds.adapter.basis import MAX_LENGTH, Basis
from priorchain.member.kinds.adapter.features import choose_features
from priorchain.member.kinds.adapter.layers import choose_layout, enlarged, unusable_layers
from priorchain.member.models.language_model import LanguageModel, OnTokens
from priorchain.priors import Rules, Schema
from priorchain.priors.layout import ROW, USUAL_RANK
from priorchain.priors.schema import split_basis
from priorchain_ledger import Reason, Rejected
from priorchain_ledger.hashing import sha256

MIN_SAMPLE_TOKENS = 500
_KEPT_TOKENS, _KEPT_EXAMPLES = 1_500, 128  # of the sample. Validators read them in every round.
SKETCHED_CHATS = 96  # of the ordinary chats, which shape the features
_LONGEST_WITH_SLOPES = 384  # tokens of an example
# The gate stops only clear harm: a member with other labels than a validator's often scores < 0.
RULES = Rules(min_quality=400, min_gain=100)


def design_schema(
    model: LanguageModel,
    name: str,
    sample: Sequence[Example],
    *,
    rank: int | None = None,
    general: Sequence[Example] = (),
    for_noise: bool = False,
    on_tokens: OnTokens | None = None,
) -> tuple[Schema, Basis]:
    """The sample shows which inputs occur. Nothing is trained on it, so it needs few labels."""
    if (tokens := stream.size(sample)) < MIN_SAMPLE_TOKENS:
        cause = f"the sample has {tokens} tokens, and an adapter needs {MIN_SAMPLE_TOKENS}"
        raise Rejected(Reason.BAD_FILE, cause)
    unusable = unusable_layers(model.network, model.device)
    layout = choose_layout(model.network, rank or USUAL_RANK, unusable)
    if rank is None and not for_noise and not any(one.has_answer for one in sample):
        # Plain text has more to teach than a task's answers. Noise would grow with the rank.
        layout = enlarged(layout, model.network, unusable)
    layout = layout.model_copy(update={"for_noise": for_noise})
    # Slopes take a backward pass, whose memory would grow with an example's length.
    read = _ends(sample, _LONGEST_WITH_SLOPES) if for_noise else sample
    down = choose_features(model, layout, read, general[:SKETCHED_CHATS], on_tokens)
    basis = Basis(layout, down, tuple(general), _kept(sample))
    schema = Schema(
        name=name,
        model_id=model.id,
        model_fingerprint=model.fingerprint,
        tokenizer_fingerprint=model.tokenizer_fingerprint,
        candidates=tuple(range(ROW)),
        candidate_text=("",) * ROW,
        elements=layout.shape[0],
        basis_kind=AdapterInfo.basis_kind,
        basis_parts=tuple(map(sha256, split_basis(basis.encode()))),
        rules=RULES,
    )
    return schema, basis


def _kept(sample: Sequence[Example]) -> tuple[Example, ...]:
    ends = _ends(sample[:_KEPT_EXAMPLES], MAX_LENGTH)
    return tuple(stream.first([replace(one, has_answer=False) for one in ends], _KEPT_TOKENS))


def _ends(examples: Sequence[Example], tokens: int) -> list[Example]:
    """A long example keeps its end, where an answer is."""
    ends = (
        Example(one.tokens[-tokens:], (False, *one.learned[-tokens:][1:]), one.has_answer)
        for one in examples
    )
    return [one for one in ends if any(one.learned)]
