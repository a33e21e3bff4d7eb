"""Each table's SQL, compiled once: building a statement costs far more than running it."""

from dataclasses import fields
from functools import cache
from typing import cast

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from priorchain_ledger.checksums import checksum_for
from priorchain_ledger.records import Record
from priorchain_ledger.tables import TABLES


class Statements:
    def __init__(self, kind: type[Record]) -> None:
        self._table = table = TABLES[kind]
        self._key = [table.c[name] for name in kind.key_names()]
        has_key = [column == sa.bindparam(column.name) for column in self._key]
        self.checksum = checksum_for([cast(type, field.type) for field in fields(kind)])
        self.all = _sql(table.select())
        self.in_order = "ORDER BY " + ", ".join(f'"{name}"' for name in kind.key_names())
        self.get = _sql(table.select().where(*has_key))
        self.delete = _sql(table.delete().where(*has_key))
        self.put = _sql(table.insert().prefix_with("OR REPLACE"))
        self.scan, self.total = cache(self._scan), cache(self._total)

        stored = _sql(sa.select(table.c.checksum).where(*has_key))
        own = f"kind = '{kind.kind}'"
        self.add_to_sum = f"UPDATE checksum_sum SET total = total + ? WHERE {own}"
        self.take_from_sum = (
            f"UPDATE checksum_sum SET total = total - ifnull(({stored}), 0) WHERE {own}"
        )
        self.sum_holds = (
            f"SELECT total = ifnull(({self.total('checksum', ())}), 0) "
            f"FROM checksum_sum WHERE {own}"
        )

    def _total(self, field: str, equal: tuple[str, ...]) -> str:
        query = sa.select(sa.func.sum(self._table.c[field]))
        return _sql(query.filter_by(**{name: sa.bindparam(name) for name in equal}))

    def _scan(self, fixed: int, equal: tuple[str, ...], has_after: bool, descending: bool) -> str:
        rest = self._key[fixed:]
        query = self._table.select().filter_by(**{name: sa.bindparam(name) for name in equal})
        if has_after:
            position = sa.tuple_(*rest)
            last = sa.tuple_(*(sa.bindparam(f"after_{column.name}") for column in rest))
            query = query.where(position < last if descending else position > last)
        query = query.order_by(*(column.desc() if descending else column for column in rest))
        return f"{_sql(query)} LIMIT ?"


def _sql(statement: sa.ClauseElement) -> str:
    return str(statement.compile(dialect=sqlite.dialect()))


STATEMENTS = {kind: Statements(kind) for kind in TABLES}
