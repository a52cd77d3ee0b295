"""Faults of the disk. They must not pass for a revision's, nor leave a short file that counts as whole."""

import errno
import os
import re
import shutil
from pathlib import Path

_FULL = 1 << 20  # bytes free; file systems begin to refuse a little before none are
_COMPLAINT = re.compile(r"No space left on device|Disk quota exceeded|not enough space on the disk")


def free_bytes(folder: Path) -> float:
    """The folder need not exist yet. Infinite on a file system that does not tell."""
    usage = shutil.disk_usage(_nearest(folder))
    return usage.free if usage.total else float("inf")


def is_writable(folder: Path) -> bool:
    return (existing := _nearest(folder)).is_dir() and os.access(existing, os.W_OK)


def _nearest(folder: Path) -> Path:
    return next(place for place in (folder, *folder.parents) if place.exists())


def check_not_full(folder: Path, complaint: str = "") -> None:
    """`complaint` is what a failed tool said. It may have deleted its output, and so made room again."""
    if free_bytes(folder) < _FULL or _COMPLAINT.search(complaint):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))


def still_there(*paths: Path) -> None:
    """After a failure: raises FileNotFoundError if it came from somebody deleting the cache."""
    for path in paths:
        path.stat()
