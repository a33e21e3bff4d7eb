"""The tree of commands."""

from typing import Annotated

import typer

from priorchain.cli import (
    audit,
    classify,
    demo,
    devnet,
    evaluate,
    export,
    generate,
    genesis,
    keys,
    lab,
    member,
    node,
    preview,
    privacy,
    query,
    schema,
    upgrade,
    usage,
    verify,
    wallet,
)

app = typer.Typer(
    cls=usage.Root,
    help="Pool what a language model learns from private text, without trusting each other.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(demo.commands)
app.add_typer(devnet.commands, name="devnet", help="Run a local network of nodes.")
app.add_typer(keys.commands, name="keys", help="Keep signing keys.")
app.add_typer(wallet.commands)
app.add_typer(preview.commands)
app.add_typer(schema.commands, name="schema", help="Create schemas and take seats in them.")
app.add_typer(member.commands, name="member", help="Be agent and validator, in one process.")
app.add_typer(member.agent_commands, name="agent", help="Submit priors fitted on your text.")
app.add_typer(member.validator_commands, name="validator", help="Score priors on your text.")
app.add_typer(privacy.commands)
app.add_typer(evaluate.commands)
app.add_typer(classify.commands)
app.add_typer(generate.commands)
app.add_typer(export.commands)
app.add_typer(verify.commands)
app.add_typer(query.commands, name="query", help="Read banks, aggregates and rounds.")
app.add_typer(genesis.commands, name="genesis", help="Assemble a new network's genesis.")
app.add_typer(node.commands, name="node", help="Run one node.")
app.add_typer(upgrade.commands, name="upgrade", help="Move the chain to its next protocol.")
app.add_typer(audit.commands)
app.add_typer(lab.commands)
for group in app.registered_groups:
    group.cls = usage.Group


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version  # it is slow to load

        print(f"priorchain {version('priorchain')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass
