"""Rows as a classifier reads them: a text, and the label that it was given."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from priorchain.member.corpus.cells import as_label
from priorchain.member.corpus.forms import FORMS, Form, LayoutName, Row, cell, joined
from priorchain.member.corpus.layouts import Layout
from priorchain.member.corpus.records import Chat, Labelled, Pair, Record, Text
from priorchain_ledger import Reason, Rejected

_TEXT_KEYS, _SUBJECT, _LABEL = ("text", "body"), "subject", "label"


def labelled_layout(
    name: LayoutName | None,
    field: str | None,
    questions: Sequence[str],
    answer: str | None,
    *,
    needs_labels: bool,
) -> Layout:
    """Without `needs_labels` a row may have none, and one with no text still keeps its place."""
    if field is not None and questions:
        raise Rejected(Reason.BAD_ARGUMENT, "give --field or --question-field, not both")
    if name is not None and (field or questions or answer):
        raise Rejected(Reason.BAD_ARGUMENT, "give --layout or the fields' names, not both")
    named, label = tuple(questions or filter(None, [field])), answer or _LABEL
    if label in named:
        raise Rejected(Reason.BAD_ARGUMENT, f"{label!r} cannot be both the text and its label")

    def form(required: tuple[str, ...], before: tuple[str, ...] = ()) -> Form:
        read = partial(_labelled, (*before, *required), label, needs_labels)
        if needs_labels:
            return Form((*required, label), read, extras=before, ends_in_a_label=True)
        return Form(required, read, extras=(*before, label), reads_blanks=True)

    if named:
        forms = [form(named)]
    else:
        forms = [form((key,), before=(_SUBJECT,)) for key in _TEXT_KEYS]
        forms = forms if name in (None, LayoutName.TEXT) else []
    if not (named or answer):
        exchanges = [f for kind, f in FORMS if name in (None, kind) and f.keys != ("text",)]
        forms += [replace(one, read=partial(_from_exchange, one)) for one in exchanges]
    advice = "name the text's column with --question-field, and the label's with --answer-field"
    return Layout(tuple(forms), advice=advice, is_labelled=True, needs_labels=needs_labels)


def _labelled(
    text_keys: tuple[str, ...],
    label_key: str,
    needs_labels: bool,
    row: Row,
    source: str,
    dropped: Counter[str],
    *_: str,
) -> Record | None:
    text, given = joined(row, text_keys), row.get(label_key)
    if needs_labels and not text:
        return None
    values = given if isinstance(given, list) else [given]
    labels = filter(None, (_spelled(label_key, value) for value in values))
    return Labelled(text, "\n".join(labels), source)


def _spelled(key: str, value: Any) -> str:
    return as_label(cell({key: value}, key).strip())


def _from_exchange(
    form: Form, row: Row, source: str, dropped: Counter[str], *keys: str
) -> Record | None:
    """What the user said is the text, and the last answer is its label."""
    match form.read(row, source, dropped, *keys):
        case Pair(prompt, completion):
            return Labelled(prompt.strip(), completion.strip(), source)
        case Chat(messages, answers):
            said = (message["content"] for message in messages if message["role"] == "user")
            label = messages[answers[-1]]["content"] if answers else ""
            return Labelled("\n\n".join(said).strip(), label.strip(), source)
        case Text(chunks):
            return Labelled("".join(chunks).strip(), "", source)
    return None
