"""The files outside the repository that a command or its flags name: scripts, patches, toolchain files and data."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from perfbisect.lab.cache import Entry, digest_of, key_of, stamp_of
from perfbisect.lab.commands import named_paths
from perfbisect.lab.home import Home
from perfbisect.platforms import CONVENTIONS

_NOT_STORED = re.compile(r"/(?:proc/|sys/|dev/(?!shm/))")
_SCRIPTS = (".sh", ".py", ".ps1", ".patch", ".diff")
_LARGEST_SCRIPT = 1 << 20  # bytes; where every file counts as executable, a larger one is data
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
    it. Any other change may be the user's, and so may any change to a script.
    """

    def __init__(
        self, words: Sequence[str], home: Home, say: Callable[[str], None], only_scripts: bool = False
    ) -> None:
        self._words, self._home, self._notes = words, home, home.shelf("outputs")
        paths = dict.fromkeys(named_paths(part for word in words for part in _parts(word)))
        self._digests = {
            path: self._digest(path, say)
            for path in paths
            if not _NOT_STORED.match(str(path)) and (_is_script(path) or not only_scripts)
        }

    @property
    def digests(self) -> list[str]:
        return list(filter(None, self._digests.values()))

    @contextlib.contextmanager
    def watched(self) -> Iterator[None]:
        """Around one run of the command, while no other runs."""
        before = {path: _stamp(path) for path in self._digests}
        try:
            yield
        finally:
            for path, stamp in before.items():
                if not stamp and (created := _stamp(path)):
                    self._keep(path, self._note(path, created))
        for path, stamp in before.items():
            once, twice = self._note(path, "once"), self._note(path, "twice")
            if _stamp(path) != stamp and not _is_script(path):
                self._keep(path, twice if self._notes.find(once) else once)
            elif self._notes.find(once):
                for key in (twice, once):
                    Entry(self._notes.root / key).remove()

    def _note(self, path: Path, written: object) -> str:
        return key_of(self._words, path, written)

    def _keep(self, path: Path, note: str) -> None:
        self._notes.obtain(note, lambda _: {"digest": self._digests[path]})

    def _digest(self, path: Path, say: Callable[[str], None]) -> str:
        stamp = _stamp(path)
        if note := self._notes.find(self._note(path, "twice")) or self._notes.find(self._note(path, stamp)):
            return str(note["digest"])
        return kept_digest([path], self._home, say) if stamp and os.access(path, os.R_OK) else ""


def _parts(word: str) -> list[str]:
    """What may be a path in it, as in --model=PATH, -CPATH, @PATH or a list."""
    pieces = word, word.partition("=")[2], *re.split(rf"[\s=,@{os.pathsep}]", word)
    return [re.sub(r"^-\w", "", piece) for piece in pieces]


def _is_script(path: Path) -> bool:
    """Or a patch."""
    return path.suffix in _SCRIPTS or (
        bool(_stamp(path)) and CONVENTIONS.is_program(path) and path.stat().st_size < _LARGEST_SCRIPT
    )


def _stamp(path: Path) -> list[int] | None:
    """Its size and when it was written. A command may well chmod or link its input."""
    return stamp_of(path)[:2] if os.path.isfile(path) else None  # noqa: PTH113 (any bad name)
