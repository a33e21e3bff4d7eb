"""The memory and CPU time of `priorchain preview`, on large corpora and on files past a limit."""

import csv
import gzip
import inspect
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

SIZES = (10**8, 10**9)
DOCUMENT = 4_000  # characters
NAMES = ["a.txt", "a.jsonl.gz", "a.json", "a.csv", "a.parquet", "a.arrow"]
PAST_A_LIMIT = {  # each is a start, and then a gigabyte of one character
    "long.json": (b'[{"text": "', b"a"),
    "long.csv": (b"text\n", b"a"),
    "deep.json": (b"", b"["),
    "bomb.txt.gz": (b"", b"a"),
}


def documents(size: int) -> Iterator[str]:
    source = inspect.getsource(inspect)
    for number in range(size // DOCUMENT):
        start = number * 7_919 % (len(source) - DOCUMENT)
        yield f"{number} {source[start:]:.{DOCUMENT}}"[:DOCUMENT]


def write_corpus(path: Path, size: int) -> None:
    texts = documents(size)
    if path.suffix in (".parquet", ".arrow"):
        return write_columns(path, texts)
    is_gzip = path.suffix == ".gz"
    with gzip.open(path, "wt", 1, "utf-8") if is_gzip else path.open("w", encoding="utf-8") as file:
        if path.suffix == ".csv":
            csv.writer(file).writerow(["text"])
            csv.writer(file).writerows([text] for text in texts)
        elif path.suffix == ".json":
            rows = (json.dumps({"instruction": "Go on.", "output": text}) for text in texts)
            file.writelines(("," if number else "[") + row for number, row in enumerate(rows))
            file.write("]")
        elif is_gzip:
            chats = (
                [{"role": "user", "content": "Go on."}, {"role": "assistant", "content": text}]
                for text in texts
            )
            file.writelines(json.dumps({"messages": chat}) + "\n" for chat in chats)
        else:
            file.writelines(texts)
    return None


def write_columns(path: Path, texts: Iterator[str]) -> None:
    """Parquet as one row group, the worst case, and Arrow as `datasets` saves it."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    parts = iter(lambda: list(islice(texts, 1_000)), [])
    table = pa.Table.from_batches(pa.record_batch({"text": part}) for part in parts)
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=len(table))
    else:
        with pa.ipc.new_stream(path, table.schema) as writer:
            writer.write_table(table)


def write_past_a_limit(path: Path, size: int) -> None:
    start, filler = PAST_A_LIMIT[path.name]
    block = gzip.compress(filler * 10**7) if path.suffix == ".gz" else filler * 10**7
    with path.open("wb") as file:
        file.writelines([start, *[block] * (size // 10**7)])


def preview(name: str, size: int) -> tuple[dict, str]:
    """What the command printed, and what it used."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        # In another process, since a child's peak memory starts at its parent's.
        write = write_past_a_limit if name in PAST_A_LIMIT else write_corpus
        writer = multiprocessing.Process(target=write, args=(path, size))
        writer.start()
        writer.join()
        command = [sys.executable, "-m", "priorchain", "preview", "--json", "--text", path]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            printed = json.load(child.stdout)
            used = os.wait4(child.pid, 0)[2]
    peak = used.ru_maxrss / (10**6 if sys.platform == "darwin" else 10**6 / 1024)
    return printed, f"{peak:.0f} MB, {used.ru_utime + used.ru_stime:.1f} s"


def main() -> None:
    print("| File | 100 MB | 1 GB |\n|---|---|---|")
    for name in NAMES:
        cells = []
        for size in SIZES:
            printed, used = preview(name, size)
            assert printed["documents"] == (1 if name == "a.txt" else size // DOCUMENT), printed
            cells.append(used)
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
    print("\n| 1 GB past a limit | Refused after | Because |\n|---|---|---|")
    for name in PAST_A_LIMIT:
        printed, used = preview(name, SIZES[-1])
        cause = printed["error"]["message"].partition(f"{name}: ")[2]
        print(f"| `{name}` | {used} | {cause} |", flush=True)


if __name__ == "__main__":
    main()
