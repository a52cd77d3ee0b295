"""The answer of a bisection. Its fields are the JSON of --json, and what the store keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pydantic import TypeAdapter

from perfbisect.lab.hosts.machine import Machine
from perfbisect.search import Change, Outcome, Verdict

Cause = Literal["program", "model", "both", "inseparable"]


@dataclass(frozen=True)
class Culprit:
    commits: Sequence[str]
    """Oldest first. `changes` compares the last of them with the commit before the first."""
    changes: Mapping[str, Change]
    merge: str | None = None
    """The merge that brought it onto the line between the ends."""
    cause: Cause | None = None
    """Which of the two is to blame, where the model file changed as well as the program."""
    note: str | None = None


@dataclass(frozen=True)
class Suspects:
    commits: Sequence[str]
    probability: float


@dataclass(frozen=True)
class Judged:
    sha: str
    verdict: Verdict
    measured: bool
    subject: str
    date: str
    tags: Sequence[str]
    reason: str | None = None
    """Why it was skipped."""
    log: str | None = None


@dataclass(frozen=True)
class Findings:
    outcome: Outcome
    ends: Mapping[str, Change] = field(default_factory=dict)
    culprits: Sequence[Culprit] = ()
    undone: Sequence[Culprit] = ()
    slides: Sequence[Culprit] = ()
    offsets: Sequence[Culprit] = ()
    unexplained: Mapping[str, float] = field(default_factory=dict)
    suspects: Sequence[Suspects] = ()

    @property
    def parts(self) -> list[Mapping[str, Change]]:
        """The changes that add up towards `ends`."""
        return [each.changes for each in (*self.culprits, *self.slides, *self.offsets)]


@dataclass(frozen=True, kw_only=True)
class Bisection(Findings):
    find: Literal["slowdown", "speedup"]
    good: str
    bad: str
    complete: bool
    """False if the budget ended first, in which case the same command goes on."""
    advice: str | None
    """What would settle what is still open."""
    builds: int
    runs: int
    seconds: float
    confidence: float
    min_effect: float
    setup: Mapping[str, str]
    machine: Machine
    commits: Sequence[Judged]


_ADAPTER = TypeAdapter(Bisection)


def to_json(bisection: Bisection) -> str:
    return _ADAPTER.dump_json(bisection, indent=1).decode()


def from_json(text: str) -> Bisection:
    return _ADAPTER.validate_json(text)
