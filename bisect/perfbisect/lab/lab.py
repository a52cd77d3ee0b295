"""What the workflows know of a lab: it gets revisions ready, and measures them."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from perfbisect.errors import RevisionFailed
from perfbisect.lab.benchmarks import Benchmark, Workload, benchmarks_for
from perfbisect.lab.builders import Build, Role
from perfbisect.lab.cache import Entry
from perfbisect.lab.hosts.process import Watch
from perfbisect.lab.kit import Kit
from perfbisect.lab.models import ModelFile, Route
from perfbisect.search import TimedOut, Timing

if TYPE_CHECKING:
    from perfbisect.lab.local import LocalLab

FIRST_TIMEOUT = 1800  # seconds for a run of unknown length; a 7B model on a slow laptop needs a few hundred

T = TypeVar("T")
P = ParamSpec("P")


@dataclass(frozen=True)
class Subject:
    """A revision's program, with its own model file or with that of the revision `model_of`."""

    sha: str
    model_of: str | None = None


@dataclass(frozen=True)
class Ready:
    build: Build
    model: ModelFile | None
    identity: str
    """Equal for subjects that cannot differ in speed."""
    seconds: float
    """What getting ready costs from cold."""


@dataclass(frozen=True)
class Errand:
    """One run of the benchmark."""

    subject: Subject
    workload: Workload
    timeout: float
    metrics: Collection[str] = ()
    """Those that it must yield."""
    under: Sequence[str] = ()
    """The start of a profiler's command."""
    watch: Watch | None = None
    second_chance: bool = True
    """One stray crash should not hide a revision for good."""


@dataclass(frozen=True)
class Measured:
    started: float
    seconds: float
    rates: Mapping[str, float] | None
    """None after a timeout."""
    device: str = ""
    tokens: Mapping[str, int] = field(default_factory=dict)
    lines: Sequence[int] = ()
    wordings: Sequence[int] = ()

    def observation(self, commit: int, tag: str) -> Timing | TimedOut:
        if self.rates is None:
            return TimedOut(commit, tag, self.started, self.seconds)
        return Timing(commit, tag, self.started, self.seconds, self.rates)


class UnreadableOutput(RevisionFailed):
    """The benchmark ran, and gave no usable number."""


class TooSlow(RevisionFailed):
    """The benchmark reached the limit for one run."""


class EndFailed(Exception):
    def __init__(self, sha: str, failure: RevisionFailed, lab: "Lab | None" = None) -> None:
        """`lab` tells two sides apart that are one revision under different settings."""
        self.sha, self.failure, self.lab = sha, failure, lab


@dataclass(frozen=True)
class Choices:
    """What the ends decided, and every machine must keep to."""

    role: Role | None
    route: Route | None


class Lab(ABC):
    """For the revisions between some ends, which decide the builder, the protocol and the route to the model file."""

    def __init__(self, kit: Kit, ends: Sequence[str], cancel: threading.Event) -> None:
        self.home, self.cancel = kit.home, cancel
        self._settings, self._models, self._ends = kit.settings, kit.models, ends
        self.benchmark: Benchmark = benchmarks_for(kit.settings)[0]
        self._ready: dict[Subject, Ready] = {}

    @abstractmethod
    def open(self, spare: Sequence[str] = ()) -> dict[str, str]:
        """Get the ends ready. Returns what was chosen, for the report."""

    @property
    @abstractmethod
    def workload(self) -> Workload:
        """The one that the user asked for."""

    @abstractmethod
    def prepare(self, subjects: Sequence[Subject], spare: Sequence[str] = ()) -> dict[Subject, Ready | RevisionFailed]:
        """Build and convert. Idle cores may work on `spare` meanwhile."""

    @abstractmethod
    def kept(self, shas: Collection[str]) -> dict[str, str]:
        """The identities of those commits that need no build."""

    @abstractmethod
    def measure(self, errand: Errand) -> Measured: ...

    @abstractmethod
    def on_host(self, function: Callable[Concatenate["LocalLab", P], T], *arguments: P.args, **named: P.kwargs) -> T:
        """Call a function where the programs run, with the ends ready there."""

    def keep_to(self, choices: Choices) -> None:
        self.benchmark = next(each for each in benchmarks_for(self._settings) if each.role == choices.role)
        if self._models:
            self._models.route = choices.route

    def entries(self, ready: Ready) -> list[Entry]:
        """Those of the cache that a subject runs from."""
        files = [ready.build.source, *([ready.model.path] if ready.model else [])]
        return [entry for file in files if (entry := self.home.entry_of(file))]

    def run_log(self, sha: str) -> Path | None:
        """The output of the commit's latest run, if that is at hand."""
        return None

    @property
    def build_folders(self) -> set[Path]:
        """Of the subjects that are ready."""
        return {ready.build.source for ready in self._ready.values()}

    def is_ready(self, subject: Subject) -> bool:
        return subject in self._ready or subject.sha in self._ends

    def ready(self, subject: Subject) -> Ready:
        outcome = self.prepare([subject])[subject]
        if isinstance(outcome, RevisionFailed):
            raise outcome
        return outcome
