"""Results of slow steps, kept on disk so that a run can be resumed or shared between processes."""

import os
from pathlib import Path

import torch

FOLDER = Path(os.environ.get("PRIORCHAIN_BENCH_CACHE", ".bench"))


def kept(name, compute):
    file = FOLDER / f"{name}.pt"
    if not file.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(f".{os.getpid()}")
        torch.save(compute(), draft)
        draft.replace(file)
    return torch.load(file, weights_only=False)
