"""One request of the user's, across however many invocations it takes."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

from filelock import FileLock, Timeout

from perfbisect.errors import UserError
from perfbisect.lab.builders.toolchain import Toolchain
from perfbisect.lab.cache import key_of
from perfbisect.lab.history import Checkouts
from perfbisect.lab.home import Home
from perfbisect.lab.hosts.process import adopt_children
from perfbisect.lab.models import Models
from perfbisect.settings import Settings
from perfbisect.store import JobRow, Store
from perfbisect.workflows.progress import Progress


@dataclass(frozen=True)
class Job:
    settings: Settings
    home: Home
    checkouts: Checkouts
    toolchain: Toolchain
    models: Models | None
    progress: Progress
    store: Store
    row: JobRow
    stop: threading.Event
    """Set when the budget ends. It also ends whatever process is running."""
    resumed_at: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return self.row.seconds + time.monotonic() - self.resumed_at

    def note(self, progress: str, result: str | None = None) -> None:
        self.store.update_job(self.row.id, self.seconds, progress, result)


def job_lock(home: Home, key: str) -> FileLock:
    """Held while the job runs."""
    return FileLock(home.locks / f"{key}.lock", timeout=0)


def is_running(home: Home, key: str) -> bool:
    try:
        with job_lock(home, key):
            return False
    except Timeout:
        return True


@contextmanager
def open_job(
    key: str,
    fresh: bool,
    settings: Settings,
    home: Home,
    checkouts: Checkouts,
    toolchain: Toolchain,
    models: Models | None,
    progress: Progress,
) -> Iterator[Job]:
    """The latest job with this key, or a new one. Each invocation has the whole budget."""
    stop = threading.Event()
    timer = threading.Timer(min(settings.budget, threading.TIMEOUT_MAX), stop.set)
    try:
        lock = job_lock(home, key).acquire()
    except Timeout:
        raise UserError("This bisection is already running. `perfbisect status` shows how far it is.") from None
    with lock, closing(Store(home.store)) as store:
        adopt_children(key_of(home.data, key))
        row = None if fresh else store.latest_job(key)
        row = row or store.new_job(key, checkouts.repository.name, settings.good, settings.bad)
        timer.start()
        try:
            yield Job(settings, home, checkouts, toolchain, models, progress, store, row, stop)
        finally:
            timer.cancel()
