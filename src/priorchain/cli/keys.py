"""priorchain keys"""

from pathlib import Path
from typing import Annotated

import typer

from priorchain.chain.keys import Key, is_encrypted, read_key_file, stated_public_key
from priorchain.cli.command import Env, KeyName, command
from priorchain.cli.keyring import passphrase
from priorchain.cli.output import Report, table
from priorchain.disk.files import write_durably

commands = typer.Typer()


@command(commands, talks_to_node=False)
def new(env: Env, name: str) -> Report:
    """Make a key, encrypted with a passphrase."""
    file = env.keys.new_file(name)
    secret = passphrase(f"New passphrase for {name}: ", env.passphrase_file, confirm=True)
    Key.generate().save(file, secret)
    return show(env, name)


@command(commands, "list", talks_to_node=False)
def list_keys(env: Env) -> Report:
    """List the keys in this home."""
    keys = [show(env, name).document for name in env.keys.names()]
    return Report({"keys": keys}, table(keys, ["name", "address"]))


@command(commands, talks_to_node=False)
def show(env: Env, name: KeyName) -> Report:
    """Show a key's address and public key."""
    public_key = stated_public_key(env.keys.file(name)).hex()
    return Report({"name": name, "address": env.keys.address(name), "public_key": public_key})


@command(commands, "import", talks_to_node=False)
def import_key(env: Env, name: str, file: Path) -> Report:
    """Add an Ed25519 key from a PKCS#8 PEM file. An encrypted one keeps its passphrase."""
    target, encrypted = env.keys.new_file(name), is_encrypted(file)
    secret = passphrase(f"Passphrase for {name}: ", env.passphrase_file, confirm=not encrypted)
    Key.load(file, secret).save(target, secret)
    return show(env, name)


@command(commands, talks_to_node=False)
def change_passphrase(
    env: Env,
    name: KeyName,
    new_passphrase_file: Annotated[
        Path | None,
        typer.Option(envvar="PRIORCHAIN_NEW_PASSPHRASE_FILE", help="Read the new one from here."),
    ] = None,
) -> Report:
    """Encrypt a key again, with scrypt. Copies of the old file still open with the old one."""
    key = env.keys.unlock(name)
    secret = passphrase(
        f"New passphrase for {name}: ",
        new_passphrase_file,
        confirm=True,
        variable="PRIORCHAIN_NEW_PASSPHRASE",
    )
    # Through a link, or the file that it leads to would keep the old passphrase.
    write_durably(env.keys.file(name).resolve(), key.pem(secret), overwrite=True)
    return Report(show(env, name).document, f"Changed the passphrase of {name}")


@command(commands, talks_to_node=False)
def export(
    env: Env,
    name: KeyName,
    out: Annotated[Path | None, typer.Option(help="Write to this new file instead.")] = None,
) -> Report:
    """Print a key as encrypted PKCS#8 PEM."""
    pem = read_key_file(env.keys.file(name))
    document = {**show(env, name).document, "pem": pem}
    if out is None:
        return Report(document, pem.rstrip())
    write_durably(out, pem.encode())
    return Report(document, f"Wrote {out}")
