"""Results that belong together, with their runs: what a report shows, and what an export holds."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from pydantic import ValidationError

from perfbisect.errors import UserError
from perfbisect.files import read_whole
from perfbisect.lab.home import Home
from perfbisect.readers import decode
from perfbisect.search import Change, Timing
from perfbisect.search.steps import place_of
from perfbisect.store import Store
from perfbisect.workflows import stored
from perfbisect.workflows.outcome import Bisection
from perfbisect.workflows.privacy import anonymous
from perfbisect.workflows.record import adapter
from perfbisect.workflows.triage.results import Compared, Explained

FORMAT_VERSION = 1
_LARGEST = 128 << 20  # bytes; a bisection of 100,000 commits takes a fifth of this
_ORDER = ("start", "compare", "sweep", "explain")


@dataclass(frozen=True)
class TimedRun:
    series: str
    position: int
    sha: str
    at: float
    """Seconds since the job's first run."""
    rates: Mapping[str, float]
    host: int = 0
    """A cluster's workers are numbered in the order of their first runs."""


@dataclass(frozen=True)
class Part:
    result: stored.Result
    runs: Sequence[TimedRun]


@dataclass(frozen=True)
class Repeated:
    """A comparison of the dossier, made again on another machine."""

    there: Sequence[Mapping[str, Change]]
    """The original changes, one for each side of `here`."""
    here: Compared


@dataclass(frozen=True)
class Dossier:
    """It holds no user name, host name or home path. The first part is the one that it is about."""

    format: int
    perfbisect: str
    parts: Sequence[Part]
    repeated: Sequence[Repeated] = ()


def gather(home: Home, job: int | None) -> Dossier:
    """A job, by default the latest, with the latest others that were run on its commits."""
    row = stored.finished_row(home, job)
    results = sorted(
        _related(stored.result_of(row), home, row.repository), key=lambda r: _ORDER.index(r.request.command)
    )
    with Store(home.store) as store:
        parts = [Part(result, list(_runs(store, result.job))) for result in results]
    return Dossier(FORMAT_VERSION, version("perfbisect"), [_anonymous(part, row.repository) for part in parts])


def _anonymous(part: Part, repository: str) -> Part:
    """There can be very many commits, and only those that were skipped hold more than the project's own text."""
    commits = part.result.commits
    safe = anonymous(replace(part, result=replace(part.result, commits=[c for c in commits if c.reason])), repository)
    skipped = iter(safe.result.commits)
    return replace(safe, result=replace(safe.result, commits=[next(skipped) if c.reason else c for c in commits]))


def _related(asked: stored.Result, home: Home, repository: str) -> list[stored.Result]:
    def shas(result: stored.Result) -> set[str]:
        return {commit.sha for commit in result.commits}

    def is_about(result: stored.Result, other: stored.Result) -> bool:
        """Whether `result` looks at what `other` found."""
        if isinstance(other, Bisection):
            blamed = {culprit.commits[-1] for culprit in other.culprits}
            return bool(result.commits[-1].sha in blamed or {other.good, other.bad} <= shas(result))
        return shas(result) == shas(other)

    def others(*commands: str) -> Iterator[stored.Result]:
        return (r for r in stored.latest(home, repository, commands) if r.job != asked.job and _alike(r, asked))

    main = asked
    if not isinstance(asked, Bisection | Compared):
        main = next((other for other in others("start") if is_about(asked, other)), asked)
    found: dict[object, stored.Result] = {}
    for result in (asked, main, *(other for other in others("sweep", "explain") if is_about(other, main))):
        found.setdefault(result.commits[-1].sha if isinstance(result, Explained) else result.request.command, result)
    return list(found.values())


def _alike(one: stored.Result, other: stored.Result) -> bool:
    """Whether they measure the same thing. A sweep's --bench may have more arguments than the bisection's."""
    if one.machine != other.machine:
        return False
    mine, theirs = one.request.options, other.request.options
    if not (mine and theirs):  # the first release kept no request
        return True
    benches = ["".join(options.get("bench", ())).split() for options in (mine, theirs)]
    shorter, longer = sorted(benches, key=len)
    same_bench = shorter == longer[: len(shorter) or None]
    return same_bench and all(mine.get(name) == theirs.get(name) for name in ("model", "shape", "pattern"))


def _runs(store: Store, job: int) -> Iterator[TimedRun]:
    rows = store.runs(job)
    seen = (each for series in {row[0] for row in rows} for each in store.observations(job, series))
    places = {each.started: place_of(each.tag)[0] for each in seen if isinstance(each, Timing)}
    hosts: dict[str, int] = {}
    for series, position, sha, started, rates in rows:
        if not series.startswith("trial "):
            host = hosts.setdefault(places[started], len(hosts))
            yield TimedRun(series, position, sha, round(started - rows[0][3], 2), rates, host)


def read_export(file: Path) -> Dossier:
    """The file is data: nothing in it is run, fetched or opened."""
    text = decode(read_whole(file, _LARGEST, "an export"))
    try:
        data = json.loads(text, parse_float=_finite, parse_constant=_finite)
    except FloatingPointError as error:
        raise damaged(file, f"it holds the number {error}") from None
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict) or type(data.get("format")) is not int or data["format"] < 1:
        raise UserError(f"{file} is not a whole export. `perfbisect report --export FILE` writes one.")
    if data["format"] > FORMAT_VERSION:
        raise UserError(f"A newer perfbisect wrote {file}. Upgrade to open it.")
    try:
        return adapter(Dossier).validate_python(data)
    except ValidationError as invalid:
        raise damaged(file, ".".join(map(str, invalid.errors()[0]["loc"]))) from None


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise FloatingPointError(text[:20])
    return number


def damaged(file: Path, where: str) -> UserError:
    return UserError(f"{file} is damaged ({where}). Ask for a new export.")
