import json
import secrets

import pytest

from priorchain import cli


class Terminal:
    """Runs commands in this process, to spare each the start of an interpreter."""

    def __init__(self, home, capsys):
        self.home, self._capsys = home, capsys

    def run(self, *arguments):
        status = cli.run([*map(str, arguments), "--home", str(self.home)])
        return status, *self._capsys.readouterr()

    def text(self, *arguments):
        status, out, err = self.run(*arguments)
        assert status == 0, err
        return out

    def __call__(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def fails(self, *arguments):
        """The error as "CODE: message", once it is seen to be one line and one document."""
        status, out, err = self.run(*arguments, "--json")
        error = json.loads(out)["error"]
        assert status != 0
        assert err == f"error: {error['message']}\n"
        return f"{error['code']}: {error['message']}"

    def new_key(self, funds=None):
        name = f"key-{secrets.token_hex(4)}"
        self("keys", "new", name)
        if funds:
            self("faucet", name, funds)
        return name


@pytest.fixture(autouse=True)
def _passphrase(monkeypatch):
    monkeypatch.setenv("PRIORCHAIN_PASSPHRASE", "correct horse")


@pytest.fixture
def terminal(devnet, capsys):
    return Terminal(devnet.folder.parent, capsys)


@pytest.fixture
def new_terminal(tmp_path, capsys):
    return lambda name="home": Terminal(tmp_path / name, capsys)
