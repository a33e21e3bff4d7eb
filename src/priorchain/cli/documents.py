"""What the member's library returns, as several commands print it under --json."""

from typing import TYPE_CHECKING, Any

from priorchain.chain.standings import Standing
from priorchain.client import Client
from priorchain.priors import Schema
from priorchain.priors.stated_privacy import in_words

if TYPE_CHECKING:
    from priorchain.member.measures.comparison import Comparison
    from priorchain.member.rounds.reports import Membership, Summary


def privacy(client: Client, schema: Schema) -> dict[str, Any]:
    stated = client.stated_privacy(schema)
    return {"privacy": in_words(stated), "epsilon": stated and stated.epsilon}


def comparison(loss: "Comparison", label: str) -> dict[str, Any]:
    return {
        "perplexity": {"base": loss.before, label: loss.after},
        "drop": loss.drop,
        "drop_interval": [loss.low, loss.high],
    }


def membership(joined: "Membership") -> dict[str, Any]:
    return vars(joined) | {"stake": str(joined.stake)}


def summary(schema: str, run: "Summary") -> dict[str, Any]:
    found: dict[str, Any] = membership(run.membership) if run.membership else {"schema": schema}
    found[run.reading.counted_in] = run.reading.tokens
    if run.reading.holdout_tokens is not None:
        found["holdout_tokens"] = run.reading.holdout_tokens
    return found | {
        **run.reading.tally.document(),
        "rounds": run.rounds,
        "earned": str(run.earned),
        "earned_as": {role: str(amount) for role, amount in run.earned_as.items()},
        "burned": str(run.burned),
        "bank_id": run.bank_id.hex(),
    }


def standing_row(standing: Standing) -> dict[str, Any]:
    """As a line of a table."""
    whole = standing.document()
    shown = ("rounds", "priors", "mean_quality", "ballots", "earned", "burned")
    return {name: whole[name] for name in shown} | {"causes": standing.causes()}
