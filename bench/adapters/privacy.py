"""Private members, each a whole `priorchain member run` of its own, on real nodes."""

import json
import os
import subprocess
import sys
from itertools import compress
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import priorchain
from bench.adapters import studies
from bench.quality.corpora import load
from bench.quality.kept import kept
from priorchain import Amount, Client, Devnet, Key
from priorchain.member.measures import answers
from priorchain.member.privacy.options import ROUNDS

_PASSPHRASE = "bench"
_POOL = 2_000  # tokens: more than all the rounds pay


def with_members(task, epsilon, *options):
    name = "-".join(["members", task.name, str(epsilon), *options])
    return kept(name, lambda: _play(task, epsilon, options))


def _play(task, epsilon, options):
    with TemporaryDirectory() as scratch, Devnet(scratch) as net, Client(net.endpoints()) as client:
        keys = [Key.generate() for _ in task.agents]
        for key in keys:
            client.transfer(net.faucet(), key.address, Amount.tokens(2 * _POOL))
        client.register(keys[0], "member0")
        design = {"kind": "adapter", "model": task.model_id, "epsilon": epsilon}
        terms = {"allow": keys, "fund": _POOL}
        priorchain.create_schema(client, keys[0], "s", _rows(task.sample), **design, **terms)
        members = [
            _start(
                Path(scratch, f"member{number}"),
                key,
                records,
                ["--node", client.endpoint, *options],
            )
            for number, (key, records) in enumerate(zip(keys, task.agents, strict=True))
        ]
        try:
            summaries = [json.loads(member.communicate()[0]) for member in members]
        finally:
            for member in members:
                member.kill()
        spent = priorchain.privacy_spent(Path(scratch, "member0"))
        rounds, bank = list(client.rounds("s")), priorchain.load(client, "s", home=scratch).bank
    pay = [float(summary["earned"]) for summary in summaries]
    return _figures(task, bank) | {
        "rounds": len(rounds),
        "accepted rounds": sum(round.aggregate.accepted for round in rounds),
        "ε spent": sum(budget.spent for budget in spent),
        "least pay, over the mean": min(pay) / fmean(pay),
        "tokens burned": sum(float(summary["burned"]) for summary in summaries),
    }


def _rows(pairs):
    return [{"prompt": pair.prompt, "completion": pair.completion} for pair in pairs]


def _start(home, key, records, options):
    (home / "keys").mkdir(parents=True)
    key.save(home / "keys" / f"{home.name}.pem", _PASSPHRASE)
    (text := home / "records.jsonl").write_text("\n".join(map(json.dumps, _rows(records))))
    command = [sys.executable, "-m", "priorchain", "member", "run", "s", "--key", home.name]
    command += ["--text", text, "--home", home, "--rounds", str(ROUNDS), "--json", *options]
    settings = {"PRIORCHAIN_PASSPHRASE": _PASSPHRASE, "OMP_NUM_THREADS": "1"}
    return subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.PIPE)


def _figures(task, bank):
    adapted = bank.kind.on(load(task.model_id))
    predicted = adapted.predict(adapted.pack(task.test), bank.nats)
    known = {question.answer for question in answers.questions(task.examples(task.agents[0]))}
    is_own = [question.answer in known for question in answers.questions(task.test)]
    own = fmean(compress(answers.exact_matches(task.test, predicted), is_own))
    return studies.figures(task, predicted) | {"exact, the first member's intents": own}
