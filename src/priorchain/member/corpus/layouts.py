"""Which keys of a row are read, and in which form. No other key ever is.

A ValueError's message completes a sentence that begins with the row's place.
"""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from unicodedata import normalize

from priorchain.member.corpus import cells, forms, messages
from priorchain.member.corpus.cells import MISSING, folded, is_blank
from priorchain.member.corpus.forms import CHAT_KEYS, FORMS, Form, LayoutName, Row, cell
from priorchain.member.corpus.records import Chat, Labelled, Record, Text
from priorchain.member.corpus.tally import Tally
from priorchain_ledger import Reason, Rejected

# Beside a text, the first two are surely its answer. The others may only describe it.
_LABELS = ("label", "labels")
_LIKE_ANSWERS = (
    "answer",
    "category",
    "class",
    "completion",
    "intent",
    "output",
    "response",
    "target",
)


@dataclass(frozen=True)
class Layout:
    """The forms that a row may have. The first that it has with something in it is read."""

    forms: tuple[Form, ...]
    unit: str = ""  # the key that says whose a row is, which is not learned
    advice: str = "see --field, or --question-field and --answer-field"  # if a row has no form
    is_labelled: bool = False  # whether it is a classifier's
    needs_labels: bool = False
    is_assumed: bool = False  # since the user named no layout and no field
    answering: frozenset[str] = frozenset()  # roles to learn, besides the usual ones

    @classmethod
    def choose(
        cls,
        name: LayoutName | None,
        field: str | None,
        questions: Sequence[str],
        answer: str | None,
    ) -> "Layout":
        if bool(questions) == (answer is None):
            raise Rejected(Reason.BAD_ARGUMENT, "give both --question-field and --answer-field")
        if answer in questions:
            raise Rejected(Reason.BAD_ARGUMENT, f"{answer!r} cannot be both question and answer")
        if sum(given is not None for given in (name, field, answer)) > 1:
            cause = "give only one of --layout, --field, and --question-field with --answer-field"
            raise Rejected(Reason.BAD_ARGUMENT, cause)
        if field is not None:
            return cls((forms.of_a_field(field),))
        if answer is not None:
            return cls((forms.of_an_exchange(questions, answer),))
        return cls(tuple(form for kind, form in FORMS if name in (None, kind)), is_assumed=not name)

    @cached_property
    def keys(self) -> list[str]:
        """Every key that it may look at."""
        keys = [key for form in self.forms for key in self._keys_of(form)]
        return [*dict.fromkeys(filter(None, [*keys, self.unit]))]

    def looks_at(self, name: object) -> bool:
        return folded(name) in self._names

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(folded(name) for key in self.keys for name in (key, key.partition(".")[0]))

    def columns(self, header: Sequence[str]) -> dict[str, int]:
        """Where a table has each key that is read, whatever the case and spaces of its name."""
        names = list(map(folded, header))

        def column_of(key: str) -> str:
            """Its own, or that of the object that holds it."""
            return key if folded(key) in names else key.partition(".")[0]

        present = [f for f in self.forms if all(folded(column_of(key)) in names for key in f.keys)]
        if not present:
            raise self._missing(header)
        found, keys = dict[str, int](), [key for form in present for key in self._keys_of(form)]
        for key in map(column_of, filter(None, [*keys, self.unit])):
            places = [at for at, name in enumerate(names) if name == folded(key)]
            if len(places) > 1:
                raise ValueError(f"has {len(places)} columns named {key!r}")
            if places and places[0] not in found.values():
                found[key] = places[0]
        return found

    def record(self, given: Any, source: str, tally: Tally) -> Record | None:
        """None if it is dropped."""
        if not isinstance(given, dict):
            raise ValueError("is not a JSON object")
        row = self._values_in(given)
        present = [form for form in self.forms if all(key in row for key in form.keys)]
        if not present:
            raise self._missing(given)
        for form in present:
            if not form.reads_blanks and is_blank(row[form.keys[-1]]):
                continue
            respelled = self._respelled(form, row)
            if record := form.read(respelled, source, tally.dropped, *form.keys):
                if _is_a_bad_example(record, form, respelled):
                    tally.dropped["answers labelled false, as bad examples"] += 1  # in KTO's data
                    return None
                self._tell_of_the_unread(record, row, tally)
                unit = self._unit_of(row) if self.unit else ""
                formerly = _former_readings(record, form, given, respelled)
                return replace(record, unit=unit, formerly=formerly)
        tally.dropped["records with no text, question or answer"] += 1
        return None

    def _keys_of(self, form: Form) -> tuple[str, ...]:
        beside = (*_LABELS, *_LIKE_ANSWERS) if self.is_assumed and form.keys == ("text",) else ()
        return (*form.keys, *form.extras, *beside)

    def _values_in(self, given: Row) -> Row:
        if self._exact_keys.issuperset(given):  # as in most rows, which then need no search
            return {key: cells.class_as("name", value) for key, value in given.items()}
        names = set(map(folded, given))
        wanted = (key for key in self.keys if folded(key) in names or "." in key)
        found = ((key, cells.lookup(given, key)) for key in wanted)
        return {key: cells.class_as("name", value) for key, value in found if value is not MISSING}

    @cached_property
    def _exact_keys(self) -> frozenset[str]:
        return frozenset(self.keys)

    def _respelled(self, form: Form, row: Row) -> Row:
        """The form's values, as JSON would have held them whatever the file's format."""
        found = {key: row[key] for key in (*form.keys, *form.extras) if key in row}
        if (
            isinstance(first := found[form.keys[0]], dict)
            and first
            and all(map(str.isdecimal, first))
        ):
            raise ValueError(
                'has whole columns, as pandas writes by default: save it with orient="records"'
            )
        for key in form.keys:
            value = messages.as_rows(found[key])
            listed = cells.listed_in(value)
            if messages.are_messages(listed):
                found[key] = messages.with_usual_roles(listed, self.answering)
            elif key == form.keys[-1] and form.ends_in_a_label:
                found[key] = self._as_labels(key, listed if _are_scalars(listed) else value)
            elif key not in CHAT_KEYS and len(form.keys) > 1 and _is_data(value):
                found[key] = json.dumps(value, ensure_ascii=False, default=str)
        return found

    def _as_labels(self, key: str, value: Any) -> str:
        if _is_data(value) and not _are_scalars(value):
            return json.dumps(value, ensure_ascii=False, default=str)
        each = [cell({key: one}, key) for one in (value if isinstance(value, list) else [value])]
        spelled = (cells.as_label(one.strip() if self.is_labelled else one) for one in each)
        return ("\n" if self.is_labelled else ", ").join(filter(None, spelled))

    def _tell_of_the_unread(self, record: Record, row: Row, tally: Tally) -> None:
        if isinstance(record, Chat):
            for role in {message["role"] for message in record.messages}.difference(
                messages.USUAL_ROLES
            ):
                tally.note(f"the turns of {role!r:.40} are not learned: see --answer-role")
        if not self.is_assumed or is_blank(row.get("text")):
            return
        if not isinstance(record, Text):
            if isinstance(row["text"], str):
                tally.note(
                    "rows have both a structure and a 'text', and the structure is read: "
                    "see --layout"
                )
            return
        for key in (key for key in (*_LABELS, *_LIKE_ANSWERS) if not is_blank(row.get(key))):
            advice = (
                f"to learn it, add --question-field text --answer-field {key}, or use a "
                "classifier. To read the text alone, add --field text"
            )
            if key in _LABELS:
                raise ValueError(f"has a {key!r} that would not be read: {advice}")
            tally.note(f"the rows' {key!r} is not read: {advice}")

    def _unit_of(self, row: Row) -> str:
        """Read generously, since one customer under two spellings would get half the privacy."""
        unit = normalize("NFKC", cell(row, self.unit)).strip().casefold()
        if not unit:
            raise ValueError(f"has no {self.unit!r}, which --privacy-unit needs in every record")
        value = row[self.unit]
        if isinstance(value, float) and value.is_integer():
            return str(int(value))
        return cells.as_label(unit)

    def _missing(self, found: Collection[str]) -> ValueError:
        first = next((form for form in self.forms if form.keys == ("text",)), self.forms[0])
        wanted, advice = " with ".join(map(repr, first.keys)), self.advice
        if len(self.forms) >= len(FORMS):
            wanted += " or other known layout"
        if not isinstance(found, dict):
            advice += ". If that is a record, add a row of column names above it"
        elif {"columns", "data"} <= found.keys() or (
            found and all(map(str.isdecimal, map(str, found)))
        ):
            advice = 'save it from pandas with orient="records"'
        elif lists := [
            key
            for key, value in found.items()
            if isinstance(value, list) and value and isinstance(value[0], dict)
        ]:
            advice += f". If the records are a list in a .json file, add --rows {lists[0]!r:.40}"
        return ValueError(f"has no {wanted}, only {[*found]!r:.200}: {advice}")


