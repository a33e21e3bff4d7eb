"""The files of a data set's folder that are not its training data.

A plain text file is a privacy unit. So with privacy, none may decide whether another file is read.
"""

import re
from pathlib import Path

from priorchain.member.corpus.containers import holds_rows

# The words by which `datasets` knows a split, in the name of a file or of a folder above it.
_TRAINING = re.compile(r"(?i)(?<![a-z])train(ing)?(?![a-z])")
_HELD_OUT = re.compile(r"(?i)(?<![a-z])(test(ing)?|eval(uation)?|val(id|idation)?|dev)(?![a-z])")


def only_data(
    folder: Path, files: list[Path], skipped: dict[Path, str], *, is_private: bool
) -> list[Path]:
    """A data set from the hub also has a card, a licence, caches and perhaps a loading script."""
    at_top = [file for file in files if file.parent == folder]
    caches = [file for file in files if file.match("cache-*.arrow")]
    about = [file for file in at_top if file.stem.upper() in ("README", "LICENSE")]
    scripts = [file for file in at_top if file.suffix == ".py"]
    has_tables = any(file.suffix in (".arrow", ".parquet") for file in files)
    if not (has_tables and (is_private or len(scripts) == 1)):
        scripts = [
            file for file in scripts if file.stem == folder.name and any(map(holds_rows, files))
        ]
    others = {*caches, *about, *scripts}
    rest = [file for file in files if file not in others]
    if not (is_private or (rest and all(map(holds_rows, rest)))):
        about, scripts = [], []
    left_out = dict.fromkeys(caches, "it is a cache of `datasets`")
    left_out |= dict.fromkeys(about, "it describes the data set")
    left_out |= dict.fromkeys(scripts, "it is the data set's loading script")
    skipped |= left_out
    return only_training(
        folder, [file for file in files if file not in left_out], skipped, is_private=is_private
    )


def only_training(
    root: Path, files: list[Path], skipped: dict[Path, str], *, is_private: bool
) -> list[Path]:
    """Where there is a train split, training on the others would spoil them for testing."""
    names = {
        file: file.relative_to(root).as_posix()
        for file in files
        if holds_rows(file) or (file.suffix == ".txt" and not is_private)
    }
    if not any(map(_TRAINING.search, names.values())):
        return files
    held_out = {
        file
        for file, name in names.items()
        if _HELD_OUT.search(name) and not _TRAINING.search(name)
    }
    skipped |= dict.fromkeys(
        sorted(held_out), "it is a test or validation split: name it to have it read"
    )
    return [file for file in files if file not in held_out]
