"""priorchain generate"""

import shutil
import textwrap
from dataclasses import asdict
from itertools import zip_longest
from typing import Annotated, Any

import typer

from priorchain.chain.readable import printable
from priorchain.cli import banks
from priorchain.cli.command import Env, command
from priorchain.cli.output import Report, table
from priorchain.member.corpus.options import TextOptions
from priorchain.member.serving.options import BankOptions, GenerationOptions

commands = typer.Typer()


@command(commands, options=[GenerationOptions, BankOptions, TextOptions])
def generate(
    env: Env,
    prompt: Annotated[str, typer.Option(help="The text to continue.")],
    name: banks.Name = None,
    bank: banks.BankFile = None,
    top: Annotated[int, typer.Option(min=0, help="How many promoted tokens to list.")] = 10,
    **options: Any,
) -> Report:
    """Continue a prompt without the bank and with it, side by side."""
    chosen, others = banks.choose(env, name, bank, options)
    result = chosen.contrast(prompt, **banks.apart_from_reading(others))
    promoted, shown = result.promoted[:top], f"{prompt}\n\n" if options.get("chat") else prompt
    rows = [
        {"token": repr(p.text), "without": f"{p.without_bank:.1%}", "with": f"{p.with_bank:.1%}"}
        for p in promoted
    ]
    columns = _side_by_side(
        f"WITHOUT THE BANK\n\n{shown}{result.without_bank}",
        f"WITH THE BANK OF ROUND {chosen.round}\n\n{shown}{result.with_bank}",
    )
    found = banks.describe(chosen) | {"prompt": prompt} | asdict(result)
    return Report(
        found | {"promoted": [asdict(promotion) for promotion in promoted]},
        f"{columns}\n\nTokens on the right that the bank made likelier:\n{table(rows)}",
    )


def _side_by_side(*sides: str) -> str:
    width = max((shutil.get_terminal_size().columns - 3) // 2, 20)

    def wrap(text: str) -> list[str]:
        # Made printable here, so that the escapes count towards the width.
        lines = printable(text.expandtabs(4).rstrip()).split("\n")  # small models trail off
        return [part for line in lines for part in textwrap.wrap(line, width) or [""]]

    pairs = zip_longest(*map(wrap, sides), fillvalue="")
    return "\n".join(f"{left.ljust(width)} | {right}".rstrip() for left, right in pairs)
