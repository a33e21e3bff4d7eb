"""What every command shares: `--json`, `--home`, `--node` and TLS, and what they lead to."""

import inspect
import json
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import typer

from priorchain.chain.file_model import check_target
from priorchain.chain.readable import printable
from priorchain.cli import usage
from priorchain.cli.flags import flags_of
from priorchain.cli.keyring import Keyring
from priorchain.cli.output import Report
from priorchain.client import Client, Tls, Trust
from priorchain.client.names import AddressBook, address_of, looks_like_address
from priorchain.disk.home import DEFAULT_HOME, expanded
from priorchain.member.options import Options
from priorchain.node.devnet import Devnet
from priorchain.node.server.home import NodeHome
from priorchain_ledger import Address, Reason, Rejected

TEXT_HELP = "A file, a folder or a quoted glob. May be repeated."

KeyName = Annotated[str, typer.Argument(metavar="KEY", help="The name of a key in this home.")]
KeyOption = Annotated[
    str, typer.Option("--key", metavar="KEY", help="The name of the key that signs and pays.")
]
Text = Annotated[list[Path], typer.Option(help=TEXT_HELP)]
SchemaName = Annotated[str, typer.Argument(metavar="NAME", help="The schema's name.")]
TokensArgument = Annotated[str, typer.Argument(metavar="AMOUNT", help="Tokens, such as 12.5.")]

_Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
_Home = Annotated[
    Path, typer.Option(envvar="PRIORCHAIN_HOME", help="Where keys and nodes are kept.")
]
_PassphraseFile = Annotated[
    Path | None,
    typer.Option(envvar="PRIORCHAIN_PASSPHRASE_FILE", help="Read a key's passphrase from here."),
]
_Node = Annotated[
    str | None,
    typer.Option(
        metavar="[tls://]HOST:PORT",
        envvar="PRIORCHAIN_NODE",
        help="The node to ask, or several with commas; by default this home's.",
        rich_help_panel="Connection",
    ),
]


def _pem(flag: str, help: str) -> Any:
    variable = f"PRIORCHAIN_{flag.upper().replace('-', '_')}"
    option = typer.Option(f"--{flag}", envvar=variable, help=help, rich_help_panel="Connection")
    return Annotated[Path | None, option]


_CONNECTION = [
    ("node", _Node, None),
    ("tls_ca", _pem("tls-ca", "Reach --node over TLS, and trust this authority."), None),
    ("tls_cert", _pem("tls-cert", "Your certificate, for mutual TLS."), None),
    ("tls_key", _pem("tls-key", "Its key."), None),
]


@dataclass
class Env:
    home: Path
    as_json: bool
    node: str | None = None
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    passphrase_file: Path | None = None

    @property
    def keys(self) -> Keyring:
        return Keyring(self.home / "keys", self.passphrase_file)

    @cached_property
    def client(self) -> Client:
        return self.connect()

    def connect(self, trust: Trust | None = None) -> Client:
        if self.node is not None:
            files = (self.tls_ca, self.tls_cert, self.tls_key)
            endpoints = [check_target(part.strip()) for part in self.node.split(",")]
            return Client(endpoints, trust=trust, tls=Tls(*files) if any(files) else None)
        devnet, own = Devnet(self.home), NodeHome(self.home)
        if own.config_file.exists() and not devnet.exists:
            return own.client(trust=trust)
        return Client(devnet.endpoints(), trust=trust)

    def address(self, who: str) -> Address:
        """From an address, the name of a key in this home, or else a registered name."""
        if not looks_like_address(who) and who in self.keys.names():
            return self.keys.address(who)
        return address_of(self.client, who)

    def with_addresses(self, options: dict[str, Any], *names: str) -> dict[str, Any]:
        """The library knows addresses and registered names, but not this home's keys."""

        def found(who: str | list[str]) -> Any:
            return [*map(self.address, who)] if isinstance(who, list) else self.address(who)

        return options | {name: found(options[name]) for name in names if name in options}

    @cached_property
    def names(self) -> AddressBook:
        return AddressBook(self.client)

    def say(self, line: str) -> None:
        """A line of progress. Under --json, stdout is kept for the document."""
        print(printable(line), file=sys.stderr if self.as_json else sys.stdout, flush=True)


Command = Callable[..., Report]


def _as_meant(value: Any) -> Any:
    """A shell leaves `~` as it is in `--out=~/file`, and passes on bytes that are not text."""
    if isinstance(value, list):
        return list(map(_as_meant, value))
    if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        raise Rejected(Reason.BAD_ARGUMENT, f"{os.fsencode(value)!r:.80} is not UTF-8")
    return expanded(value) if isinstance(value, Path) else value


def command(
    group: typer.Typer,
    name: str | None = None,
    *,
    talks_to_node: bool = True,
    options: Sequence[type[Options]] = (),
) -> Callable[[Command], Command]:
    """Register a function whose first parameter is an `Env`, and print the `Report` it returns.

    Each field of the library's `options` becomes a flag. The function gets those that were given,
    as keyword arguments to pass on.
    """

    def register(function: Command) -> Command:
        shared = [
            *(_CONNECTION if talks_to_node else []),
            ("passphrase_file", _PassphraseFile, None),
        ]

        def invoke(call: typer.Context, as_json: bool, home: Path, **arguments: Any) -> None:
            arguments = {name: _as_meant(value) for name, value in arguments.items()}
            settings = {name: arguments.pop(name) for name, _, _ in shared}
            for flag in flags:
                source = call.get_parameter_source(flag.name)
                if source is None or source.name == "DEFAULT":
                    del arguments[flag.name]
            report = function(Env(_as_meant(home), as_json, **settings), **arguments)
            print(json.dumps(report.document, indent=2) if as_json else printable(report.render()))

        _, *declared = inspect.signature(function).parameters.values()
        flags = flags_of(options)
        own = [*(p for p in declared if p.kind != p.VAR_KEYWORD), *flags]
        common = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=default
            )
            for name, kind, default in [
                *shared,
                ("home", _Home, DEFAULT_HOME),
                ("as_json", _Json, False),
                ("call", typer.Context, inspect.Parameter.empty),
            ]
        ]
        invoke.__signature__ = inspect.Signature([*own, *common])  # type: ignore[attr-defined]
        invoke.__annotations__ = {p.name: p.annotation for p in [*own, *common]}
        # So that "-1" reaches the amount's own check, instead of being taken for an option.
        takes_amount = any(parameter.name == "amount" for parameter in own)
        group.command(
            name or function.__name__.replace("_", "-"),
            cls=usage.Command,
            help=inspect.getdoc(function),
            context_settings={"ignore_unknown_options": takes_amount},
        )(invoke)
        return function

    return register
