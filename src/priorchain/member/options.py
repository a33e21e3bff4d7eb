"""The options of a member's functions. Each is declared once, and the commands make it a flag.

So Python and the command line have the same defaults, ranges and refusals.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, ValidationError

from priorchain_ledger import Amount, Reason, Rejected

USUAL_TOKENS = 10_000  # of a text that is sampled, and not read whole


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """From keyword arguments, among which None stands for the default."""
        try:
            return cls.model_validate({k: v for k, v in given.items() if v is not None})
        except ValidationError as error:
            raise _refusal(error.errors()[0]) from None

    @classmethod
    def split(cls, given: Mapping[str, Any]) -> tuple[Self, dict[str, Any]]:
        """These options, and the other keyword arguments, which are for a kind of schema."""
        ours = {name: value for name, value in given.items() if name in cls.model_fields}
        others = {name: value for name, value in given.items() if name not in ours}
        return cls.of(ours), {name: value for name, value in others.items() if value is not None}


def option(
    help: str,
    default: Any = None,
    *,
    panel: str | None = None,
    metavar: str | None = None,
    typed_as: Any = None,
    **limits: Any,
) -> Any:
    """`typed_as` is its type on the command line, where that differs from Python's."""
    on_command_line = {"panel": panel, "metavar": metavar, "typed_as": typed_as}
    return Field(default, description=help, json_schema_extra=on_command_line, **limits)


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _tokens(*, allow_zero: bool) -> PlainValidator:
    """A plain number is a number of tokens, as on the command line. An `Amount` prints as one."""
    return PlainValidator(lambda value: Amount.parse(str(value), allow_zero=allow_zero))


Tokens = Annotated[Amount, _tokens(allow_zero=False)]
TokensOrZero = Annotated[Amount, _tokens(allow_zero=True)]
# An address or a registered name. A `Key` stands for its address.
Who = Annotated[str, PlainValidator(lambda who: str(getattr(who, "address", who)))]


def no_such_option(name: str) -> Rejected:
    return Rejected(Reason.BAD_ARGUMENT, f"there is no option {name!r:.60}")


def _refusal(error: Mapping[str, Any]) -> Rejected:
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, Rejected):
        return cause
    name = str(error["loc"][0])
    if error["type"] == "extra_forbidden":
        return no_such_option(name)
    if error["type"] == "missing":
        return Rejected(Reason.BAD_ARGUMENT, f"{flag(name)} is required")
    wanted = error["msg"].replace("Input", "it").replace("String", "it")
    return Rejected(Reason.BAD_ARGUMENT, f"{flag(name)} cannot be {error['input']!r:.60}: {wanted}")
