"""priorchain preview"""

from functools import partial
from typing import Any

import typer

from priorchain.cli.command import Env, Text, command
from priorchain.cli.output import Report, progress, table
from priorchain.member import previews

commands = typer.Typer()

_MOST_FILES = 20


@command(commands, talks_to_node=False, options=[previews.PreviewOptions])
def preview(env: Env, text: Text, **options: Any) -> Report:
    """Show what would be read from your text, and what would not. Nothing is published."""
    found = previews.preview(text, progress=partial(progress, quiet=True), **options)
    document = found.read.document() | {
        "units": found.units,
        "files": [{"file": str(file), "documents": n} for file, n in found.read.read.items()],
        "examples": [{"text": one.text, "learned": one.learned} for one in found.examples],
    }
    return Report(document, _describe(document, found.examples, found.context))


def _describe(found: dict[str, Any], shown: list[previews.ShownExample], context: int) -> str:
    files = table(found["files"][:_MOST_FILES])
    if (more := len(found["files"]) - _MOST_FILES) > 0:
        files += f"\nand {more} more files, which --json lists"
    blocks = [
        f"Documents: {found['documents']}\nPrivacy units: {found['units']}",
        *([files] if found["files"] else []),
    ]
    blocks += [f"{k.title()}:\n{table(found[k])}" for k in ("skipped", "dropped") if found[k]]
    blocks += [f"Warning: {warning}" for warning in found["reading_warnings"]]
    if found["cut_short"]:
        blocks.append(f"Cut short to fit {context} tokens: {found['cut_short']}")
    if shown:
        blocks.append(
            "A classifier or an adapter learns what is in ⟦brackets⟧. A logit schema learns "
            "all of it."
        )
    for number, example in enumerate(shown, start=1):
        marked = "".join(f"⟦{part}⟧" if is_learned else part for part, is_learned in example.spans)
        lines = (f"  | {line}" for line in marked.split("\n"))  # so none can pass for our own
        blocks.append("\n".join([f"Example {number}:", *lines]))
    return "\n\n".join(blocks)
