"""Flower's and ByzFL's aggregation rules, from the folder that scripts/setup installs them in.

Their packages need other versions of our dependencies, so only the modules with the rules are run.
"""

import importlib
import sys
from pathlib import Path
from types import ModuleType
from unittest import mock

FOLDER = Path(sys.prefix) / "peers"


def _load(name: str, *stand_ins: str) -> ModuleType:
    parts = name.split(".")
    for depth in range(1, len(parts)):
        package = sys.modules[".".join(parts[:depth])] = ModuleType(".".join(parts[:depth]))
        package.__path__ = [str(FOLDER.joinpath(*parts[:depth]))]
    for module in stand_ins:  # imported only for type annotations
        sys.modules[module] = mock.MagicMock()
    return importlib.import_module(name)


flower = _load("flwr.server.strategy.aggregate", "flwr.common", "flwr.server.client_proxy")
byzfl = _load("byzfl.aggregators.aggregators")
