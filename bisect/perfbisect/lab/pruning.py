"""What perfbisect has put in its cache, and deleting some or all of that."""

import contextlib
import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from perfbisect.lab.cache import Entry
from perfbisect.lab.home import DISPOSABLE, NOTES, REPOSITORIES, Home
from perfbisect.lab.hosts.disk import free_bytes

# Anything else there is the user's, who may also have linked one of the folders to a larger disk.
_KEY = r"(?:[0-9a-f]{20}|[0-9a-f]{32}|[0-9a-f]{40,64}(?:-[0-9a-f]{12})?)(?:\.lock|\.part)?"
_OWN_NAMES = {
    "logs": r"(?:[0-9a-f]{12}-[0-9a-f]{6}-\w+|worker-[0-9a-f]{12})\.log",
    "reports": r"report-(?:\d+|latest|[0-9a-f]{20})\.html",
    "model-work": r"work|work\.lock|tmp\w{8}",
    "demo": r"[0-9a-f]{8}(?:\.lock)?",
}
_SPARE = 1 << 30  # bytes of the disk that old entries give way for
_FILES_A_QUESTION = 200  # asking whether the cache is busy opens the lock of every job that there has been


@dataclass(frozen=True, order=True)
class Item:
    """An entry or a single file."""

    used: float
    path: Path
    size: int

    def delete(self) -> None:
        if self.path.is_dir():
            Entry(self.path).remove()
        else:
            self.path.unlink(missing_ok=True)


def contents(home: Home) -> dict[str, list[Item]]:
    """By kind."""
    return {kind: list(_items(home, [kind])) for kind in sorted((*DISPOSABLE, *NOTES, *REPOSITORIES))}


def empty(home: Home, items: Iterable[Item]) -> None:
    for item in items:
        item.delete()
    for kind in (*DISPOSABLE, *NOTES, *REPOSITORIES):
        for folder in (*_folders(home, kind), home.cache / kind):
            with contextlib.suppress(OSError):  # it still holds something of the user's
                folder.rmdir()


def prune(
    home: Home,
    limit: float,
    kept: Collection[Path] = (),
    before: float = math.inf,
    is_busy: Callable[[], bool] = bool,
    room: int = 0,
) -> int:
    """Delete what has lain unused longest, until the rest is within `limit` and the disk has `room`. Returns its size.

    It spares those `kept`, and all that was not last used `before` that time. It stops if the cache `is_busy`.
    """
    items = sorted(item for item in _items(home, DISPOSABLE) if item.path.suffix != ".lock")
    left, unasked = sum(item.size for item in items), 0
    limit = min(limit, left + free_bytes(home.cache) - room)
    for item in items:
        if left <= limit or item.used >= before:
            break
        if item.path in kept:
            continue
        if not unasked or item.path.is_dir():
            if is_busy():
                break
            unasked = _FILES_A_QUESTION
        unasked -= 1
        item.delete()
        item.path.with_name(f"{item.path.name}.lock").unlink(missing_ok=True)
        left -= item.size
    return left


def make_room(home: Home, needed: int = 0) -> float:
    """Where the disk is short, old entries go before a job fails for that. Returns the bytes that are then free."""
    if free_bytes(home.cache) < needed + _SPARE:
        small = {item.path for item in _items(home, ("logs", "reports"))}  # and cannot be made again
        prune(home, math.inf, small, before=home.opened, room=needed + _SPARE)
    return free_bytes(home.cache)


def _folders(home: Home, kind: str) -> list[Path]:
    """Objects lie a level deeper, by compiler."""
    root = home.cache / kind
    return [folder for folder in root.glob("*") if re.fullmatch(_KEY, folder.name)] if kind == "objects" else [root]


def _items(home: Home, kinds: Iterable[str]) -> Iterator[Item]:
    for kind in kinds:
        is_ours = re.compile(_OWN_NAMES.get(kind, _KEY)).fullmatch
        for path in (path for folder in _folders(home, kind) for path in folder.glob("*") if is_ours(path.name)):
            with contextlib.suppress(FileNotFoundError):
                about = path.lstat()
                if path.is_symlink():
                    continue
                if path.is_dir():
                    yield Item(about.st_mtime, path, _size(path))
                else:  # an object that builds go on reading is worth more than an old build
                    yield Item(max(about.st_atime, about.st_mtime), path, about.st_size)


def _size(folder: str | Path) -> int:
    with contextlib.suppress(OSError), os.scandir(folder) as found:
        return sum(
            _size(each.path) if each.is_dir(follow_symlinks=False) else each.stat(follow_symlinks=False).st_size
            for each in found
        )
    return 0
