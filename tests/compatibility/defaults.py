"""What a stored file means wherever it is silent."""

from priorchain.chain.parameters import Parameters
from priorchain.node.api.limits import Limits
from priorchain.node.server.config import Config


def current():
    return {file.__name__: values_of(file()) for file in (Parameters, Config, Limits)}


def values_of(file):
    """None leaves the choice to the code."""
    fields = file.model_dump(mode="json")
    return {name: str(one) for name, one in fields.items() if isinstance(one, int | float | str)}
