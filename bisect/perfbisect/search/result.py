"""What a search has learnt."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from perfbisect.stats.change import Change as Change

Outcome = Literal["found", "no-regression", "inconclusive"]
Verdict = Literal["good", "bad", "skip", "unknown"]


@dataclass(frozen=True)
class Finding:
    """A change that lies in `commits`, measured between the commit before them and the last of them."""

    commits: range
    changes: Mapping[str, Change]


@dataclass(frozen=True)
class Suspect:
    """Commits that hold a change with this probability, not confirmed."""

    commits: range
    probability: float


@dataclass(frozen=True)
class Result:
    """The answer, or the state of a search that is still going."""

    outcome: Outcome
    ends: Mapping[str, Change] = field(default_factory=dict)
    """The bad end against the good end. Empty until the search has decided whether they differ."""
    culprits: tuple[Finding, ...] = ()
    """Confirmed on fresh runs and still in effect at the bad end, in the order of history."""
    undone: tuple[Finding, ...] = ()
    """Confirmed, but taken back by a later commit."""
    slides: tuple[Finding, ...] = ()
    """Ranges that lose speed gradually, with no single commit to blame."""
    offsets: tuple[Finding, ...] = ()
    """Changes in the other direction between measured commits. They are not narrowed down."""
    unexplained: Mapping[str, float] = field(default_factory=dict)
    """The part of the change between the ends that culprits, slides and offsets do not account for."""
    suspects: tuple[Suspect, ...] = ()
    """What is still open, best supported first."""
    verdicts: tuple[tuple[range, Verdict], ...] = ()
    """Consecutive ranges that cover the whole line."""
    stalling: tuple[str, ...] = ()
    """Metrics in which the ends' typical runs are alike, but only the slower end has very slow ones."""
    runs_to_settle: int | None = None
    """A forecast of the runs still needed."""
    builds_to_settle: int | None = None
    """A forecast of the builds still needed."""


def unexplained(
    ends: Mapping[str, Change], metrics: Iterable[str], parts: Iterable[Mapping[str, Change]]
) -> dict[str, float]:
    """For each of `metrics`, the change between the ends that is left after those of `parts`."""
    left = {metric: 1 + ends[metric].change for metric in metrics}
    for changes in parts:
        for metric in left.keys() & changes.keys():
            left[metric] /= 1 + changes[metric].change
    return {metric: ratio - 1 for metric, ratio in left.items()}
