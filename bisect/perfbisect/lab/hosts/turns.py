"""One thing at a time on a machine: perfbisect processes and workers take turns to build and to time.

Every process that is started in a turn carries its mark, and none outlives it. If perfbisect is killed, the mark stays
in a file, and whoever has the next turn ends those processes first.
"""

import os
import secrets
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from perfbisect.lab.cache import key_of
from perfbisect.lab.hosts.process import Cancelled

_PATIENCE, _POLL = 0.25, 0.02  # seconds: between looks at whether the wait is still wanted, and at the lock
_LONG_WAIT = 3  # seconds; two jobs that alternate runs wait for less
_DYING = 10  # seconds; a process in a GPU driver can take long to go
_ANYONE = 0o666  # several users may name one lock
_MARK = "PERFBISECT_TURN"
_mine = threading.local()


@contextmanager
def turn(cancel: threading.Event, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Wait until nothing else builds or times here. A thread that has the turn only ends what it left running."""
    with ExitStack() as held:
        if clear := getattr(_mine, "clear", None):
            clear()
        else:
            held.enter_context(_machine(cancel, waiting))
        held.callback(_mine.clear)
        yield


@contextmanager
def _machine(cancel: threading.Event, waiting: Callable[[], None]) -> Iterator[None]:
    # Not under PERFBISECT_HOME: jobs with different homes still share the cores.
    lock = os.environ.get("PERFBISECT_LOCK") or Path(tempfile.gettempdir(), f"perfbisect-{key_of(_user())}")
    # Whoever waits holds the queue, so that the one whose turn ends cannot take the next one too.
    with _acquire(FileLock(f"{lock}-next", mode=_ANYONE), cancel, waiting):
        machine = _acquire(FileLock(lock, mode=_ANYONE), cancel, waiting)
    with machine:
        note, mark = Path(f"{lock}-mark"), secrets.token_hex(8)
        with suppress(FileNotFoundError):
            _end_marked(note.read_text("ascii", errors="replace"))
            note.unlink()
        with note.open("x") as file:
            file.write(mark)
        _mine.clear, os.environ[_MARK] = partial(_end_marked, mark, set(psutil.pids())), mark
        try:
            yield
        finally:
            _mine.clear = None
            del os.environ[_MARK]
            note.unlink(missing_ok=True)


@cache
def _user() -> str:
    return psutil.Process().username()


def _acquire(lock: FileLock, cancel: threading.Event, waiting: Callable[[], None]) -> ExitStack:
    start, held = time.monotonic(), ExitStack()
    while True:
        with suppress(Timeout):
            held.enter_context(lock.acquire(_PATIENCE, _POLL))
            return held
        if cancel.is_set():
            raise Cancelled
        if time.monotonic() > start + _LONG_WAIT:
            waiting()


def _end_marked(mark: str, older: Collection[int] = ()) -> None:
    """Until none is left, since one may start another as it is found."""

    def end(pid: int) -> bool:
        with suppress(psutil.Error, OSError):
            if (process := psutil.Process(pid)).environ().get(_MARK) == mark:
                process.kill()
                return True
        return False

    deadline = time.monotonic() + _DYING
    while sum(map(end, set(psutil.pids()).difference(older, [os.getpid()]))) and time.monotonic() < deadline:
        time.sleep(_POLL)
