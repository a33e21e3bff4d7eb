"""Help that names what an option takes, where Typer would print its Python type."""

from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption

_WORDS = {"bool": "", "Path": "PATH", "int": "N", "float": "NUMBER", "str": "TEXT"}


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
