"""The options that say how records are read."""

from functools import partial
from typing import Annotated

from pydantic import BeforeValidator

from priorchain.member.corpus.corpus import Corpus, Purpose
from priorchain.member.corpus.csv_files import Quoting
from priorchain.member.corpus.forms import LayoutName
from priorchain.member.corpus.sources import Records
from priorchain.member.options import Options, option

_option = partial(option, panel="Text")
_Fields = Annotated[tuple[str, ...], BeforeValidator(lambda v: (v,) if isinstance(v, str) else v)]


class TextOptions(Options):
    encoding: str = _option("Of files with no byte-order mark, such as cp1252.", "utf-8")
    quoting: Quoting | None = _option("Of CSV and TSV; by default as in a spreadsheet.")
    layout: LayoutName | None = _option("For rows that fit several; by default the first.")
    field: str | None = _option("Read only this key or column.")
    question_field: _Fields | None = _option(
        "The key or column with the question, or the text to label. May be repeated.",
        typed_as=list[str],
    )
    answer_field: str | None = _option(
        "The one with the answer or the label. A dot leads into an object."
    )
    answer_role: _Fields | None = _option(
        "A role in chats whose turns are learned too.", typed_as=list[str]
    )
    rows: str | None = _option("The key under which a .json file lists its records.", metavar="KEY")

    def find(
        self,
        records: Records,
        unit_field: str | None = None,
        *,
        purpose: Purpose = Purpose.LANGUAGE,
        is_private: bool = False,
        is_again: bool = False,
    ) -> Corpus:
        return Corpus.find(
            records,
            encoding=self.encoding,
            quoting=self.quoting,
            layout=self.layout,
            field=self.field,
            question_field=self.question_field,
            answer_field=self.answer_field,
            answer_role=self.answer_role or (),
            rows=self.rows,
            unit_field=unit_field,
            purpose=purpose,
            is_private=is_private,
            is_again=is_again,
        )
