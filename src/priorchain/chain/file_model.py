"""The base of the JSON and TOML files that operators write: strict, frozen and versioned."""

import json
import re
import tomllib
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    ValidationError,
)

from priorchain.chain.keys import parse_public_key
from priorchain.disk.files import read_text, write_durably
from priorchain_ledger import Address, Amount, Reason, Rejected

TLS_SCHEME = "tls://"


def _tokens(value: object) -> Amount:
    if isinstance(value, Amount):
        value = str(value)
    if not isinstance(value, str):
        raise ValueError(f'write amounts as decimal strings, such as "12.5", not {value!r}')
    return Amount.parse(value, allow_zero=True)


def _public_key(value: object) -> bytes:
    return parse_public_key(value.hex() if isinstance(value, bytes) else str(value))


def check_endpoint(text: str) -> str:
    host, _, port = text.rpartition(":")
    if not (
        re.fullmatch(r"[\w.:\[\]-]+", host)
        and re.fullmatch("[0-9]{1,5}", port)
        and 0 < int(port) < 65536
    ):
        raise Rejected(Reason.BAD_ARGUMENT, f"{text!r} is not HOST:PORT, such as 127.0.0.1:7450")
    return text


def split_endpoint(endpoint: str) -> tuple[str, int]:
    host, _, port = endpoint.rpartition(":")
    return host.strip("[]"), int(port)


def is_loopback(endpoint: str) -> bool:
    host, _ = split_endpoint(endpoint)
    try:
        return ip_address(host).is_loopback
    except ValueError:  # any other name could resolve to anything
        return host == "localhost"


def is_wildcard(endpoint: str) -> bool:
    """Whether it means "every address of this machine", which no other machine can dial."""
    try:
        return ip_address(split_endpoint(endpoint)[0]).is_unspecified
    except ValueError:
        return False


def check_target(text: str) -> str:
    """An endpoint to dial, which may ask for TLS."""
    check_endpoint(text.removeprefix(TLS_SCHEME))
    return text


def check_peer(text: str) -> str:
    if not re.match("[0-9a-f]{40}@", text):
        cause = f"{text!r} is not a peer as `priorchain node init` prints it: ID@HOST:PORT"
        raise Rejected(Reason.BAD_ARGUMENT, cause)
    check_endpoint(text[41:])
    return text


EngineName = Literal["embedded", "cometbft"]
Endpoint = Annotated[str, AfterValidator(check_endpoint)]
Target = Annotated[str, AfterValidator(check_target)]
Peer = Annotated[str, AfterValidator(check_peer)]
Tokens = Annotated[Amount, PlainValidator(_tokens), PlainSerializer(str)]
PublicKey = Annotated[bytes, PlainValidator(_public_key), PlainSerializer(lambda key: key.hex())]
CheckedAddress = Annotated[
    Address, PlainValidator(lambda value: Address.parse(str(value))), PlainSerializer(str)
]


class FileModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def checked(cls, fields: Any, origin: object, reason: Reason = Reason.BAD_FILE) -> Self:
        """Build one, or refuse with the first field that is wrong."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            cause = first["msg"].removeprefix("Value error, ")
            if first["type"] == "extra_forbidden":
                cause = "there is no such setting"
            message = ": ".join(filter(None, [str(origin), place, cause]))
            raise Rejected(reason, message) from error

    @classmethod
    def load(cls, path: Path) -> Self:
        parse = tomllib.loads if path.suffix == ".toml" else json.loads
        try:
            return cls.checked(parse(read_text(path)), path)
        except (json.JSONDecodeError, tomllib.TOMLDecodeError) as error:
            raise Rejected(Reason.BAD_FILE, f"cannot parse {path}: {error}") from error
        except RecursionError as error:
            raise Rejected(Reason.BAD_FILE, f"cannot parse {path}: it nests too deeply") from error

    def save(self, path: Path, *, overwrite: bool = False) -> None:
        fields = self.model_dump(mode="json", exclude_none=True)
        is_toml = path.suffix == ".toml"
        text = tomli_w.dumps(fields) if is_toml else json.dumps(fields, indent=2) + "\n"
        write_durably(path, text.encode(), overwrite=overwrite)
