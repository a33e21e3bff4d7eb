"""A bank with its model: measure it, write or label with it, and export it."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from priorchain.client import Client
from priorchain.client.names import address_of
from priorchain.disk.home import expanded
from priorchain.member import kinds
from priorchain.member.corpus import Chat, Tally
from priorchain.member.corpus.corpus import Purpose
from priorchain.member.corpus.options import TextOptions
from priorchain.member.corpus.sources import Records
from priorchain.member.kinds.exports import Export, Exported
from priorchain.member.kinds.info import Job
from priorchain.member.kinds.interface import LabellingKind
from priorchain.member.measures.comparison import Comparison
from priorchain.member.measures.measurement import Answers
from priorchain.member.options import flag
from priorchain.member.progress import Progress, logged
from priorchain.member.serving import accounts, classification, generation
from priorchain.member.serving.accounts import Alone, MemberEffect
from priorchain.member.serving.carried import bank_in
from priorchain.member.serving.classification import LabelEvaluation, Prediction
from priorchain.member.serving.estimation import Estimate, LabelEstimate, probe_of
from priorchain.member.serving.options import (
    OWN_FORMAT,
    BankOptions,
    EvaluationOptions,
    ExportOptions,
    GenerationOptions,
)
from priorchain.member.serving.portable import PortableBank
from priorchain.priors import MICRO
from priorchain.priors.stated_privacy import StatedPrivacy
from priorchain_ledger import Reason, Rejected

if TYPE_CHECKING:
    from priorchain.member.models.language_model import LanguageModel

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    tokens: int  # those that count in the loss
    loss: Comparison  # the perplexity without the bank, and with it
    answers: Answers | None  # the exact match, if the records have answers
    suggested_strength: float
    read: Tally
    estimate: Estimate | None  # with `fit` or `epsilon`: what the records would add to the bank
    alone: Alone | None = None
    members: list[MemberEffect] | None = None


def load(
    source: Client | str | os.PathLike[str],
    schema: str | None = None,
    *,
    progress: Progress = logged,
    **options: Any,
) -> "LoadedBank":
    """A schema's bank from a node, or one that was exported as safetensors.

    It takes `round=`, `strength=`, `model=`, `device=` and `threads=`, as the commands do. A bank
    from a node is verified against the `home=`, or a `genesis=` or `trust=`. `without=` leaves
    members out of a classifier, and `with_own=` takes records, with the options that read them.
    """
    chosen, reading = BankOptions.split(options)
    own_reading = TextOptions.of(reading)
    if isinstance(source, Client) and schema is not None:
        if chosen.verify and source.trust is None:
            chosen.anchors().required_for(source)
        bank = PortableBank.fetch(source, schema, chosen.round, chosen.anchors())
        if not (bank.is_verified or source.trust):
            log.warning("warning: this bank is the node's word: give --genesis or --trust")
    elif not isinstance(source, Client) and schema is None:
        if chosen.verify or chosen.genesis or chosen.trust:
            raise Rejected(Reason.BAD_ARGUMENT, "to check a file, use `priorchain verify`")
        bank = bank_in(expanded(source))
    else:
        raise Rejected(Reason.BAD_ARGUMENT, "give either a client and a schema's name, or a file")
    if chosen.round not in (None, bank.round):
        cause = f"{source} holds round {bank.round}, not {chosen.round}"
        raise Rejected(Reason.BAD_ARGUMENT, cause)
    if not bank.bank.values.any():
        log.warning("warning: the bank is still empty at round %d", bank.round)
    client = source if isinstance(source, Client) else None
    if chosen.without:
        bank = _without(bank, _with_history(client, "--without"), chosen.without)
    if chosen.strength is not None:
        bank = replace(bank, strength=chosen.strength)
    loaded = LoadedBank(bank, chosen, progress, client=client)
    if chosen.with_own is not None:
        loaded._fit_to(chosen.with_own, own_reading)
    return loaded


def _with_history(client: Client | None, option: str) -> Client:
    if client is None:
        raise Rejected(
            Reason.BAD_ARGUMENT, f"{option} needs a node's priors: name a schema, not --bank"
        )
    return client


def _without(bank: PortableBank, client: Client, members: Sequence[str]) -> PortableBank:
    if not isinstance(bank.kind, LabellingKind):
        cause = "--without is for a classifier, since any other bank must then train on"
        raise Rejected(Reason.BAD_ARGUMENT, f"{cause}: see `schema propose --forget`")
    history, addresses = (
        client.history(bank.schema.name),
        [address_of(client, who) for who in members],
    )
    if strangers := set(addresses).difference(history.members(bank.round)):
        log.warning("warning: the bank has no prior of %s", ", ".join(sorted(strangers)))
    values = history.without(addresses, bank.round).values
    return bank.changed_to(bank.kind, torch.from_numpy(values / MICRO))


class LoadedBank:
    """It stays at one round. Its model is loaded when first needed, and serves one call at a time.

    Each method takes the options of its command, with underscores.
    """

    def __init__(
        self,
        bank: PortableBank,
        options: BankOptions,
        progress: Progress,
        *,
        is_strict: bool = False,
        client: Client | None = None,
    ) -> None:
        """If it `is_strict`, it takes only the schema's own model."""
        self._is_strict, self._client = is_strict, client
        self.bank, self._options, self._progress = bank, options, progress
        self._info = kinds.info_of(bank.schema)
        self._loaded: Any = None

    def __repr__(self) -> str:
        return f"<{self._info.name} bank of {self.bank.schema.name} at round {self.round}>"

    @property
    def round(self) -> int:
        return self.bank.round

    def generate(self, prompt: str, **options: Any) -> str:
        """What the model writes after the prompt, with the bank on it."""
        chosen = GenerationOptions.of(options)
        asked = _as_asked(prompt, chosen)
        return generation.generate(self._writer(), self.bank, asked, chosen)

    def contrast(self, prompt: str, **options: Any) -> generation.Contrast:
        """The same without the bank and with it, as `priorchain generate` shows them."""
        chosen = GenerationOptions.of(options)
        asked = _as_asked(prompt, chosen)
        return generation.contrast(self._writer(), self.bank, asked, chosen)

    def classify(self, texts: Records, **options: Any) -> list[Prediction | None]:
        """A label for each of a list of strings, or of any other records.

        Each has a `confidence`.
        """
        return [label for _, label in self.classified(texts, **options)]

    def classified(self, texts: Records, **options: Any) -> Iterator[tuple[str, Prediction | None]]:
        """The same with each text, a few thousand at a time."""
        kind = self.bank.labelling_kind
        text = TextOptions.of(options).find(_as_records(texts), purpose=Purpose.LABELLING)
        yield from classification.classify(
            kind, self._model(), self.bank.nats, text, self._progress
        )
        if text.sources and not text.tally.documents:
            raise text.nothing_found()
        text.tally.warn()

    def classify_to(
        self, out: str | os.PathLike[str], texts: Records, *, force: bool = False, **options: Any
    ) -> int:
        """The same as a CSV file. Returns the number of rows."""
        path = expanded(out)
        if path.exists() and not force:
            raise Rejected(Reason.ALREADY_EXISTS, f"{path} already exists: --force replaces it")
        return classification.write_table(self.classified(texts, **options), path, overwrite=force)

    def evaluate(self, records: Records, **options: Any) -> Evaluation | LabelEvaluation:
        """What the bank gains on these records, as `priorchain eval` shows it."""
        chosen, bank, name = EvaluationOptions.of(options), self.bank, self._info.name
        if chosen.kind not in (None, name):
            raise Rejected(Reason.BAD_ARGUMENT, f"the kind of {bank.schema.name} is {name}")
        accounted = self._account_for(records, chosen)
        if isinstance(bank.kind, LabellingKind):
            return replace(self._evaluate_labels(records, chosen), **accounted)
        return replace(self._evaluate_language(records, chosen), **accounted)

    def _account_for(self, records: Records, chosen: EvaluationOptions) -> dict[str, Any]:
        if chosen.alone is None and not chosen.by_member:
            return {}
        client = _with_history(self._client, "--by-member") if chosen.by_member else None
        if client and (self._options.without or self._options.with_own is not None):
            cause = "--by-member is about the chain's own bank"
            raise Rejected(Reason.BAD_ARGUMENT, f"{cause}: leave out --without and --with-own")
        kind, purpose, found = self.bank.kind, self._info.purpose, dict[str, Any]()
        text = chosen.find(records, purpose=purpose)
        test = kind.tester(self._model(), text, chosen.max_tokens, self._progress)
        if chosen.alone is not None:
            own = chosen.find(chosen.alone, purpose=purpose)
            fitted = kind.fitted_alone(self._model(), own, self._progress)
            own.tally.warn()
            found["alone"] = Alone(alone=test(*fitted), bank=test(kind, self.bank.nats))
        if client:
            name = self.bank.schema.name
            found["members"] = accounts.effects(client, name, self.round, test, self._progress)
        return found

    def _fit_to(self, records: Records, reading: TextOptions) -> None:
        own, bank = reading.find(records, purpose=self._info.purpose), self.bank
        self.bank = bank.changed_to(
            *bank.kind.fitted_to(self._model(), bank.nats, own, self._progress)
        )
        own.tally.warn()

    def _evaluate_language(self, records: Records, chosen: EvaluationOptions) -> Evaluation:
        bank, name = self.bank, self._info.name
        chosen, kind = chosen.for_kind(self._info, None), bank.language_kind
        text = chosen.find(records, chosen.privacy_unit)
        model, probe = self._model(), probe_of(text, chosen, self._progress, chosen.examples)
        found = kind.measure(model, replace(bank, strength=1).nats, bank.strength, probe)
        text.tally.warn()
        estimate = None
        if chosen.fit or probe.plan:
            beyond = kind.estimate_beyond(model, bank.nats, probe)
            estimate = Estimate.of(beyond, name, model.id, probe)
        return Evaluation(
            tokens=found.tokens,
            loss=found.loss,
            answers=found.answers,
            suggested_strength=found.suggested_strength,
            read=text.tally,
            estimate=estimate,
        )

    def _evaluate_labels(self, records: Records, asked: EvaluationOptions) -> LabelEvaluation:
        if asked.labels is not None:
            raise Rejected(Reason.BAD_ARGUMENT, "a schema has its own labels: leave out --labels")
        stated, kind = StatedPrivacy.read(self.bank.basis_data), self.bank.labelling_kind
        usual = (stated and stated.epsilon) or self._info.default_epsilon
        chosen = asked.for_kind(self._info, usual if asked.fit or asked.members else None)
        text = chosen.find(records, chosen.privacy_unit, purpose=self._info.purpose)
        found = classification.evaluate(kind, self._model(), self.bank.nats, text, self._progress)
        text.tally.warn()
        if chosen.epsilon is None:
            return found
        probe = probe_of(text, chosen, self._progress)
        cost = kind.privacy_cost(self._model(), probe)
        return replace(
            found, estimate=LabelEstimate.of(cost, self._info.name, self._model().id, probe)
        )

    def export(self, out: str | os.PathLike[str], **options: Any) -> Exported:
        """Write it in a `format=` that works without a node, as `priorchain export` does."""
        chosen, others = ExportOptions.split(options)
        path = expanded(out)
        self._check_can_write(path, chosen)
        self.bank.require_recovered()
        if self._options.with_own is not None:
            log.warning(
                "warning: %s is fitted to your records with no privacy: keep it as you keep them",
                path,
            )
        own = kinds.own_options(self._info, Job.EXPORT, others)
        if self._options.model:
            self._model()  # most formats need no model, so naming one asks for a check
        if self.bank.is_verified:  # so that `verify` needs no node in this home
            self._options.anchors().vouch_for(self.bank.signed_by())
        if chosen.format == OWN_FORMAT:
            if own.model_fields_set:
                cause = f"--format {OWN_FORMAT} takes no {flag(min(own.model_fields_set))}"
                raise Rejected(Reason.BAD_ARGUMENT, cause)
            self.bank.save(path, overwrite=chosen.force)
            return Exported()
        export = Export(
            format=chosen.format,
            out=path,
            values=self.bank.nats,
            origin=self.bank.origin(),
            bank_file=self.bank.encode(),
            options=own,
            load_model=self._give_up_model,
            progress=self._progress,
        )
        return self.bank.kind.export(export)

    def _check_can_write(self, out: Path, options: ExportOptions) -> None:
        formats = {OWN_FORMAT: False, **self._info.formats}
        if options.format not in formats:
            cause = f"a schema of kind {self._info.name} exports as {', '.join(formats)}"
            raise Rejected(Reason.BAD_ARGUMENT, f"{cause}, and not as {options.format:.60}")
        if out.exists() and not options.force:
            raise Rejected(Reason.ALREADY_EXISTS, f"{out} already exists: --force replaces it")
        if out.exists() and out.is_dir() != formats[options.format]:
            what = "folder" if formats[options.format] else "file"
            cause = f"{out} is in the way: {options.format} is a {what}"
            raise Rejected(Reason.ALREADY_EXISTS, cause)

    def _writer(self) -> "LanguageModel":
        self.bank.language_kind  # noqa: B018 (it refuses a classifier)
        self.bank.require_recovered()
        model: LanguageModel = self._model()
        return model

    def _model(self) -> Any:
        if self._loaded is None:
            kind = self.bank.kind  # an unusable basis is refused before the model is fetched
            model = self._options.load_for(
                self.bank.schema,
                self.bank.basis_data,
                as_a=self._info.model_class,
                strict=self._is_strict,
            )
            kind.check_model(model)
            self._loaded = model
        return self._loaded

    def _give_up_model(self) -> Any:
        """An export may merge the bank into its weights, so the next call loads it again."""
        model, self._loaded = self._model(), None
        return model


def _as_records(texts: Records) -> Records:
    """Here a string is a text, and a path must be a `Path`."""
    if isinstance(texts, str):
        raise Rejected(Reason.BAD_ARGUMENT, "give a list of texts, or a pathlib.Path to a file")
    if getattr(texts, "ndim", 0) == 1:  # a column of pandas or NumPy
        texts = list(texts)
    if isinstance(texts, Sequence) and any(isinstance(one, str) for one in texts):
        return [{"text": one} for one in texts]
    return texts


def _as_asked(prompt: str, options: GenerationOptions) -> str | Chat:
    if not options.chat:
        if options.system is not None:
            raise Rejected(Reason.BAD_ARGUMENT, "--system needs --chat")
        return prompt
    turns = {"system": options.system, "user": prompt}
    return Chat(
        tuple({"role": r, "content": text} for r, text in turns.items() if text is not None)
    )
