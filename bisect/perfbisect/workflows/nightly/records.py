"""What the store keeps of a watched branch. A new field needs a default, so that older records still open."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from perfbisect.lab.history import Commit
from perfbisect.redaction import redact
from perfbisect.search import Change
from perfbisect.search.nightly import Find, Lead, References
from perfbisect.settings import expand_home
from perfbisect.workflows.request import Request

Status = Literal["measured", "unchanged", "broken", "unfinished"]


def publishable(text: str) -> str:
    """Without the name of the user's home, and valid Unicode, which a path need not be."""
    if (home := expand_home("~/")) != "/":
        text = re.sub(rf"(?<![\w.-]){re.escape(home)}", "~/", text)
    return text.encode(errors="replace").decode()


@dataclass
class Track:
    """What one workload carries from night to night."""

    references: References
    conditions: dict[str, str] = field(default_factory=dict)
    """The machine, the tools and the settings of its latest measurement."""
    rates: dict[str, float] = field(default_factory=dict)
    """Of the last night's build, in that night. They tell about the machine, and never about a commit."""
    cached: dict[str, list[str]] = field(default_factory=dict)
    """The cache entries of each reference."""
    is_repinned: bool = False
    """Its baseline is new, and has not been measured yet."""


@dataclass
class Pending:
    workload: str
    lead: Lead
    seen: float
    attempts: int = 0
    failures: int = 0


@dataclass
class Fix:
    commits: list[Commit]
    """Empty where a force-push removed the culprit."""
    seen: float
    patch: str | None = None


@dataclass
class Effect:
    """What a commit or a range does to one workload."""

    changes: dict[str, Change]
    seen: float
    """When the night began in which it first showed."""
    until: str
    """The head of the night in which it last grew."""
    fix: Fix | None = None
    request: Request = field(default_factory=Request)
    """`start` with the settings of the time, fit to publish. It names no commits: a rebase moves them."""

    def moved(self, sign: int) -> dict[str, Change]:
        """The changes that count. A borderline one may have come out just under --min-effect in the end."""
        sure = {metric: each for metric, each in self.changes.items() if min(sign * end for end in each.interval) > 0}
        return {metric: each for metric, each in sure.items() if each.real} or sure


@dataclass
class Entry:
    """A regression or a speed-up."""

    number: int
    commits: list[Commit]
    gradual: bool
    """No single commit is to blame; `commits` is the range that holds the change."""
    effects: dict[str, Effect] = field(default_factory=dict)
    patch: str | None = None
    """Identifies a single commit after a rebase."""
    merge: str | None = None
    note: str | None = None
    accepted: bool = False

    @property
    def shas(self) -> list[str]:
        return [commit.sha for commit in self.commits]

    @property
    def state(self) -> Literal["open", "accepted", "fixed"]:
        is_fixed = all(effect.fix for effect in self.effects.values())
        return "fixed" if is_fixed else "accepted" if self.accepted else "open"

    @property
    def seen(self) -> float:
        return min(effect.seen for effect in self.effects.values())

    def command(self, workload: str) -> Request | None:
        """The one that bisects it again. A root commit has nothing to be compared with."""
        request, parents = self.effects[workload].request, self.commits[0].parents
        if not parents:
            return None
        return replace(request, options={"good": [parents[0][:12]], "bad": [self.shas[-1][:12]], **request.options})

    @property
    def fix(self) -> Fix | None:
        """The one that closed it."""
        fixes = [effect.fix for effect in self.effects.values() if effect.fix]
        return max(fixes, key=lambda fix: fix.seen) if self.state == "fixed" else None


@dataclass
class News:
    kind: Literal["regression", "fixed", "reopened", "speedup", "broken"]
    number: int
    """Of the regression or the speed-up; for "broken", the nights in a row."""
    again: bool = False
    """An earlier report had it, and the user's command has not taken it yet."""


@dataclass
class State:
    project: str
    branch: str
    machine: str
    web: str | None = None
    fetched: str | None = None
    """The head of the latest night, if that came from a remote."""
    pinned_as: str | None = None
    """--baseline as it was written. A name that moves is resolved only once."""
    engine: dict[str, float] = field(default_factory=dict)
    """The bundled engine's rates in the latest measured night."""
    tracks: dict[str, Track] = field(default_factory=dict)
    retired: dict[str, Track] = field(default_factory=dict)
    """Workloads that have left the settings. One that comes back goes on where it was."""
    pending: list[Pending] = field(default_factory=list)
    regressions: list[Entry] = field(default_factory=list)
    speedups: list[Entry] = field(default_factory=list)
    news: list[News] = field(default_factory=list)

    def entries(self, find: Find) -> list[Entry]:
        return self.regressions if find == "slowdown" else self.speedups

    def standing(self, workload: str) -> Iterator[tuple[Entry, Effect]]:
        """The regressions, accepted or not, that still slow a workload."""
        for entry in self.regressions:
            if (effect := entry.effects.get(workload)) and not effect.fix:
                yield entry, effect

    def slowed(self, workload: str) -> set[str]:
        return {metric for _, effect in self.standing(workload) for metric in effect.moved(-1)}


@dataclass(frozen=True)
class Reading:
    """One workload in one night. The changes are the head's, from runs interleaved with the other commit's."""

    rates: Mapping[str, float]
    conditions: str
    """A digest. Rates under different ones cannot be compared."""
    baseline: str
    last: str
    against_baseline: Mapping[str, Change]
    against_last: Mapping[str, Change]


@dataclass
class Night:
    number: int
    started: float
    head: Commit
    machine: str
    status: Status = "unchanged"
    readings: dict[str, Reading] = field(default_factory=dict)
    in_doubt: dict[str, list[str]] = field(default_factory=dict)
    """By workload, the metrics in which a slowdown is neither shown nor ruled out."""
    notices: list[str] = field(default_factory=list)
    engine: dict[str, float] = field(default_factory=dict)
    job: int | None = None

    def notice(self, text: str) -> None:
        if (text := publishable(redact(text))) not in self.notices:
            self.notices.append(text)


@dataclass(frozen=True)
class Imported:
    """A result that was measured on its own, at some other time."""

    workload: str
    machine: str
    metric: str
    rate: float
    time: float
    build: str | None


@dataclass(frozen=True)
class History:
    """All that is known of one branch on one machine."""

    state: State
    nights: list[Night]
