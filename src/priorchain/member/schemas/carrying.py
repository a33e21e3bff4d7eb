"""A design that takes over another schema's basis and bank, on a model of the same shape."""

import logging
from dataclasses import replace
from typing import Any

from priorchain.client import Client
from priorchain.member import kinds
from priorchain.member.corpus.sources import Records
from priorchain.member.kinds.info import DesignOptions, Job
from priorchain.member.models.options import ModelOptions
from priorchain.member.options import flag
from priorchain.member.progress import Progress
from priorchain.member.schemas.design import Design, SampleOptions
from priorchain.priors import Schema
from priorchain.priors.schema import Origin
from priorchain_ledger import Reason, Rejected

log = logging.getLogger(__name__)


def carry_over(
    client: Client, source: Schema, sample: Records, progress: Progress, given: dict[str, Any]
) -> Design:
    """It measures whether the bank helps on the new model and the sample."""
    if kinds.info_of(source).releases_once:
        return _continue(client, source, sample, progress, given)
    chosen, max_tokens = _options(source, given)
    privacy = chosen.privacy(kinds.info_of(source), client.stated_privacy(source))
    corpus = chosen.find_sample(kinds.info_of(source), sample)
    model = chosen.load_to_pin()

    from priorchain.member.kinds.interface import Probe
    from priorchain.member.models import matching, pinning
    from priorchain.member.serving.portable import PortableBank

    old = PortableBank.fetch(client, source.name)
    # A bank means something only with its basis, which in turn fits one vocabulary and shape.
    matching.check_tokenizer(model.id, model.tokenizer_fingerprint, source)
    old.language_kind.check_fits(model.network)
    pinning.read_as_fitted(model, old.basis_data)
    loss = old.language_kind.measure(model, old.nats, 1.0, Probe(corpus, max_tokens, progress)).loss
    corpus.tally.warn()
    verdict = "helps" if loss.low > 0 else "harms" if loss.high < 0 else "makes no clear difference"
    log.info("On this model and sample, the bank of %s %s. %s", source.name, verdict, loss)

    schema = replace(
        source,
        model_id=model.id,
        model_fingerprint=model.fingerprint,
        origin=_origin(client, source),
    )
    design = Design.of(kinds.kind_of(schema, old.basis_data), model, privacy, corpus.tally)
    return replace(design, carried=loss)


def _continue(
    client: Client, source: Schema, sample: Records, progress: Progress, given: dict[str, Any]
) -> Design:
    """A classifier keeps its model and its features, and may gain labels."""
    info = kinds.info_of(source)
    chosen, others = SampleOptions.split(given)
    if chosen.kind not in (None, info.name) or chosen.revision:
        cause = f"--from keeps the model of {source.name}, whose kind is {info.name}"
        raise Rejected(Reason.BAD_ARGUMENT, f"{cause}: leave out --kind and --revision")
    own = kinds.own_options(info, Job.DESIGN, others)
    privacy = chosen.privacy(info, client.stated_privacy(source))
    corpus = chosen.find_sample(info, sample)
    from priorchain.member.serving.portable import PortableBank

    old = PortableBank.fetch(client, source.name)
    where = ModelOptions(
        model=chosen.model or source.model_id, device=chosen.device, threads=chosen.threads
    )
    model = where.load_for(source, old.basis_data, as_a=info.model_class, strict=True)
    kind = old.labelling_kind.continued(model, corpus, own, progress)
    corpus.tally.warn()
    design = Design.of(kind, model, privacy, corpus.tally)
    if design.schema.shape != source.shape:
        log.warning(
            "warning: the new labels do not fit the old bank, so the new one starts empty. Members "
            "fill it in one round, at no cost in privacy"
        )
        return design
    return replace(design, schema=replace(design.schema, origin=_origin(client, source)))


def _origin(client: Client, source: Schema) -> Origin:
    status = client.schema_status(source.name)
    return Origin(source.name, status.last_accepted_round, status.bank_id)


def _options(source: Schema, given: dict[str, Any]) -> tuple[SampleOptions, int]:
    """With how much of the sample to read. Any other option of a design would do nothing."""
    chosen, others = SampleOptions.split(given)
    kind = kinds.info_of(source).name
    unwanted = [name for name in others if name != "max_tokens"]
    if chosen.kind not in (None, kind):
        unwanted.append("kind")
    if unwanted:
        cause = f"--from keeps the design of {source.name}, whose kind is {kind}"
        raise Rejected(Reason.BAD_ARGUMENT, f"{cause}: leave out {flag(unwanted[0])}")
    return chosen, DesignOptions.of(others).max_tokens