def _is_data(value: Any) -> bool:
    return isinstance(value, dict | list) and not is_blank(value)


def _are_scalars(value: Any) -> bool:
    return isinstance(value, list) and not any(isinstance(one, dict | list) for one in value)


def _is_a_bad_example(record: Record, form: Form, row: Row) -> bool:
    is_an_answer = not isinstance(record, Text | Labelled) and "label" not in form.keys
    return is_an_answer and folded(row.get("label")) == "false"


def _former_readings(record: Record, form: Form, given: Row, respelled: Row) -> tuple[Record, ...]:
    """Release 0.2 took each value as it stood, a row's `text` first, and only the last question."""
    literal = {key: cells.class_as("number", given[key]) for key in respelled if key in given}
    readings = []
    if isinstance(given.get("text"), str) and not isinstance(record, Text):
        readings.append((forms.of_a_field("text"), given))
    if form.ends_in_a_label and (len(form.keys) > 2 or isinstance(record, Labelled)):
        readings.append((forms.of_an_exchange(form.keys[-2:-1], form.keys[-1]), literal))
    elif literal != respelled:
        readings.append((form, literal))
    found = []
    for one, row in readings:
        with suppress(ValueError, KeyError):  # it was not read at all
            found.append(one.read(row, "", Counter(), *one.keys))
    return tuple(one for one in found if one and one != record)
