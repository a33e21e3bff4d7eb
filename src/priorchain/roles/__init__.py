"""The agent's and the validator's loops. They reach a node only through `Client`."""

from priorchain.roles.agent import Agent, Behaviour, BondBurned
from priorchain.roles.journal import Journal
from priorchain.roles.submitter import Submitter
from priorchain.roles.validator import Judge, Validator

__all__ = ["Agent", "Behaviour", "BondBurned", "Journal", "Judge", "Submitter", "Validator"]
