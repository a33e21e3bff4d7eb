"""The files that a folder or a glob stands for, less those that were not meant as text."""

import codecs
import glob
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from os.path import isdir
from pathlib import Path

from dulwich.errors import NotGitRepository
from dulwich.ignore import IgnoreFilter, IgnoreFilterManager, read_ignore_patterns
from dulwich.repo import Repo

from priorchain.member.corpus import data_sets
from priorchain_ledger import Reason, Rejected

_BACKUP = "it is an editor's backup"
_IGNORED = "git ignores it: name it to have it read"


class _Patterns(IgnoreFilterManager):
    """Git skips the byte-order mark that Notepad may put in a .gitignore, and dulwich does not."""

    @classmethod
    def of_checkout(cls, repo: Repo) -> IgnoreFilterManager:
        """For a linked worktree, git reads info/exclude in the common folder, and dulwich not."""
        patterns, shared = cls.from_repo(repo), Path(repo.commondir(), "info", "exclude")
        if repo.commondir() != repo.controldir() and shared.is_file():
            patterns._global_filters.insert(0, IgnoreFilter.from_path(shared, patterns._ignorecase))
        return patterns

    def _load_path(self, path: str) -> IgnoreFilter | None:
        file = Path(self._top_path, path, ".gitignore")
        if path not in self._path_filters and file.is_file():
            lines = io.BytesIO(file.read_bytes().removeprefix(codecs.BOM_UTF8))
            self._path_filters[path] = IgnoreFilter(read_ignore_patterns(lines), self._ignorecase)
        return super()._load_path(path)


@dataclass(frozen=True)
class _IgnoreRules:
    top: Path
    patterns: IgnoreFilterManager

    @classmethod
    def of(cls, folder: Path) -> "_IgnoreRules":
        """Its checkout's. One that is in none, or is itself ignored and was named, has its own."""
        folder = folder.resolve()
        alone = cls(folder, _Patterns(str(folder), [], ignorecase=False))
        try:
            with Repo.discover(folder) as repo:
                rules = cls(Path(repo.path).resolve(), _Patterns.of_checkout(repo))
        except NotGitRepository:
            return alone
        except Exception as error:  # without the rules, secrets would be read
            cause = f"cannot tell what git ignores in {folder} ({error!r}): name the files instead"
            raise Rejected(Reason.BAD_FILE, cause) from error
        return alone if folder != rules.top and rules.ignore(folder) else rules

    def ignore(self, path: Path) -> bool:
        real = path.parent.resolve() / path.name
        if not real.is_relative_to(self.top):  # a glob went through a link
            return False
        relative = real.relative_to(self.top).as_posix()
        if path.is_dir():
            return self.patterns.may_prune_directory(f"{relative}/")
        return bool(self.patterns.is_ignored(relative))


def expand(path: Path, skipped: dict[Path, str], *, is_private: bool = False) -> list[Path]:
    if isdir(path):  # noqa: PTH112 (a long name would raise)
        found = list(_walk(path, _IgnoreRules.of(path), skipped))
        return data_sets.only_data(path, found, skipped, is_private=is_private)
    matches = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if not matches:
        raise Rejected(Reason.BAD_FILE, f"there is no file or folder {path!s:.200}")
    root = Path(*takewhile(lambda part: not glob.has_magic(part), path.parts))
    rules, files = _IgnoreRules.of(root), list[Path]()
    walked: set[Path] = set()  # or `**` would have each folder walked once for each above it
    for match in matches:
        if not walked.isdisjoint(match.parents):
            continue
        if match != root and rules.ignore(match):
            above = (p for p in reversed(match.parents) if root in p.parents and rules.ignore(p))
            skipped[next(above, match)] = _IGNORED
        elif match.is_dir():
            walked.add(match)
            files += _walk(match, rules, skipped)
        elif match.name.endswith("~"):
            skipped[match] = _BACKUP
        elif match.is_file():
            files.append(match)
    return data_sets.only_training(root, files, skipped, is_private=is_private)


def _walk(folder: Path, rules: _IgnoreRules, skipped: dict[Path, str]) -> Iterator[Path]:
    pending = [(folder, rules)]
    while pending:
        path, rules = pending.pop()
        if path != folder and (cause := _why_not(path, rules)):
            skipped[path] = cause
        elif not path.is_dir():
            yield path
        else:
            try:
                entries = sorted(path.iterdir(), reverse=True)
            except OSError as error:
                skipped[path] = error.strerror or str(error)
                continue
            if path / ".git" in entries:
                rules = _IgnoreRules.of(path)
            pending += [(entry, rules) for entry in entries if not _is_gits(entry)]


def _is_gits(path: Path) -> bool:
    return path.name in (".git", ".gitignore", ".gitattributes")


def _why_not(path: Path, rules: _IgnoreRules) -> str | None:
    if rules.ignore(path):
        return _IGNORED
    if path.name.startswith(".") or path.name in ("__pycache__", "__MACOSX"):
        return "it is hidden, or a cache"
    if path.name.endswith("~"):
        return _BACKUP
    if path.is_symlink() and path.is_dir():
        return "it is a link to a folder"
    return None if path.is_dir() or path.is_file() else "it is a broken link, a pipe or a device"
