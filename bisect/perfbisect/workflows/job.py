"""One request of the user's, across however many invocations it takes."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from weakref import WeakSet

from filelock import FileLock, Timeout

from perfbisect.errors import UserError
from perfbisect.lab.cache import key_of
from perfbisect.lab.history import Commit, Repository, resolve
from perfbisect.lab.home import Home
from perfbisect.lab.kit import Kit
from perfbisect.progress import Progress
from perfbisect.store import JobRow, Store


@dataclass(frozen=True)
class Job(Kit):
    store: Store
    row: JobRow
    stop: threading.Event
    """Set when the budget ends. It also ends whatever process is running."""
    resumed_at: float = field(default_factory=time.monotonic)
    warnings: dict[str, None] = field(default_factory=dict)
    scope: str = ""
    """Tells apart, in the store, the runs of one job that were taken under different settings."""

    @property
    def repository(self) -> Repository:
        return self.checkouts.repository

    def using(self, kit: Kit) -> "Job":
        """The same job and budget, under other settings."""
        return replace(self, **vars(kit), scope=key_of(kit.traits))

    @property
    def seconds(self) -> float:
        return self.row.seconds + time.monotonic() - self.resumed_at

    def warn(self, warnings: Iterable[str]) -> None:
        """Each is said once, and goes into the result."""
        for warning in warnings:
            if warning not in self.warnings:
                self.warnings[warning] = None
                self.progress.event(f"Warning: {warning}")

    def note(self, progress: str, result: str | None = None) -> None:
        self.store.update_job(self.row.id, self.seconds, progress, result)


def find_commit(repository: Repository, name: str, progress: Progress, option: str = "", tip: str = "HEAD") -> Commit:
    """Resolve a name that the user gave, and say how it was read."""
    resolved = resolve(repository, name, tip)
    commit = repository.commit(resolved.sha)
    progress.event(f"{option} {name} is {commit.sha[:9]} of {commit.date} ({resolved.how})".lstrip())
    return commit


_PROBE = 0.5  # seconds; longer than another command holds a lock just to see whether it is free
_stops: WeakSet[threading.Event] = WeakSet()


def stop_all() -> None:
    """End the budget of every job of this process. Ctrl-C reaches only the one in the main thread."""
    for stop in list(_stops):
        stop.set()


def job_lock(home: Home, key: str) -> FileLock:
    """Held while the job runs."""
    return FileLock(home.locks / f"{key}.lock", timeout=_PROBE)


def is_running(home: Home, key: str) -> bool:
    try:
        with job_lock(home, key).acquire(timeout=0):
            return False
    except Timeout:
        return True


def any_running(home: Home, but: str = "") -> bool:
    return any(is_running(home, lock.stem) for lock in home.locks.glob("*.lock") if lock.stem != but)


@contextmanager
def open_job(key: str, kit: Kit, fresh: bool = False, names: tuple[str | None, str] | None = None) -> Iterator[Job]:
    """The latest job with this key, or a new one. Each invocation has the whole budget.

    `names` stand for it in the list of jobs, instead of --good and --bad.
    """
    settings, home = kit.settings, kit.home
    stop = threading.Event()
    _stops.add(stop)
    timer = threading.Timer(min(settings.budget, threading.TIMEOUT_MAX), stop.set)
    try:
        lock = job_lock(home, key).acquire()
    except Timeout:
        raise UserError("This job is already running. `perfbisect status` shows how far it is.") from None
    with lock, Store(home.store) as store:
        row = None if fresh else store.latest_job(key)
        named = kit.checkouts.repository.name, *(names or (settings.good, settings.bad))
        if not (row or fresh) and (other := store.unfinished_job(*named)):
            kit.progress.event(f"Job {other.id} had other commits, settings or conditions, so this is a new job")
        row = row or store.new_job(key, *named)
        job = Job(**vars(kit), store=store, row=row, stop=stop)
        timer.start()
        try:
            yield job
        except UserError as error:
            job.note(f"failed: {str(error).splitlines()[0]}")
            raise
        finally:
            timer.cancel()
            stop.set()  # workers may still be busy with what is no longer needed
