"""Reading a key or a passphrase. An error never quotes the file, which may also be a pipe."""

from pathlib import Path

import webencodings  # type: ignore[import-untyped]

from priorchain_ledger import Reason, Rejected


def read_short_text(path: Path, max_bytes: int) -> str:
    """UTF-8, or UTF-16 with a byte-order mark, with "\\n" for every kind of line end."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise Rejected(Reason.BAD_FILE, f"cannot read {path}: {error.strerror}") from error
    if len(data) > max_bytes:
        raise Rejected(Reason.BAD_FILE, f"{path} is longer than the limit of {max_bytes:,} bytes")
    try:
        text: str = webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError:
        raise Rejected(Reason.BAD_FILE, f"cannot read {path}: it is not UTF-8 text") from None
    if "\0" in text:
        raise Rejected(Reason.BAD_FILE, f"cannot read {path}: it has NUL bytes; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")
