"""`schema create --from`: another schema's basis and bank, on a model of the same shape."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from priorchain.cli.command import Env
from priorchain.cli.output import progress
from priorchain.member.corpus import Corpus
from priorchain.priors import Schema
from priorchain.priors.schema import Origin

if TYPE_CHECKING:
    from priorchain.member.models.language_model import LanguageModel


def carry_over(
    env: Env, source: Schema, name: str, model: "LanguageModel", sample: Corpus, max_tokens: int
) -> tuple[Schema, bytes, dict[str, Any]]:
    """Say whether the bank helps on this model. Returns the new schema, its basis, and figures."""
    from priorchain.member.measures.measurement import measure
    from priorchain.member.models import matching
    from priorchain.member.serving.portable import PortableBank

    old = PortableBank.fetch(env.client, source.name)
    # A bank means something only with its basis, which in turn fits one vocabulary and shape.
    matching.check_tokenizer(model.id, model.tokenizer_fingerprint, source)
    old.kind.check_fits(model.network)
    loss = measure(model, old, sample, max_tokens, 0, progress).loss
    verdict = "helps" if loss.low > 0 else "harms" if loss.high < 0 else "makes no clear difference"
    env.say(
        f"On this model and sample, the bank of {source.name} {verdict}: perplexity "
        f"{loss.before:.2f} -> {loss.after:.2f}, a drop of {loss.drop:.1%} "
        f"(95% interval {loss.low:.1%} to {loss.high:.1%})"
    )
    figures = {
        "helps": loss.low > 0,
        "perplexity": {"base": loss.before, "with_bank": loss.after},
        "drop": loss.drop,
        "drop_interval": [loss.low, loss.high],
        "round": old.round,
    }
    schema = replace(source, name=name, model_id=model.id, model_fingerprint=model.fingerprint)
    return schema, old.basis_data, figures


def origin_of(env: Env, source: str) -> Origin:
    status = env.client.schema_status(source)
    return Origin(source, status.last_accepted_round, status.bank_id)
