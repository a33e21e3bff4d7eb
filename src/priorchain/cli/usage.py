"""Help: commands by who uses them, and a word where Typer would print an option's Python type."""

from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption

_WORDS = {"bool": "", "Path": "PATH", "int": "N", "float": "NUMBER", "str": "TEXT"}
_PANELS = {
    "Try it": ["demo", "devnet", "faucet", "preview", "lab"],
    "Members": ["member", "schema", "agent", "validator", "privacy", "status", "query"],
    "Use a bank": ["eval", "classify", "generate", "export", "verify"],
    "Keys and tokens": [
        *("keys", "account", "register", "transfer"),
        *("stake", "unstake", "authorise", "revoke"),
    ],
    "Node operators": ["genesis", "node", "unjail", "upgrade", "audit"],
}


def _named(parameters: list[Any]) -> list[Any]:
    for option in parameters:
        if isinstance(option, TyperOption) and option.metavar is None:
            option.metavar = _WORDS.get(option.bare_type().removeprefix("list[").removesuffix("]"))
    return parameters


class Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _named(super().get_params(ctx))


class Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _named(super().get_params(ctx))


class Root(Group):
    def list_commands(self, ctx: Any) -> list[str]:
        """A command that no panel names is with the members'."""
        panels = {name: panel for panel, names in _PANELS.items() for name in names}
        panels |= {name: "Members" for name in self.commands if name not in panels}
        command: Any
        for name, command in self.commands.items():
            command.rich_help_panel = panels[name]
        return [name for name in panels if name in self.commands]
