import pytest

import priorchain
from tests.live import enrolled


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIORCHAIN_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def create(client, devnet, design):
    """A schema whose creator is its first member, unless that is left to a stranger."""

    def make(*allowed, design=design, **terms):
        founder = allowed[0] if allowed else enrolled(client, devnet)
        name = f"schema-{client.status().height}-{founder.address[-8:]}".lower()
        priorchain.create_schema(client, founder, name, design, allow=allowed, interval=0, **terms)
        return name

    return make
