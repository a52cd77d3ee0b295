"""The workers, sorted by hardware and toolchain. A worker does one thing at a time.

What fails on one worker is tried on another before it is believed, so that no commit is blamed for a faulty machine.
"""

import contextlib
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar, cast

from perfbisect.errors import RevisionFailed, SettingsError, UserError
from perfbisect.lab.cache import key_of
from perfbisect.lab.cluster.connection import ClusterError, Connection, WorkerLost
from perfbisect.lab.cluster.profile import Profile, profile
from perfbisect.lab.hosts.process import Cancelled

_FIRST_WORKER, _NEXT_WORKER = 10, 120  # seconds to wait for one: at the start, and after the last has been lost
_TICK = 0.5
_MOST_WORKERS = 256
_MOST_STRIKES = 2  # one may be a stray crash

T = TypeVar("T")
C = TypeVar("C")
Say = Callable[[str], None]


@dataclass(eq=False)
class Worker:
    address: str
    name: str
    profile: Profile
    claims: int = 0
    """The tasks that it has, or is about to have. It is idle without any."""
    working: threading.Lock = field(default_factory=threading.Lock)
    merits: set[str] = field(default_factory=set)
    """The kinds of work that it is known to be able to do."""
    strikes: int = 0
    """Its failures in a row, of those that did not recur on another worker."""
    has: set[object] = field(default_factory=set)
    """What it need not be sent again."""

    @property
    def credit(self) -> tuple[int, int]:
        return -self.strikes, len(self.merits)

    @property
    def id(self) -> str:
        """For the store, which names no hosts. A worker that restarts is another one."""
        return key_of(self.address)[:8]


Work = Callable[[Worker], T]


class Setback(RevisionFailed):
    """Work went wrong, yet has an `outcome`. That stands unless another worker does better."""

    def __init__(self, failure: RevisionFailed, outcome: object) -> None:
        super().__init__(failure.reason, failure.log)
        self.outcome = outcome


class Cluster:
    def __init__(self, connection: Connection, say: Say) -> None:
        self.connection = connection
        self.changed = threading.Condition()
        """Is notified when a worker becomes idle, and guards `claims`."""
        self.releases = 0
        self.threads = ThreadPoolExecutor(_MOST_WORKERS)
        self.say = say
        self._known: dict[str, Worker | None] = {}
        self._meeting = threading.Lock()

    def workers(self, strict: bool = False) -> list[Worker]:
        """Those that are there now. One with other software is an error if `strict`, and else left out."""
        with self._meeting:
            listed = self.connection.workers()
            self._known = {address: worker for address, worker in self._known.items() if address in listed}
            new = listed.keys() - self._known.keys()
            meetings = {address: self.threads.submit(self._meet, address, listed[address], strict) for address in new}
            for address, meeting in meetings.items():
                with contextlib.suppress(WorkerLost):
                    self._known[address] = meeting.result()
            known = filter(None, map(self._known.get, sorted(listed)))
            return [worker for worker in known if worker.strikes < _MOST_STRIKES]

    def release(self, worker: Worker) -> None:
        with self.changed:
            worker.claims -= 1
            self.releases += 1
            self.changed.notify_all()

    def _meet(self, address: str, name: str, strict: bool) -> Worker | None:
        if mismatch := self.connection.mismatch(address):
            problem = (
                f"The worker {name} {mismatch}. Install the same perfbisect[cluster], for the same Python,"
                " on every machine, and restart the workers."
            )
            if strict:
                raise ClusterError(problem)
            self.say(f"{problem} It is left out.")
            return None
        if not strict:
            self.say(f"The worker {name} has joined")
        return Worker(address, name, self.connection.ask(address, profile))


