import pytest

from priorchain.lab.classifier import designed
from priorchain.simulation import tickets


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("PRIORCHAIN_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def task():
    return tickets.deal_labelled(7, seed=5)


@pytest.fixture(scope="session")
def kind(encoder, task):
    return designed(encoder, task.labels)
