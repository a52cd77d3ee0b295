"""The answer of a bisection. Its fields are the JSON of --json, and what the store keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from perfbisect.lab.history import Commit
from perfbisect.search import Change, Outcome, Verdict
from perfbisect.workflows.record import Record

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
    before: str | None = None
    """The commit before the first."""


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
    tags: tuple[str, ...]  # as a Sequence, pydantic would call Python for each of 100,000 commits
    reason: str | None = None
    """Why it was skipped."""
    log: str | None = None
    changes: Mapping[str, Change] = field(default_factory=dict)
    """Against the good end, as fitted from all runs."""

    @classmethod
    def of(cls, commit: Commit, verdict: Verdict, measured: bool) -> "Judged":
        return cls(commit.sha, verdict, measured, commit.subject, commit.date, commit.tags)

    @property
    def name(self) -> str:
        return self.tags[0] if self.tags else self.sha[:9]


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
class Bisection(Findings, Record):
    find: Literal["slowdown", "speedup"]
    good: str
    bad: str
    commits: Sequence[Judged]

    @property
    def brief(self) -> str:
        return " ".join([self.outcome, *(culprit.commits[-1][:9] for culprit in self.culprits)])
