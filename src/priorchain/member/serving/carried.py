"""Finding what an export carries to be checked by: its format, its bank and its files' hashes."""

import base64
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel, ValidationError

from priorchain.chain.light import Unverified
from priorchain.disk.short_files import read_short_text
from priorchain.member.kinds.exports import BANK_FILE, GGUF_BANK_KEY, ORIGIN_FILE, files_in, hash_of
from priorchain.member.serving.options import OWN_FORMAT
from priorchain.member.serving.portable import PortableBank
from priorchain_ledger import Reason, Rejected

_MAX_ORIGIN_BYTES, _MAX_BANK_BYTES = 2**20, 2**29


class _Origin(BaseModel):
    export: str = ""
    files: dict[str, str] = {}


@dataclass(frozen=True)
class Carried:
    format: str
    bank_file: Path
    hashes: dict[str, str] = field(default_factory=dict)  # of a folder's files

    def check_hashes(self, folder: Path) -> None:
        present = files_in(folder) if self.hashes else {}
        for name, recorded in self.hashes.items():
            if name not in present or hash_of(present[name]) != recorded:
                raise Unverified(f"{name!r:.100} in {folder} has been changed, or is missing")


def carried_by(place: Path, scratch: Path) -> Carried:
    if place.is_dir():
        return _in_folder(place)
    if not place.is_file():
        raise Rejected(Reason.BAD_FILE, f"there is no file or folder {place}")
    with place.open("rb") as file:
        start = file.read(9)
    if start.startswith(b"GGUF"):
        return _in_gguf(place, scratch / BANK_FILE)
    if start.startswith(b"{") and not start.endswith(b"{"):  # safetensors has its brace ninth
        cause = "a logit-bias is fitted to its exporter's own text, so no chain has agreed on it"
        raise Unverified(f"{place} cannot be checked: {cause}")
    return Carried(OWN_FORMAT, place)


def bank_in(place: Path) -> PortableBank:
    """That of an export in any format which carries one."""
    if not (place.is_dir() or place.suffix == ".gguf"):
        return PortableBank.load(place)
    with TemporaryDirectory() as scratch:
        try:
            carried = carried_by(place, Path(scratch))
        except Unverified as error:
            cause = f"{place} holds no bank that can be read: export that round again"
            raise Rejected(Reason.BAD_FILE, cause) from error
        carried.check_hashes(place)  # or the result would not be that of its weights
        return PortableBank.load(carried.bank_file)


def too_old(place: Path) -> Unverified:
    cause = (
        "it carries no proof, like every export from before release 0.3, or with --with-own or "
        "--without"
    )
    return Unverified(f"{place} cannot be checked: {cause}. Export that round again")


def _in_folder(folder: Path) -> Carried:
    if not (folder / ORIGIN_FILE).exists():
        raise Rejected(Reason.BAD_FILE, f"{folder} is no export: it has no {ORIGIN_FILE}")
    try:
        text = read_short_text(folder / ORIGIN_FILE, _MAX_ORIGIN_BYTES)
        origin = _Origin.model_validate_json(text)
    except ValidationError as error:
        raise Unverified(f"{folder / ORIGIN_FILE} is damaged") from error
    if not (origin.export and (folder / BANK_FILE).exists()):
        raise too_old(folder)
    return Carried(origin.export, folder / BANK_FILE, origin.files)


def _in_gguf(file: Path, bank_file: Path) -> Carried:
    import gguf

    try:
        packed = gguf.GGUFReader(file).fields.get(GGUF_BANK_KEY)
        if packed is None:
            raise too_old(file)
        data = zlib.decompressobj().decompress(base64.b64decode(packed.contents()), _MAX_BANK_BYTES)
    except (ValueError, LookupError, TypeError, zlib.error) as error:
        raise Unverified(f"{file} is damaged ({error})") from error
    bank_file.write_bytes(data)
    return Carried("gguf", bank_file)
