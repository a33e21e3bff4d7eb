"""A command's result, as a JSON document and as text."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from priorchain.member.progress import time_left

LINE_SECONDS = 10.0


@dataclass(frozen=True)
class Report:
    document: Mapping[str, Any]
    text: str | None = None  # by default, the document's fields

    def render(self) -> str:
        return fields(self.document) if self.text is None else self.text


def fields(values: Mapping[str, Any]) -> str:
    """A line for each plain value, and then a table for each list."""
    flat = dict(_flatten(values))
    lists = {name: rows for name, rows in flat.items() if rows and isinstance(rows, list)}
    plain = [[_heading(name), _cell(value)] for name, value in flat.items() if name not in lists]
    blocks = [_align(plain)] if plain else []
    for name, rows in lists.items():
        body = table(rows) if isinstance(rows[0], dict) else "\n".join(map(_cell, rows))
        blocks.append(f"{_heading(name)}:\n{body}")
    return "\n\n".join(blocks)


def table(rows: Sequence[Mapping[str, Any]], columns: Iterable[str] | None = None) -> str:
    if not rows:
        return "(none)"
    names = list(columns or rows[0])
    return _align([list(map(_heading, names)), *([_cell(row[n]) for n in names] for row in rows)])


@contextmanager
def progress(
    description: str, total: int | None, *, quiet: bool = False
) -> Iterator[Callable[[int], None]]:
    """A bar on stderr. Call what it yields with each amount done.

    In a log it is a line at the start, unless `quiet`, and another every few seconds.
    """
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if not console.is_terminal:
        if not quiet:
            print(f"{description}...", file=sys.stderr, flush=True)
        yield _in_lines(description, total)
        return
    with Progress(console=console, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda done: bar.advance(task, done)


@contextmanager
def members_hushed() -> Iterator[None]:
    """For a command that runs many members, and tells of each round itself."""
    with ExitStack() as restore:
        for talker in map(logging.getLogger, ("priorchain.roles", "priorchain.member.privacy")):
            restore.callback(talker.setLevel, talker.level)
            talker.setLevel(logging.WARNING)
        yield


def _in_lines(description: str, total: int | None) -> Callable[[int], None]:
    began = time.monotonic()
    done, said_at = 0, began

    def advance(amount: int) -> None:
        nonlocal done, said_at
        done += amount
        if (now := time.monotonic()) - said_at >= LINE_SECONDS:
            said_at = now
            share = f"{min(100 * done // total, 100)}%" if total else f"{done:,} so far"
            left = f", {time_left(now - began, done, total)}" if total and done else ""
            print(f"{description}: {share}{left}", file=sys.stderr, flush=True)

    return advance


def _flatten(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from ((f"{name}: {inner}", item) for inner, item in _flatten(value))
        else:
            yield name, value


def _heading(name: str) -> str:
    return name.replace("_", " ")


def _cell(value: Any) -> str:
    if value in (None, "", []):
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = f"{value:f}".rstrip("0").rstrip(".") if isinstance(value, float) else str(value)
    # Quoted, or a line break could pass for another row.
    return text if text.isprintable() and text == text.strip() else repr(text)


def _align(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
