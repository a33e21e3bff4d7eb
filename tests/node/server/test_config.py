import re
from pathlib import Path

import pytest

from priorchain.node.server.config import Config
from priorchain_ledger import Reason
from tests.in_process import rejected

MANUAL = (Path(__file__).parents[3] / "docs/nodes.md").read_text()


@pytest.fixture
def load(tmp_path):
    def loaded(text):
        (tmp_path / "node.toml").write_text(text)
        return Config.load(tmp_path / "node.toml")

    return loaded


def test_the_manual_shows_every_setting_with_its_default(load):
    (example,) = re.findall("```toml\n(.*?)```", MANUAL, re.DOTALL)
    assert load(example) == Config()
    complete = load(re.sub(r"^# (\w+ = )", r"\1", example, flags=re.MULTILINE))
    for part in (complete, complete.tls, complete.limits):
        assert part.model_fields_set == set(type(part).model_fields)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('lisen = "127.0.0.1:1"', "node.toml: lisen: there is no such setting"),
        ("[limits]\nopen_calls = 0", "limits.open_calls: .* greater than or equal to 32"),
        ('[limits]\nexempt = ["example.org"]', "limits.exempt.0: .*not a valid IPv4 or IPv6"),
        ('listen = "7450"', "listen: '7450' is not HOST:PORT"),
        ("listen = 127.0.0.1:7450", r"cannot parse .*line 1"),
        ('log_level = "loud"', "log_level: .*'debug', 'info', 'warning' or 'error'"),
        ('[tls]\ncertificate = "a"', "tls: a certificate and its key go together"),
        ('[tls]\ncertificate = "a"\nkey = "b"\nmutual = true', "mutual TLS needs"),
        ("version = 2", "version: Input should be 1"),
    ],
)
def test_a_mistake_is_named(load, text, cause):
    with rejected(Reason.BAD_FILE, cause):
        load(text)


@pytest.mark.parametrize("name", ["listen", "explorer", "metrics"])
@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "192.0.2.1", "127.0.0.1.example.org"])
def test_a_public_address_needs_tls_or_a_plain_yes(load, name, host):
    setting = f'{name} = "{host}:7450"\n'
    with rejected(Reason.BAD_FILE, f"{name} is .*other machines can reach"):
        load(setting)
    for consent in ("allow_plaintext = true", '[tls]\ncertificate = "a"\nkey = "b"'):
        assert getattr(load(setting + consent), name) == f"{host}:7450"


@pytest.mark.parametrize("host", ["127.0.0.1", "127.8.0.1", "[::1]", "localhost"])
def test_loopback_needs_neither(load, host):
    assert load(f'listen = "{host}:1"').listen == f"{host}:1"
