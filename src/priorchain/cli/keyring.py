"""The keys in a home: one encrypted file each."""

import getpass
import logging
import os
import sys
from pathlib import Path

from priorchain.chain import key_encryption
from priorchain.chain.keys import Key, read_key_file, stated_public_key
from priorchain.disk.files import write_durably
from priorchain.disk.short_files import read_short_text
from priorchain_ledger import Address, Reason, Rejected
from priorchain_ledger.values import check_name

log = logging.getLogger(__name__)

MAX_PASSPHRASE_FILE_BYTES = 4_096


class Keyring:
    def __init__(self, folder: Path, passphrase_file: Path | None = None) -> None:
        self._folder, self._passphrase_file = folder, passphrase_file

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
        secret = passphrase(f"Passphrase for {name}: ", self._passphrase_file)
        key = Key.load(file, secret)
        if key.address != self.address(name):
            raise Rejected(Reason.BAD_FILE, f"the first line of {file} is not its key's public key")
        if key_encryption.is_weak(read_key_file(file), file):
            _encrypt_again(key, file, secret)
        return key


def _encrypt_again(key: Key, file: Path, secret: str) -> None:
    try:
        write_durably(file.resolve(), key.pem(secret), overwrite=True)
    except OSError as error:
        log.warning("warning: %s is weakly encrypted, and cannot be rewritten: %s", file, error)
    else:
        log.info("Encrypted %s again with scrypt. Replace any older copy of it.", file)


def passphrase(
    prompt: str,
    file: Path | None,
    *,
    confirm: bool = False,
    variable: str = "PRIORCHAIN_PASSPHRASE",
) -> str:
    """From the file, or else the environment, or else the terminal."""
    if file is not None:
        return _only_line(file)
    if (given := os.environ.get(variable)) is not None:
        return given
    if not sys.stdin.isatty():
        cause = f"there is no terminal to ask for the passphrase: set {variable} or {variable}_FILE"
        raise Rejected(Reason.BAD_PASSPHRASE, cause)
    typed = getpass.getpass(prompt)
    if confirm and typed != getpass.getpass("Again: "):
        raise Rejected(Reason.BAD_PASSPHRASE, "the two passphrases differ")
    return typed


def _only_line(file: Path) -> str:
    """Spaces are kept, since a typed passphrase may begin or end with one."""
    text = read_short_text(file, MAX_PASSPHRASE_FILE_BYTES)
    lines = [line for line in text.split("\n") if line.strip()]
    if len(lines) != 1:
        cause = f"{file} must hold the passphrase on one line, and has {len(lines)}"
        raise Rejected(Reason.BAD_PASSPHRASE, cause)
    return lines[0]
