"""Whether odd bytes are a message decides a block's result, so the verdicts are pinned."""

import os
import subprocess
import sys

import pytest

from priorchain import v1 as pb
from priorchain.chain import wire
from priorchain_ledger import Rejected

VERDICTS = {
    "a length of 5 bytes": (pb.Body, "0a 8180808000 61", True),
    "a length of 6 bytes": (pb.Body, "0a 818080808000 61", False),
    "a tag of 5 bytes": (pb.Body, "8a80808000 01 61", True),
    "a tag of 6 bytes": (pb.Body, "8a8080808000 01 61", False),
    "invalid UTF-8": (pb.Body, "0a 01 ff", False),
    "a surrogate": (pb.Body, "0a 03 eda080", False),
    "overlong UTF-8": (pb.Body, "0a 02 c080", False),
    "invalid UTF-8 that a later field replaces": (pb.Body, "0a 01 ff 0a 01 61", False),
    "a field twice": (pb.Body, "0a 01 61 0a 01 62", True),
    "field 0": (pb.Body, "00 00", False),
    "the wrong wire type": (pb.Body, "08 01", False),
    "a group": (pb.Body, "2b 2c", False),
    "an unknown field in an action": (pb.Action, "1a 02 7801", False),
    "an unknown field in an action that a later one replaces": (pb.Action, "1a027801 2200", True),
    "a number of 10 bytes with spare bits set": (pb.Stake, "08 ffffffffffffffffff7f", True),
    "a number of 11 bytes": (pb.Stake, "08 8080808080808080808000", False),
    "a role beyond 32 bits": (pb.Join, "10 8180808010", True),
    "a list that is not packed": (pb.Ballot, "08 02 08 04", True),
    "a list cut short": (pb.Ballot, "0a 01 80", False),
}


@pytest.mark.parametrize("case", VERDICTS)
def test_the_verdict_on_odd_bytes_never_changes(case):
    kind, data, expected = VERDICTS[case]
    try:
        is_message = wire.decode(kind, bytes.fromhex(data)) is not None
    except Rejected:
        is_message = False
    assert is_message == expected


@pytest.mark.slow
def test_no_block_is_executed_with_the_python_runtime(tmp_path, pytestconfig):
    code = "import sys, pathlib, tests.in_process as w; w.Chain(pathlib.Path(sys.argv[1]))"
    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "ledger.db"],
        env=os.environ | {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"},
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
    )
    assert "Fault: executing blocks needs protobuf's C runtime" in done.stderr


@pytest.mark.parametrize("size", [0, 1, 127, 128, 2**21])
def test_a_field_added_to_an_encoding_is_the_same_message(size):
    data = wire.with_field(pb.GetBankResponse(round=3), "bank", b"x" * size)
    assert wire.decode(pb.GetBankResponse, data) == pb.GetBankResponse(round=3, bank=b"x" * size)
