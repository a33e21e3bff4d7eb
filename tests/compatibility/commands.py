"""A user's commands on a real CometBFT node: the home that they leave."""

import io
import json
import os
import shlex
import tarfile
from contextlib import chdir, contextmanager, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from priorchain import cli
from priorchain.node.devnet import Devnet
from tests.member import checkpoints

PASSPHRASE = "not a secret"
PRIVATE_ROUND = "member run open --key ann --text chats.jsonl --epsilon 8 --wait-for 1 --rounds 1"
CLASSIFIER_ROUND = "member run desks --key ann --text tickets.csv --rounds 1 --budget desks"
SCRIPT = f"""
devnet up --nodes 1 --engine cometbft
keys new ann
keys new bob
keys change-passphrase bob
keys export bob --out bob.pem
keys import copy bob.pem
faucet ann 2000
register ann
stake ann 300
unstake ann 10
transfer ann bob 5
authorise ann bob
revoke ann bob
schema create chats --key ann --kind adapter --rank 4 --model model --sample chats.jsonl \
--no-protect-general --interval 0 --no-privacy
schema fund chats 600 --key ann
member join chats --key ann
member run chats --key ann --text chats.jsonl --rounds 2 --no-privacy
schema propose chats --key ann --grace 60
export chats --out bank.safetensors
export chats --format peft --out peft
schema create open --key ann --from chats --model model --sample chats.jsonl --open
schema join open --key ann --as agent
{PRIVATE_ROUND}
schema leave open --key ann --as agent
schema create words --key ann --model model --sample chats.jsonl --features 4 --candidates 16 \
--kind logits --no-privacy
schema create desks --key ann --kind classifier --labels labels.txt --interval 0
{CLASSIFIER_ROUND}
export desks --out desks.safetensors
devnet down
"""


@contextmanager
def working_in(folder):
    settings = dict.fromkeys(["PRIORCHAIN_PASSPHRASE", "PRIORCHAIN_NEW_PASSPHRASE"], PASSPHRASE)
    home = Path(folder, "home")
    with chdir(folder), patch.dict(os.environ, settings, PRIORCHAIN_HOME=str(home)):
        try:
            yield
        finally:
            if (devnet := Devnet(home)).exists:
                devnet.down()


def run(line):
    with redirect_stdout(io.StringIO()) as printed:
        cli.run([*shlex.split(line), "--json"])
    return json.loads(printed.getvalue())


def run_all(folder, lines):
    """Each command's JSON. The folder gets a tiny model, some records, and the home."""
    with working_in(folder):
        checkpoints.save(Path("model"), template=checkpoints.CHATML)
        with Path("chats.jsonl").open("w") as file:
            for number in range(80):
                turns = {"user": f"Why is boiler {number} cold?", "assistant": "one two"}
                messages = [{"role": role, "content": text} for role, text in turns.items()]
                print(json.dumps({"messages": messages}), file=file)
        Path("labels.txt").write_text("north\nsouth\n")
        rows = [f"Boiler {n} is cold.,north\nInvoice {n} is wrong.,south\n" for n in range(150)]
        Path("tickets.csv").write_text("text,label\n" + "".join(rows))
        return {line: run(line) for line in lines}


def record(target, scratch):
    printed = run_all(scratch, SCRIPT.strip().splitlines())
    failed = {line: document["error"] for line, document in printed.items() if "error" in document}
    assert not failed, failed
    for log in scratch.glob("home/devnet/*/**/*.log*"):
        if "data" not in log.parts:  # LevelDB keeps data in files of that name
            log.unlink()
    with tarfile.open(target / "home.tar.xz", "w:xz") as archive:
        archive.add(scratch, ".")
