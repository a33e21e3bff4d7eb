"""The keys in a home: one encrypted file each."""

import getpass
import os
import sys
from pathlib import Path

from priorchain.chain.keys import Key, stated_public_key
from priorchain_ledger import Address, Reason, Rejected
from priorchain_ledger.values import check_name


class Keyring:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def names(self) -> list[str]:
        """Hidden files are no keys: macOS leaves a `._bob.pem` beside `bob.pem` on some disks."""
        return sorted(file.stem for file in self._folder.glob("[!.]*.pem"))

    def file(self, name: str) -> Path:
        if name not in self.names():
            advice = f"make one with `priorchain keys new {name}`"
            raise Rejected(
                Reason.NOT_FOUND, f"there is no key {name!r} in {self._folder}: {advice}"
            )
        return self._folder / f"{name}.pem"

    def new_file(self, name: str) -> Path:
        if check_name(name) in self.names():
            raise Rejected(Reason.ALREADY_EXISTS, f"a key named {name} already exists")
        return self._folder / f"{name}.pem"

    def address(self, name: str) -> Address:
        return Address.of(stated_public_key(self.file(name)))

    def unlock(self, name: str) -> Key:
        file = self.file(name)
        key = Key.load(file, passphrase(f"Passphrase for {name}: "))
        if key.address != self.address(name):
            raise Rejected(Reason.BAD_FILE, f"the first line of {file} is not its key's public key")
        return key


def passphrase(prompt: str, *, confirm: bool = False) -> str:
    if (given := os.environ.get("PRIORCHAIN_PASSPHRASE")) is not None:
        return given
    if not sys.stdin.isatty():
        cause = "there is no terminal to ask for the passphrase: set PRIORCHAIN_PASSPHRASE"
        raise Rejected(Reason.BAD_PASSPHRASE, cause)
    typed = getpass.getpass(prompt)
    if confirm and typed != getpass.getpass("Again: "):
        raise Rejected(Reason.BAD_PASSPHRASE, "the two passphrases differ")
    return typed
