"""What a user means by the name of a revision."""

import difflib
import re
from bisect import bisect_left
from dataclasses import dataclass
from datetime import datetime

from perfbisect.errors import UserError
from perfbisect.lab.history.repository import Repository

_BUILD_NUMBER = re.compile(r"b([0-9]{1,18})")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_RELATIVE_DATE = re.compile(r"yesterday|[0-9]{1,4}[ .](hour|day|week|month|year)s?[ .]ago")
_OTHER_DATE = re.compile(r"\d\d?([-/. ])\w+\1(19|20)\d\d|(19|20)\d\d/\d\d?/\d\d?")
_GIT_SYNTAX = re.compile(r"^HEAD\b(?![-/.])|@\{")
_LONGEST = 1000  # characters
_SHORT_SHA = 7  # git never prints fewer digits


@dataclass(frozen=True)
class Resolved:
    sha: str
    how: str
    """Which reading of the name was used: "a tag"."""


def resolve(repository: Repository, name: str, tip: str = "HEAD") -> Resolved:
    """A tag, a branch, a build number, a date on the first parents of `tip`, or anything else that git resolves."""
    if len(name) > _LONGEST or re.search(r"[\0-\x1f\ud800-\udc7f\udd00-\udfff]", name):
        raise UserError(f"{name[:60]!r} is no name of a revision. Give a tag, a branch, a sha or a date.")
    for prefix, how in (("refs/tags", "a tag"), ("refs/heads", "a branch"), ("refs/remotes/origin", "a branch")):
        if not _GIT_SYNTAX.search(name) and (sha := repository.find(f"{prefix}/{name}")):
            return Resolved(sha, how)
    if (number := _BUILD_NUMBER.fullmatch(name)) and (found := _by_build_number(repository, int(number[1]))):
        return found
    if _DAY.match(name) or _RELATIVE_DATE.fullmatch(name):
        return _by_date(repository, name, tip)
    if sha := repository.find(name):
        return Resolved(sha, "a commit")
    if _OTHER_DATE.fullmatch(name):
        raise UserError(f"{repository.name} has no tag or branch {name!r}. Write a date as 2024-01-22.")
    close = difflib.get_close_matches(name, repository.git("for-each-ref", "--format=%(refname:short)").split(), n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    raise UserError(
        f"{repository.name} has no tag, branch or commit {name!r}.{hint}"
        + (repository.shallow_hint or " If it is newer than this clone, run `git fetch --tags`.")
    )


def _by_build_number(repository: Repository, number: int) -> Resolved | None:
    """Where tag bN marks commit number N, a missing tag means that commit, not a sha that happens to start so."""
    matches = map(_BUILD_NUMBER.fullmatch, repository.git("tag", "--list", "b[0-9]*").split())
    tagged = sorted((int(match[1]) for match in matches if match), key=lambda other: abs(other - number))
    if not tagged:
        return None

    def count(revision: str) -> int:
        return int(repository.git("rev-list", "--count", revision, "--"))

    if all(count(f"refs/tags/b{other}") == other for other in tagged[:3]):
        line = repository.first_parents(next((f"refs/tags/b{n}" for n in tagged if n > number), "HEAD"))[::-1]
        index = bisect_left(line, number, key=count)
        if index < len(line) and count(line[index]) == number:
            return Resolved(line[index], f"no tag, so commit number {number}, as the other tags count")
    if len(f"b{number}") >= _SHORT_SHA:
        return None
    raise UserError(
        f"{repository.name} has no tag b{number}, and counting commits does not find it. "
        f"The nearest tag is b{tagged[0]}." + (repository.shallow_hint or " Use that or a sha, or `git fetch --tags`.")
    )


def _by_date(repository: Repository, name: str, tip: str) -> Resolved:
    moment = name
    if _DAY.match(name):  # git would read any nonsense as now, and a bare day as that day at the present hour
        try:
            moment = (
                datetime.fromisoformat(f"{name}T23:59:59" if _DAY.fullmatch(name) else name).astimezone().isoformat()
            )
        except (ValueError, OverflowError, OSError):
            raise UserError(f"{name!r} is not a date. Write it as 2024-01-22 or 2024-01-22T13:00.") from None
    if sha := repository.git("rev-list", "-1", "--first-parent", f"--before={moment}", tip, "--"):
        return Resolved(sha, "the last commit up to that date")
    raise UserError(f"{repository.name} has no commit as old as {name}. Give a later date.{repository.shallow_hint}")
