"""Commands for money and identity."""

import logging
from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Any

import typer

from priorchain import v1 as pb
from priorchain.chain.readable import document
from priorchain.chain.standings import standings_in
from priorchain.cli import documents
from priorchain.cli.command import Env, KeyName, TokensArgument, command
from priorchain.cli.output import Report, fields, table
from priorchain.client.quorum import absence_warnings
from priorchain.node.devnet import Devnet
from priorchain_ledger import Amount, Reason, Rejected

log = logging.getLogger(__name__)
commands = typer.Typer()

Who = Annotated[str, typer.Argument(help="A key in this home, an address or a registered name.")]
_RECENT_PAYOUTS = 20


def committed(what: str, receipt: pb.Receipt, **details: Any) -> Report:
    text = f"{what} (block {receipt.height}, fee {Amount(receipt.fee)})"
    return Report({**details, "receipt": document(receipt)}, text)


def warn_of_absence(env: Env, schemas: Iterable[str]) -> list[str]:
    warnings = [warning for name in schemas for warning in absence_warnings(env.client, name)]
    for warning in warnings:
        log.warning("warning: %s", warning)
    return warnings


@command(commands)
def faucet(env: Env, key: Who, amount: TokensArgument) -> Report:
    """Get tokens from this home's devnet."""
    tokens, devnet = Amount.parse(amount), Devnet(env.home)
    if not devnet.exists or devnet.chain_id != env.client.chain_id:
        cause = "only a devnet has a faucet, in the home where `priorchain devnet up` started it"
        raise Rejected(Reason.NOT_FOUND, f"{cause}: elsewhere, have a member send you tokens")
    address = env.address(key)
    receipt = env.client.transfer(devnet.faucet(), address, tokens)
    return committed(f"Sent {tokens} to {address}", receipt, to=address, amount=str(tokens))


@command(commands)
def register(
    env: Env,
    key: KeyName,
    name: Annotated[str | None, typer.Option(help="By default, the key's name.")] = None,
) -> Report:
    """Register a key under a unique name. Seats and new schemas need one."""
    signer, name = env.keys.unlock(key), name or key
    receipt = env.client.register(signer, name)
    return committed(
        f"Registered {signer.address} as {name}", receipt, name=name, address=signer.address
    )


@command(commands)
def stake(env: Env, key: KeyName, amount: TokensArgument) -> Report:
    """Stake tokens. One stake backs all of a key's seats."""
    tokens = Amount.parse(amount)
    receipt = env.client.stake(env.keys.unlock(key), tokens)
    return committed(f"Staked {tokens}", receipt, amount=str(tokens))


@command(commands)
def unstake(env: Env, key: KeyName, amount: TokensArgument) -> Report:
    """Start unbonding some stake, or `all` of it."""
    if amount != "all":
        tokens = Amount.parse(amount)
    elif not (tokens := Amount(env.client.account(env.keys.address(key)).staked)):
        raise Rejected(Reason.STAKE_TOO_LOW, f"{key} has nothing staked")
    receipt = env.client.unstake(env.keys.unlock(key), tokens)
    return committed(f"Unbonding {tokens}", receipt, amount=str(tokens))


@command(commands)
def transfer(env: Env, key: KeyName, to: Who, amount: TokensArgument) -> Report:
    """Send tokens."""
    tokens, address = Amount.parse(amount), env.address(to)
    receipt = env.client.transfer(env.keys.unlock(key), address, tokens)
    return committed(f"Sent {tokens} to {address}", receipt, to=address, amount=str(tokens))


@command(commands)
def authorise(env: Env, key: KeyName, operator: Who) -> Report:
    """Let another key submit and vote for this one. It cannot move funds."""
    address = env.address(operator)
    receipt = env.client.authorise(env.keys.unlock(key), address)
    return committed(f"{address} may now submit and vote for {key}", receipt, operator=address)


@command(commands)
def revoke(env: Env, key: KeyName, operator: Who) -> Report:
    """Stop an operating key from acting for this one."""
    address = env.address(operator)
    receipt = env.client.revoke(env.keys.unlock(key), address)
    return committed(f"{address} may no longer act for {key}", receipt, operator=address)


@command(commands)
def unjail(env: Env, key: KeyName) -> Report:
    """Give the key's jailed node its seat back. Start the node first, and let it catch up."""
    receipt = env.client.unjail(env.keys.unlock(key))
    return committed("The node has its seat again, and its power grows as it signs", receipt)


@command(commands)
def account(env: Env, key_or_address: Who) -> Report:
    """Show a balance, stake, unbonding and operating keys."""
    return Report(document(env.client.account(env.address(key_or_address))))


@command(commands)
def status(env: Env, key: Who) -> Report:
    """Show a key's seats, what their rounds wait for, its record, and its latest payouts."""
    address = env.address(key)
    summary = document(env.client.account(address))
    seats = [_seat(env, seat) for seat in env.client.seats(address=address)]
    payouts = [document(p) for p in islice(env.client.payouts(address), _RECENT_PAYOUTS)]
    lines = [line for seat in seats for line in _seat_lines(env, seat)] or ["(none)"]
    schemas = dict.fromkeys(filter(None, (row["schema"] for row in (*seats, *payouts))))
    standings = {
        name: standing
        for name in schemas
        for standing in standings_in(env.client.rounds(name))
        if standing.address == address
    }
    rows = [{"schema": name} | documents.standing_row(one) for name, one in standings.items()]
    sections = [
        fields(summary),
        "\n".join(["seats:", *lines]),
        f"in all closed rounds:\n{table(rows)}",
        f"rewards and penalties:\n{table(payouts)}",
    ]
    warnings = warn_of_absence(env, dict.fromkeys(seat["schema"] for seat in seats))
    found = {"account": summary, "seats": seats, "payouts": payouts, "warnings": warnings}
    found["standings"] = [{"schema": name} | one.document() for name, one in standings.items()]
    return Report(found, "\n\n".join(sections))


def _seat(env: Env, seat: pb.Seat) -> dict[str, Any]:
    schema = env.client.schema_status(seat.schema)
    round = env.client.round(seat.schema, schema.open_round) if schema.open_round else pb.Round()
    state = document(round)
    return {
        **document(seat),
        "closed_rounds": schema.closed_rounds,
        "open_round": schema.open_round or None,
        **{name: state[name] for name in ("phase", "window", "closes_in_ms", "awaited")},
    }


def _seat_lines(env: Env, seat: dict[str, Any]) -> list[str]:
    where = f"{seat['role']} in {seat['schema']}"
    if seat["open_round"] is None:
        return [f"{where}: no round is open; {seat['closed_rounds']} closed"]
    return [
        f"{where}: round {seat['open_round']}, {seat['phase']} phase, {seat['window']} window, "
        f"closing within {seat['closes_in_ms'] / 1000:.0f} s",
        *(
            f"  awaiting {'you' if who == seat['address'] else env.names.label(who)}"
            for who in seat["awaited"]
        ),
    ]
