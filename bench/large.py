"""The peak memory of a member that plays a whole round on a model of over 1B parameters.

The model has the shape of Llama 3.2 1B, and random weights. The member is a `priorchain member run`
of its own, on a real node. It needs Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers

from bench.quality.corpora import SMOLLM2
from priorchain.simulation import tickets
from priorchain.simulation.records import as_row

SHAPE = {
    "vocab_size": 128_256,
    "hidden_size": 2_048,
    "intermediate_size": 8_192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "tie_word_embeddings": True,
}
SAMPLED = 50  # records. They fill a pack, and more would only take longer.
_NF4_BYTES = 0.516  # for each weight of a linear layer, with its share of the scales


def make_model(folder):
    """Returns the bytes of its weights, in each precision."""
    config = transformers.LlamaConfig(**SHAPE)
    network = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    network.save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(SMOLLM2).save_pretrained(folder)
    total, embedded = network.num_parameters(), network.get_input_embeddings().weight.numel()
    print(f"The model has {total:,} parameters.")
    return {"bfloat16": 2 * total, "nf4": 2 * embedded + _NF4_BYTES * (total - embedded)}


def run(home, *arguments):
    """Returns the command's JSON, its peak resident bytes and its seconds."""
    command = [sys.executable, "-m", "priorchain", *map(str, arguments), "--json"]
    settings = {"PRIORCHAIN_HOME": str(home), "PRIORCHAIN_PASSPHRASE": "bench"}
    start = time.monotonic()
    with subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return json.loads(output), 1_024 * usage.ru_maxrss, time.monotonic() - start


def write_records(file, records):
    file.write_text("\n".join(json.dumps(as_row(record)) for record in records))
    return file


def measure(home, weights):
    dealt = tickets.deal(members=3, validators=0, seed=0)
    sample = write_records(home / "sample.jsonl", dealt.members[1][:SAMPLED])
    text = write_records(home / "own.jsonl", dealt.members[0])
    run(home, "keys", "new", "ann")
    run(home, "faucet", "ann", 100_000)
    run(home, "register", "ann")
    for name, privacy in [("plain", ["--no-privacy"]), ("private", ["--epsilon", 8])]:
        design = ["--kind", "adapter", "--model", home / "model", "--sample", sample, *privacy]
        _, peak, seconds = run(
            home, "schema", "create", name, "--key", "ann", "--dtype", "bfloat16", *design
        )
        print(f"Creating the {name} schema: {peak / 1e9:.2f} GB, {seconds:.0f} s", flush=True)
        for precision, size in weights.items():
            member = ["--key", "ann", "--text", text, "--dtype", precision, *privacy]
            _, peak, seconds = run(home, "member", "run", name, "--rounds", 1, *member)
            played, _, _ = run(home, "query", "round", name)
            print(
                f"A {name} round in {precision}, {played['outcome']}: {peak / 1e9:.2f} GB,"
                f" against a bound of {(1.3 * size + 1.5e9) / 1e9:.2f}; {seconds:.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    with TemporaryDirectory() as scratch:
        # Apart, since a child starts out with its parent's peak.
        with ProcessPoolExecutor(1) as process:
            sizes = process.submit(make_model, Path(scratch, "model")).result()
        run(scratch, "devnet", "up", "--nodes", 1)
        try:
            measure(Path(scratch), sizes)
        finally:
            run(scratch, "devnet", "down")
