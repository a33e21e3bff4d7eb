"""priorchain generate"""

import shutil
import textwrap
from dataclasses import asdict
from itertools import zip_longest
from typing import Annotated

import typer

from priorchain.chain.readable import printable
from priorchain.cli import banks, texts
from priorchain.cli.command import Env, command
from priorchain.cli.output import Report, table
from priorchain.cli.query import Round
from priorchain.member.corpus import Chat
from priorchain_ledger import Reason, Rejected

commands = typer.Typer()


@command(commands)
def generate(
    env: Env,
    prompt: Annotated[str, typer.Option(help="The text to continue.")],
    model_options: texts.ModelOptions,
    name: banks.Name = None,
    bank: banks.BankFile = None,
    round: Round = None,
    strength: banks.Strength = None,
    chat: Annotated[
        bool, typer.Option("--chat", help="Send the prompt as a user's turn of a chat.")
    ] = False,
    system: Annotated[str | None, typer.Option(help="With --chat: a system message.")] = None,
    max_new_tokens: Annotated[int, typer.Option(min=1)] = 80,
    temperature: Annotated[float, typer.Option(min=0, max=100, help="0 is greedy.")] = 0.7,
    seed: Annotated[int, typer.Option(min=0, max=2**63 - 1)] = 0,
    top: Annotated[int, typer.Option(min=0, help="How many promoted tokens to list.")] = 10,
) -> Report:
    """Continue a prompt without the bank and with it, side by side."""
    from priorchain.member.serving.generation import contrast

    if system is not None and not chat:
        raise Rejected(Reason.BAD_ARGUMENT, "--system needs --chat")
    turns = {"system": system, "user": prompt}
    messages = tuple({"role": r, "content": text} for r, text in turns.items() if text is not None)
    asked, shown = (Chat(messages), f"{prompt}\n\n") if chat else (prompt, prompt)
    chosen = banks.choose(env, name, bank, round, strength)
    loaded = banks.model_for(chosen, model_options)
    result = contrast(loaded, chosen, asked, max_new_tokens, temperature, seed)
    promoted = result.promoted[:top]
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
