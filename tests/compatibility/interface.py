"""How a program may call this version: Python's names and parameters, flags, and their defaults."""

import inspect
import json
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from typer.main import get_command

from priorchain.chain.parameters import Parameters
from priorchain.cli.app import app
from priorchain.node.api.limits import Limits
from priorchain.node.server.config import Config

PACKAGES = ["", ".aggregation", ".client", ".devnet", ".priors", ".roles"]
IN_THE_MANUAL = ["priorchain.chain.keys.Key", "priorchain.model.own_prior.prior_from"]


class Call(NamedTuple):
    positional: list[str]
    named: list[str]
    required: list[str]
    defaults: dict[str, str] = {}  # noqa: RUF012 (the first release did not record them)

    def accepts_all_of(self, earlier):
        return (
            self.positional[: len(earlier.positional)] == earlier.positional
            and set(earlier.named) <= {*self.positional, *self.named}
            and set(self.required) <= set(earlier.required)
            and earlier.defaults.items() <= self.defaults.items()
        )


def current():
    names = list(IN_THE_MANUAL)
    for package in (import_module(f"priorchain{suffix}") for suffix in PACKAGES):
        names += [f"{package.__name__}.{name}" for name in package.__all__]
    calls = dict(commands("priorchain", get_command(app)))
    for name in names:
        found = resolve_name(name)
        calls[name] = call_of(found)
        calls |= {f"{name}.{member}": call_of(value) for member, value in members(found)}
    for file in (Parameters, Config, Limits):  # a stored file means these wherever it is silent
        calls[f"a file's {file.__name__}"] = Call([], [], [], plain(file().model_dump(mode="json")))
    return calls


def save(calls, path):
    lines = (f"{json.dumps(name)}: {json.dumps(calls[name])}" for name in sorted(calls))
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def load(path):
    return {name: Call(*call) for name, call in json.loads(path.read_text()).items()}


def broken(earlier, later):
    """The names that a program written for `earlier` could no longer call as it does."""
    return [n for n in earlier if n not in later or not later[n].accepts_all_of(earlier[n])]


def members(kind):
    """What our own classes give it: Python's vary with its version."""
    for base in reversed(getattr(kind, "__mro__", ())):
        if is_ours(base):
            names = [*vars(base), *inspect.get_annotations(base)]
            yield from ((n, getattr(kind, n, None)) for n in names if not n.startswith("_"))


def call_of(value):
    function = value.__init__ if inspect.isclass(value) else value
    return parameters_of(function) if callable(function) and is_ours(function) else Call([], [], [])


def parameters_of(function):
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    single = [p for p in given if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    return Call(
        [p.name for p in single if p.kind != p.KEYWORD_ONLY],
        [p.name for p in given if p not in single or p.kind == p.KEYWORD_ONLY],
        [p.name for p in single if p.default is p.empty],
        plain({p.name: p.default for p in single}),
    )


def plain(defaults):
    """Those that are values. None leaves the choice to the code."""
    return {n: str(v) for n, v in defaults.items() if isinstance(v, int | float | str | Path)}


def is_ours(value):
    return getattr(value, "__module__", "").startswith("priorchain")


def commands(path, command):
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    flags = [f for p in command.params if p not in arguments for f in p.opts + p.secondary_opts]
    required = [p.opts[0] for p in command.params if p.required]
    defaults = plain({p.opts[0]: p.default for p in command.params})
    yield path, Call([p.name for p in arguments], flags, required, defaults)
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(f"{path} {name}", below)
