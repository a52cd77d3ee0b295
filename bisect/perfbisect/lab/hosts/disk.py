"""Faults of the disk. They must not pass for a revision's, nor leave a short file that counts as whole."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_FULL = 1 << 20  # bytes free; file systems begin to refuse a little before none are
_SHORT = 4 << 30  # with more, the complaint is about something else: shared memory and semaphores make it too
_COMPLAINT = re.compile(r"No space left on device|not enough space on the disk")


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
    if "Disk quota exceeded" in complaint:
        raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT), str(folder))
    for place in (folder, Path(tempfile.gettempdir())):
        if free_bytes(place) < (_SHORT if _COMPLAINT.search(complaint) else _FULL):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(place))


def still_there(*paths: Path) -> None:
    """After a failure: raises FileNotFoundError if it came from somebody deleting the cache."""
    for path in paths:
        path.stat()


@contextmanager
def relying_on(*paths: Path) -> Iterator[None]:
    """Whatever the work inside gives or raises counts for nothing if one of these went meanwhile."""
    try:
        yield
    except Exception:
        still_there(*paths)
        raise
    still_there(*paths)
