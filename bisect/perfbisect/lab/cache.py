"""Folders that are made once, under a key, and are never used half-made or damaged."""

import contextlib
import hashlib
import json
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from perfbisect.lab.hosts.disk import relying_on
from perfbisect.platforms import CONVENTIONS

Facts = dict[str, Any]

_RECORD = ".perfbisect-done.json"
_REWRITTEN_BY_USE = {".git", "__pycache__"}


def key_of(*parts: object) -> str:
    """A short stable name for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:20]


def digest_of(files: Iterable[Path]) -> str:
    """A short name for the contents of `files`, wherever they lie."""
    digests = []
    for file in files:
        with file.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return key_of(digests)


def stamp_of(file: Path | str) -> list[int]:
    """Changes whenever the file is written."""
    about = os.stat(file)  # noqa: PTH116 (a Path for each file of a build takes twice the time)
    return [about.st_size, about.st_mtime_ns, about.st_ctime_ns]


class Entry:
    """A folder that counts once its record is written, and for as long as the files listed there stay the same."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def facts(self, thorough: bool = False) -> Facts | None:
        """None unless it is finished and whole. A file that nothing has written since is read only if `thorough`."""
        try:
            facts, files = self._read()
            stamps = {name: stamp_of(f"{self.folder}/{name}") for name in files}
            doubted = [name for name, (stamp, _) in files.items() if thorough or stamp != stamps[name]]
            if any(digest_of([self.folder / name]) != files[name][1] for name in doubted):
                return None
        except (OSError, ValueError, TypeError):
            return None
        with contextlib.suppress(OSError):  # the entry is as good without these
            os.utime(self.folder)  # pruning goes by it
            if doubted:
                self._write(facts, {name: (stamps[name], digest) for name, (_, digest) in files.items()})
        return facts

    def excuse_changes(self) -> None:
        """From now on, the files that have been written since they were last checked may change."""
        with contextlib.suppress(OSError, ValueError, TypeError):  # it is damaged, which the next check shows
            facts, files = self._read()
            same = {name: seal for name, seal in files.items() if seal[0] == stamp_of(f"{self.folder}/{name}")}
            if same != files:
                self._write(facts, same)

    def finish(self, facts: Facts, sealed: bool, digests: Mapping[str, str]) -> None:
        """`digests` are those of files that need not be read for it."""
        files = {str(file.relative_to(self.folder)): file for file in (self._files() if sealed else ())}
        self._write(facts, {name: (stamp_of(f), digests.get(name) or digest_of([f])) for name, f in files.items()})

    def remove(self) -> None:
        """The record goes first, so that an interruption cannot leave half an entry that counts."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            (self.folder / _RECORD).unlink()
        CONVENTIONS.remove_tree(self.folder, ignore_errors=True)

    def _files(self) -> Iterator[Path]:
        for place, folders, names in os.walk(self.folder):
            folders[:] = set(folders) - _REWRITTEN_BY_USE
            files = (Path(place, name) for name in names)
            yield from (file for file in files if stat.S_ISREG(file.lstat().st_mode) and os.access(file, os.R_OK))

    def _read(self) -> tuple[Facts, dict[str, Any]]:
        check, facts, files = json.loads((self.folder / _RECORD).read_bytes())
        if check != key_of(facts, files):
            raise ValueError("the record is damaged")
        return facts, files

    def _write(self, facts: Facts, files: Mapping[str, object]) -> None:
        draft = self.folder / f"{_RECORD}.{os.getpid()}"
        draft.write_text(json.dumps([key_of(facts, files), facts, files]))
        draft.replace(self.folder / _RECORD)


class Shelf:
    """One kind of cached thing.

    An entry is made at its final path, because build trees and virtual environments cannot be moved.
    """

    def __init__(self, root: Path, sealed: bool = True) -> None:
        """Unless they are `sealed`, the files of an entry may change."""
        self.root, self._sealed = root, sealed

    def find(self, key: str) -> Facts | None:
        """The facts of a finished entry."""
        return Entry(self.root / key).facts()

    def obtain(self, key: str, make: Callable[[Path], Facts], digests: Mapping[str, str] = {}) -> tuple[Path, Facts]:
        """The entry's folder and facts. If it is missing, `make` fills an empty folder and returns the facts."""
        entry = Entry(self.root / key)
        self.root.mkdir(parents=True, exist_ok=True)
        with FileLock(lock := self.root / f"{key}.lock"):
            if (facts := entry.facts()) is not None:
                return entry.folder, facts
            entry.remove()
            entry.folder.mkdir()
            try:
                with relying_on(entry.folder, lock):  # a tool may make the folder again, but not the lock
                    made: Facts = json.loads(json.dumps(make(entry.folder)))  # as it will be read
                entry.finish(made, self._sealed, digests)
            except BaseException:
                entry.remove()
                raise
            return entry.folder, made
