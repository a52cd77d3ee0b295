"""The files outside the repository that a command or its flags name: scripts, patches, toolchain files and data."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from perfbisect.lab.cache import Entry, digest_of, key_of, stamp_of
from perfbisect.lab.commands import command_words, named_paths
from perfbisect.lab.home import Home

_NOT_STORED = ("/dev", "/proc", "/sys")
_SLOW_TO_READ = 1 << 24  # bytes


def kept_digest(files: Sequence[Path], home: Home, say: Callable[[str], None]) -> str:
    """Gigabytes are read once, and again only if a file is touched."""

    def read(_: Path) -> dict[str, str]:
        if (largest := max(files, key=os.path.getsize)).stat().st_size > _SLOW_TO_READ:
            say(f"Reading {largest.name}")
        return {"digest": digest_of(files)}

    stamps = [(file, file.stat().st_ino, *stamp_of(file)) for file in files]
    return str(home.shelf("model-digests").obtain(key_of(stamps), read)[1]["digest"])


class OutsideFiles:
    """What was made or measured with other contents of these files must not be reused.

    A command may also name its own output, which would keep its job from ever resuming. So a file that changed during
    each of the command's last two runs keeps the digest that it had before, as does one that is still as a run created
    it. One change alone may be the user's.
    """

    def __init__(self, command: str | None, flags: Iterable[str], home: Home, say: Callable[[str], None]) -> None:
        self._command, self._home, self._notes = command, home, home.shelf("outputs")
        words = [*command_words(command or ""), *flags]
        paths = named_paths(part for word in words for part in (word, word.partition("=")[2], *word.split()))
        self._digests = {
            path: self._digest(path, say)
            for path in dict.fromkeys(paths)
            if not any(map(path.is_relative_to, _NOT_STORED))
        }

    @property
    def digests(self) -> list[str]:
        return list(filter(None, self._digests.values()))

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """Around one run of the command, while no other runs."""
        before = {path: _stamp(path) for path in self._digests}
        yield
        for path, stamp in before.items():
            now, once, twice = _stamp(path), self._note(path, "once"), self._note(path, "twice")
            if now != stamp:
                self._keep(path, twice if self._notes.find(once) else once)
                if not stamp:
                    self._keep(path, self._note(path, now))
            elif self._notes.find(once):
                for key in (twice, once):
                    Entry(self._notes.root / key).remove()

    def _note(self, path: Path, written: object) -> str:
        return key_of(self._command, path, written)

    def _keep(self, path: Path, note: str) -> None:
        self._notes.obtain(note, lambda _: {"digest": self._digests[path]})

    def _digest(self, path: Path, say: Callable[[str], None]) -> str:
        stamp = _stamp(path)
        if note := self._notes.find(self._note(path, "twice")) or self._notes.find(self._note(path, stamp)):
            return str(note["digest"])
        return kept_digest([path], self._home, say) if stamp and os.access(path, os.R_OK) else ""


def _stamp(path: Path) -> list[int] | None:
    return stamp_of(path) if os.path.isfile(path) else None  # noqa: PTH113 (any bad name)
