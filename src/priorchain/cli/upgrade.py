"""priorchain upgrade"""

from typing import Annotated

import typer

from priorchain import v1 as pb
from priorchain.chain.readable import document
from priorchain.cli.command import Env, KeyName, command
from priorchain.cli.output import Report, table
from priorchain.cli.wallet import committed

commands = typer.Typer()


@command(commands)
def signal(
    env: Env,
    key: KeyName,
    delay: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=10**9,
            metavar="BLOCKS",
            help="The notice to give other nodes; `upgrade status` shows the default.",
        ),
    ] = None,
) -> Report:
    """Say that the key's node is updated, and ready for the next protocol version."""
    receipt = env.client.signal_upgrade(env.keys.unlock(key), delay_blocks=delay)
    upgrade = env.client.upgrade()
    done = committed(f"Signalled for {key}", receipt, **document(upgrade))
    return Report(done.document, f"{done.text}\n{_in_words(upgrade)}")


@command(commands)
def status(env: Env) -> Report:
    """Show the protocol version, who has signalled the next, and when that starts."""
    upgrade = env.client.upgrade()
    found, text = document(upgrade), _in_words(upgrade)
    if upgrade.signalled_power or upgrade.next_version <= upgrade.newest_version:
        rows = [row | {"signalled_from_height": row["height"]} for row in found["signals"]]
        text += f"\n\n{table(env.names.label(rows), ['owner', 'power', 'signalled_from_height'])}"
    return Report(found, text)


def _in_words(upgrade: pb.Upgrade) -> str:
    lines = [f"The chain runs protocol {upgrade.version}, since height {upgrade.since_height}."]
    following, is_known = upgrade.next_version, upgrade.next_version <= upgrade.newest_version
    if upgrade.HasField("start_height"):
        start = upgrade.start_height
        lines.append(
            f"Protocol {following} starts at height {start}, in {start - upgrade.height} blocks."
        )
    elif is_known or upgrade.signalled_power:
        lines.append(
            f"Protocol {following} has the signals of {upgrade.signalled_power} of the power's "
            f"{upgrade.total_power}, and needs {upgrade.needed_power}. "
            f"A signal gives {upgrade.delay_blocks} blocks of notice by default."
        )
        lines += [
            f"It also needs the signal of the orderer's owner, {signal.owner}."
            for signal in upgrade.signals
            if signal.required and not signal.HasField("height")
        ]
    else:
        return f"{lines[0]} That is the newest that this node has."
    if not is_known:
        lines.append(f"This node lacks protocol {following}: install a newer Priorchain first.")
    return "\n".join(lines)
