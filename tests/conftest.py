from contextlib import ExitStack, closing
from itertools import count

import pytest
from hypothesis import settings

from priorchain import Client
from priorchain.node.consensus.cometbft import binary
from priorchain.node.devnet import Devnet, creation
from tests.in_process import Chain, SeatedSchema
from tests.live import LiveSchema, configure, need
from tests.previous_release import PreviousRelease

SLOW_FIXTURES = {"devnet", "new_devnet", "model", "encoder", "cometbft", "previous_release"}

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Whatever starts a node or loads a pretrained model is left out of the quick tier."""
    for item in items:
        if item.get_closest_marker("model") or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    # The node's files go first, since they wait longest. Those of quick tests fill in at the end.
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(
        key=lambda item: (item.path not in slow_files, not item.nodeid.startswith("tests/node/"))
    )


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


@pytest.fixture
def new_chain(tmp_path):
    numbers = count()
    with ExitStack() as stack:
        yield lambda **parameters: stack.enter_context(
            closing(Chain(tmp_path / f"{next(numbers)}.db", **parameters))
        )


@pytest.fixture
def chain(new_chain):
    return new_chain()


@pytest.fixture
def driver(chain):
    return SeatedSchema(chain)


@pytest.fixture(scope="session")
def devnet(tmp_path_factory):
    """Two real nodes that tests share. A test that stops a node makes its own."""
    network = Devnet(tmp_path_factory.mktemp("home"))
    network.up(2)
    yield network
    network.down()


@pytest.fixture
def new_devnet(tmp_path):
    networks = []

    def start(nodes, engine="embedded", *, up=True, protocol=None, **settings):
        networks.append(Devnet(tmp_path / f"home{len(networks)}"))
        creation.create(networks[-1].folder, nodes, engine, protocol=protocol)
        for node in networks[-1].nodes:
            configure(node, **settings)
        if up:
            networks[-1].up()
        return networks[-1]

    yield start
    for network in networks:
        network.down()


@pytest.fixture
def client(devnet):
    """Connected to the follower, so that every test also covers forwarding and replication."""
    with Client(devnet.nodes[1].config().listen) as connected:
        yield connected


@pytest.fixture(scope="session")
def model():
    from priorchain.member.models.language_model import LanguageModel

    return LanguageModel("distilbert/distilgpt2")


@pytest.fixture(scope="session")
def encoder():
    from priorchain.member.kinds.classifier import ClassifierInfo
    from priorchain.simulation.classifiers import RememberingEncoder

    return RememberingEncoder(ClassifierInfo.default_model)


@pytest.fixture
def live(client, devnet, tmp_path):
    return LiveSchema(client, devnet, tmp_path)


@pytest.fixture(scope="session")
def cometbft():
    try:
        return binary.cometbft()
    except binary.NotInstalled as missing:
        need(False, missing)


@pytest.fixture(params=["embedded", "cometbft"])
def engine(request):
    if request.param == "cometbft":
        request.getfixturevalue("cometbft")
    return request.param


@pytest.fixture(scope="session")
def previous_release(pytestconfig):
    return PreviousRelease(pytestconfig.cache.mkdir("releases"))