@dataclass(frozen=True)
class Group:
    """Workers that can use each other's builds, and are expected to show the same regressions."""

    cluster: Cluster = field(repr=False)
    profile: Profile

    @property
    def key(self) -> str:
        return self.profile.key

    @property
    def description(self) -> str:
        """Of the compiler."""
        return self.profile.compiler

    def workers(self) -> list[Worker]:
        return [worker for worker in self.cluster.workers() if worker.profile.key == self.key]

    def start(self, choose: Callable[[int], C | None], work_for: Callable[[C], Work[T]]) -> tuple[C, Future[T]] | None:
        """If a worker is idle, tell `choose` the number of all, and start the work for what it chooses."""
        workers = self.workers()
        with self.cluster.changed:
            worker = max((each for each in workers if not each.claims), key=lambda each: -each.strikes, default=None)
            if worker is None or (chosen := choose(len(workers))) is None:
                return None
            worker.claims += 1
        future = self.cluster.threads.submit(self._see_through, work_for(chosen), worker)
        future.add_done_callback(lambda _: self.cluster.release(worker))
        return chosen, future

    def offer(self, work: Work[T]) -> Future[T] | None:
        """Start it if a worker is idle."""
        started = self.start(lambda _: work, lambda chosen: chosen)
        return started[1] if started else None

    def run(self, work: Work[T], cancel: threading.Event) -> T:
        """On the first worker to be idle, and on another if that one is lost."""
        while True:
            since = self.cluster.releases
            if cancel.is_set():
                raise Cancelled
            if future := self.offer(work):
                with contextlib.suppress(WorkerLost):
                    return future.result()
            self.wait(cancel, since)

    def _see_through(self, work: Work[T], worker: Worker) -> T:
        outcome = self._attempt(work, worker)
        if isinstance(outcome, Exception) and (witness := self._witness(worker)):
            try:
                first, outcome = outcome, self._attempt(work, witness)
            finally:
                self.cluster.release(witness)
            if not isinstance(outcome, Exception):
                self._strike(worker, first)
            elif (isinstance(first, RevisionFailed), worker.credit) >= (
                isinstance(outcome, RevisionFailed),
                witness.credit,
            ):
                outcome = first
        if isinstance(outcome, Setback):
            return cast(T, outcome.outcome)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _attempt(self, work: Work[T], worker: Worker) -> T | Exception:
        try:
            with worker.working:
                outcome = work(worker)
        except WorkerLost:
            self.cluster.say(f"The worker {worker.name} was lost. Others take over what it had not finished")
            raise
        except (Cancelled, ClusterError):
            raise
        except Exception as failure:
            return failure
        worker.strikes = 0
        return outcome

    def _witness(self, suspect: Worker) -> Worker | None:
        """Claim the most credible other worker. If that is busy, it is waited for."""
        others = [worker for worker in self.workers() if worker is not suspect]
        with self.cluster.changed:
            if witness := max(others, key=lambda worker: (worker.credit, -worker.claims), default=None):
                witness.claims += 1
        return witness

    def _strike(self, worker: Worker, failure: Exception) -> None:
        worker.strikes += 1
        cause = getattr(failure, "failure", failure)  # of an end
        reason = str(cause).partition("\n")[0].partition(". ")[0].rstrip(".")
        fate = " It is left out." * (worker.strikes == _MOST_STRIKES)
        log = f" Its log: {cause.log}" if isinstance(cause, RevisionFailed) and cause.log else ""
        self.cluster.say(f"The worker {worker.name} failed where another did not: {reason}.{fate}{log}")

    def wait(self, cancel: threading.Event, since: int) -> None:
        """Briefly, or until there are more releases than `since`. With no worker left, until one joins."""
        deadline, said = time.monotonic() + _NEXT_WORKER, False
        while True:
            with self.cluster.changed:
                self.cluster.changed.wait_for(lambda: self.cluster.releases != since, _TICK)
            if cancel.is_set():
                raise Cancelled
            if self.workers():
                return
            if time.monotonic() > deadline:
                raise UserError(
                    f"No worker of the group {self.profile.label} is left. Start one, and the same command resumes."
                )
            if not said:
                said = True
                self.cluster.say(f"No worker of the group {self.profile.label} is left. Waiting for one")
            time.sleep(_TICK)


_clusters: dict[str, Cluster] = {}


def disconnect() -> None:
    """Once all jobs have stopped. The workers then end what they were doing for them."""
    while _clusters:
        _, cluster = _clusters.popitem()
        cluster.threads.shutdown()
        cluster.connection.close()


def groups_at(address: str, say: Say) -> list[Group]:
    """The largest first."""
    if address not in _clusters:
        _clusters[address] = Cluster(Connection(address), say)
    cluster, deadline = _clusters[address], time.monotonic() + _FIRST_WORKER
    while not (workers := cluster.workers(strict=True)):
        if time.monotonic() > deadline:
            raise ClusterError(
                f"The scheduler at {address} has no workers. Start one on each machine: dask worker {address}"
            )
        time.sleep(_TICK)
    profiles = {worker.profile.key: worker.profile for worker in workers}
    sizes = Counter(worker.profile.key for worker in workers)
    return [Group(cluster, profiles[key]) for key in sorted(profiles, key=lambda key: (-sizes[key], key))]


def matching(groups: list[Group], wanted: str | None) -> list[Group]:
    """Those that --group names, by their key or by a part of their label."""
    found = [
        each for each in groups if not wanted or each.key == wanted or wanted.lower() in each.profile.label.lower()
    ]
    if not found:
        raise SettingsError(f"No group of workers matches --group {wanted}. There are: {labels(groups)}.")
    return found


def only_group(address: str, wanted: str | None, say: Say) -> Group:
    found = matching(groups_at(address, say), wanted)
    if len(found) > 1:
        raise SettingsError(f"This needs one kind of worker. Choose with --group, by key or by name: {labels(found)}.")
    return found[0]


def labels(groups: list[Group]) -> str:
    return "; ".join(f"{group.key} ({group.profile.label})" for group in groups)
