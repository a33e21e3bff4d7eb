"""The library's options as a command's flags, with the same names, defaults and ranges."""

import inspect
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from pydantic.fields import FieldInfo

from priorchain.member.options import Options, flag


def flags_of(groups: Sequence[type[Options]]) -> list[inspect.Parameter]:
    """An option that several kinds have is one flag. One with no help is every command's."""
    fields = {name: field for group in groups for name, field in group.model_fields.items()}
    return [_parameter(name, field) for name, field in fields.items() if field.description]


def _parameter(name: str, field: FieldInfo) -> inspect.Parameter:
    shown: Any = field.json_schema_extra
    kind, default = field.annotation, field.default
    if shown["typed_as"]:
        kind = shown["typed_as"] | None
        default = None if default in (None, ()) else str(default)
    option = typer.Option(
        *([flag(name)] if kind is bool else []),  # a switch has no --no- form
        help=field.description,
        metavar=shown["metavar"],
        rich_help_panel=shown["panel"],
        min=_limit(field, "ge"),
        max=_limit(field, "le"),
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        annotation=Annotated[kind, option],
        default=inspect.Parameter.empty if field.is_required() else default,
    )


def _limit(field: FieldInfo, side: str) -> Any:
    return next((getattr(one, side) for one in field.metadata if hasattr(one, side)), None)
