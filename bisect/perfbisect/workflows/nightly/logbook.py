"""The stored record of a branch on one machine, open to one process at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import Timeout
from pydantic import TypeAdapter

from perfbisect.errors import UserError
from perfbisect.lab.cache import key_of
from perfbisect.lab.history import Repository
from perfbisect.lab.history.fetching import current_branch
from perfbisect.lab.home import Home
from perfbisect.lab.hosts import machine
from perfbisect.settings import Settings
from perfbisect.store import Store
from perfbisect.workflows.job import job_lock
from perfbisect.workflows.nightly.records import History, Imported, Night, State, publishable

_STATE, _NIGHT, _IMPORTED = TypeAdapter(State), TypeAdapter(Night), TypeAdapter(Imported)


class Busy(UserError):
    """Another process has the logbook open."""


class Logbook:
    def __init__(self, settings: Settings, home: Home, repository: Repository, store: Store, first: State) -> None:
        self.settings, self.home, self.repository = settings, home, repository
        self._tables = store.nightly
        self.project = key_of(first.project, first.branch)
        self.key = _key(first)
        self._watch = self._tables.watch(self.project, first.machine, _STATE.dump_json(first).decode())
        self.state = _STATE.validate_json(self._tables.states(self.project)[self._watch])
        self.state.web = first.web

    @property
    def machine(self) -> str:
        """The name under which tonight is charted."""
        about = machine.describe()
        return self.state.machine or f"{about.cpu}, {about.physical_cores} cores"

    def save(self, night: Night | None = None) -> None:
        nights = {night.number: _NIGHT.dump_json(night).decode()} if night else {}
        self._tables.save(self._watch, _STATE.dump_json(self.state).decode(), nights)

    def latest(self, count: int) -> list[Night]:
        return [*map(_NIGHT.validate_json, self._tables.nights(self._watch, count))]

    def histories(self) -> list[History]:
        """Of this branch, on every machine that shares the store."""
        return [
            History(_STATE.validate_json(state), [*map(_NIGHT.validate_json, self._tables.nights(watch))])
            for watch, state in self._tables.states(self.project).items()
        ]

    def imported(self) -> list[Imported]:
        return [*map(_IMPORTED.validate_json, self._tables.imports(self.project))]

    def add_imported(self, results: dict[str, Imported]) -> int:
        records = {key: _IMPORTED.dump_json(result).decode() for key, result in results.items()}
        return self._tables.add_imports(self.project, records)


@contextmanager
def open_logbook(settings: Settings, home: Home) -> Iterator[Logbook]:
    repository = Repository.open(settings.repo, home.shelf("repositories"))
    web = repository.web
    branch = settings.nightly.branch or current_branch(repository)
    # Known by its origin, a project keeps its history when the clone moves or is made anew.
    where = settings.nightly.machine or settings.group or ("cluster" if settings.cluster else "")
    first = State(publishable(web or repository.name), publishable(branch), publishable(where), web)
    try:
        lock = job_lock(home, _key(first)).acquire()
    except Timeout:
        raise Busy(f"Another nightly run of {branch} is still going, so this one did nothing.") from None
    with lock, Store(home.store) as store:
        yield Logbook(settings, home, repository, store, first)


def _key(state: State) -> str:
    return key_of("nightly", state.project, state.branch, state.machine)
