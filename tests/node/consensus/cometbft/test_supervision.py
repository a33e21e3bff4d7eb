"""What the node does for its CometBFT: restarting it, explaining it, and finding it peers."""

import os
from contextlib import suppress

import pytest

from priorchain import Client
from priorchain.node.consensus.cometbft import binary, last_vote, output
from priorchain.node.devnet.ports import free_endpoint
from tests.live import connect, eventually, extra_home, funded, running

pytestmark = pytest.mark.slow


@pytest.fixture
def wrap(cometbft, tmp_path, monkeypatch):
    """Start CometBFT through a script, in which $REAL is the program."""

    def install(script):
        wrapper = tmp_path / "wrapper"
        wrapper.write_text(f"#!/bin/sh\nREAL='{cometbft}'\n{script}\n")
        wrapper.chmod(0o755)
        monkeypatch.setenv(binary.SETTING, str(wrapper))

    return install


def test_a_panic_in_consensus_is_logged_and_ends_in_a_restart(new_devnet, wrap):
    devnet = new_devnet(1, "cometbft", up=False)
    (home,), votes = devnet.nodes, last_vote.file_in(devnet.nodes[0].cometbft_folder)
    kept = votes.with_name("kept")
    wrap(f'while [ -e {kept} ]; do sleep 0.2; done; exec "$REAL" "$@"')
    devnet.up()

    def obstruct():
        """CometBFT panics if it cannot record a vote."""
        with suppress(FileExistsError):
            votes.rename(kept)
            votes.mkdir()
            return True

    before = home.cometbft_lock.pid()
    eventually(obstruct)
    eventually(lambda: home.cometbft_lock.pid() not in (None, before))
    (line,) = (x for x in home.log_file.read_text().splitlines() if "CometBFT again" in x)
    assert "CONSENSUS FAILURE" in line
    assert votes.name in line
    with connect(devnet, 0) as client:
        assert client.status().problem.startswith("stopped: CometBFT has failed")
        votes.rmdir()
        kept.rename(votes)
        eventually(lambda: not client.status().problem)
        funded(client, devnet)


def test_a_refusal_of_blocks_from_the_future_is_blamed_on_the_clock(new_devnet, wrap):
    """Go reads the clock without the C library, so a script stands in with CometBFT's words."""
    words = "block time 2030-01-01 is too far in the future (wall clock 2029-12-31 + tolerance 1m)"
    assert output.FUTURE_BLOCK.encode() in binary.cometbft().read_bytes()
    wrap(f'echo "E[2029-12-31|00:00:00.000] Error in validation err={words}"; exec sleep 600')
    devnet = new_devnet(1, "cometbft")
    assert devnet.status()[0].problem.startswith("wrong clock: CometBFT refuses blocks")


def test_the_log_is_bounded_and_a_peers_words_restart_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "MAX_LOG_BYTES", 1_000)
    read, write = os.pipe()
    heard = output.Output(os.fdopen(read, "rb"), tmp_path / "log")
    with os.fdopen(write, "wb") as pipe:
        pipe.write(b'E[now] Stopping peer moniker="E[now] CONSENSUS FAILURE!!!"\n' * 100 + b"end")
    assert (heard.cause_of_death(), heard.has_consensus_failed) == ("end", False)
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 2_200


def test_a_known_peer_gets_in_when_strangers_cannot_and_cometbft_has_given_up_dialling(
    new_devnet, wrap, tmp_path, stack
):
    devnet = new_devnet(1, "cometbft", up=False)
    (host,) = devnet.nodes
    known, stranger = (extra_home(tmp_path / name, devnet, [0]) for name in ("known", "stranger"))
    # At an address where nothing listens, so that the known peer must be the one who dials.
    unreachable = f"{known.peer()[:41]}{free_endpoint()}"
    config = host.config().model_copy(update={"peers": (unreachable,)})
    config.save(host.config_file, overwrite=True)
    wrap(
        """sed -i.old -e 's/^persistent_peers = .*//' \\
            -e 's/^max_num_inbound_peers = .*/max_num_inbound_peers = 0/' "$3/config/config.toml"
        exec "$REAL" "$@" """
    )
    for home in (host, stranger, known):
        stack.enter_context(running(home))
    with Client(known.config().listen) as inside, Client(stranger.config().listen) as outside:
        eventually(lambda: "(connected peers: 0)" in outside.status().problem)
        eventually(lambda: inside.status().height > 5)
        assert outside.status().height == 0
