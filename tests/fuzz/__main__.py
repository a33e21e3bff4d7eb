"""Runs one target under Atheris. See scripts/fuzz."""

import sys
import tempfile
from pathlib import Path

import atheris

# Numba's kernels are imported later, on first use: it cannot compile instrumented code.
with atheris.instrument_imports(include=["priorchain", "priorchain_ledger"]):
    from tests.fuzz.targets import TARGETS

name, *options = sys.argv[1:]
with tempfile.TemporaryDirectory() as scratch:
    target, corpus = TARGETS[name](Path(scratch)), Path(".fuzz", name)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds):
        target(seed)  # so that whatever is compiled on first use is not timed as a hang
        (corpus / f"seed-{number}").write_bytes(seed)
    atheris.Setup([sys.argv[0], str(corpus), f"-artifact_prefix={corpus}-", *options], target)
    atheris.Fuzz()
