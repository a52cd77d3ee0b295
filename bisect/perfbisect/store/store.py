"""The SQLite file. Each write is its own transaction, so an interruption loses nothing that had finished."""

import json
import sqlite3
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from importlib.resources import files
from itertools import starmap
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from perfbisect.errors import RevisionFailed, UserError
from perfbisect.search import Built, Observation, Skipped, TimedOut, Timing
from perfbisect.store.nightly import NightlyTables

FORMAT_VERSION = 2
_RUN_KINDS = "('timed', 'timed out', 'crashed')"


@dataclass(frozen=True)
class JobRow:
    id: int
    key: str
    repository: str
    good: str | None
    bad: str
    started: float
    seconds: float
    progress: str
    result: str | None


@dataclass(frozen=True)
class Totals:
    builds: int
    runs: int
    timed: frozenset[str]
    """The commits that were run."""


@dataclass(frozen=True)
class Skip:
    reason: str
    log: str | None


class Store:
    """Use it in a `with`, which closes it and turns SQLite's failures into messages."""

    def __init__(self, file: Path) -> None:
        self._file = file
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._db = sqlite3.connect(file, timeout=60, isolation_level=None)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT_VERSION:
                raise UserError(f"A newer perfbisect wrote {file}. Upgrade, or set PERFBISECT_HOME to another folder.")
            self._db.execute("PRAGMA synchronous = NORMAL")
            # Of two that change a new file's journal at once, SQLite fails one instead of letting it wait.
            with FileLock(file.with_name(f"{file.name}.lock")):
                self._db.execute("PRAGMA journal_mode = WAL").fetchall()
            if version < FORMAT_VERSION:  # each format has only added tables, so the schema is also the migration
                schema = files(__package__).joinpath("schema.sql").read_text()
                self._db.executescript(f"BEGIN IMMEDIATE; {schema} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")
        except sqlite3.DatabaseError as error:
            raise self._explained(error) from None
        self.nightly = NightlyTables(self._db)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self._db.close()
        if isinstance(error, sqlite3.DatabaseError):
            raise self._explained(error) from None

    def _explained(self, error: sqlite3.DatabaseError) -> UserError:
        if isinstance(error, sqlite3.OperationalError):
            remedy = "Check that its disk has room and that you may write there. The same command then resumes."
        else:
            remedy = "Move it away, or set PERFBISECT_HOME to another folder."
        return UserError(f"Cannot use {self._file}: {error}. {remedy}")

    def jobs(self) -> list[JobRow]:
        """Newest first. Results can be large, so here each is only empty or None."""
        columns = "id, key, repository, good, bad, started, seconds, progress, IIF(typeof(result) = 'null', NULL, '')"
        return [JobRow(*row) for row in self._db.execute(f"SELECT {columns} FROM jobs ORDER BY id DESC")]

    def job(self, number: int | None) -> JobRow | None:
        """Without a number, the latest that has a result."""
        return next(self._jobs("result IS NOT NULL") if number is None else self._jobs("id = ?", number), None)

    def latest_job(self, key: str) -> JobRow | None:
        return next(self._jobs("key = ?", key), None)

    def unfinished_job(self, repository: str, good: str | None, bad: str) -> JobRow | None:
        """The latest job with these names, unless it has a result."""
        row = next(self._jobs("repository = ? AND good IS ? AND bad = ?", *map(_text, (repository, good, bad))), None)
        return row if row and row.result is None else None

    def results(self, repository: str, commands: Collection[str]) -> Iterator[JobRow]:
        """Newest first. A result of format 1 has no request, and is a bisection's."""
        command = "COALESCE(json_extract(result, '$.request.command'), 'start')"
        wanted = f"repository = ? AND result IS NOT NULL AND {command} IN (SELECT value FROM json_each(?))"
        return self._jobs(wanted, _text(repository), json.dumps(list(commands)))

    def _jobs(self, condition: str, *values: object) -> Iterator[JobRow]:
        return starmap(JobRow, self._db.execute(f"SELECT * FROM jobs WHERE {condition} ORDER BY id DESC", values))

    def new_job(self, key: str, repository: str, good: str | None, bad: str) -> JobRow:
        insert = "INSERT INTO jobs (key, repository, good, bad, started) VALUES (?, ?, ?, ?, ?)"
        job = self._db.execute(insert, (key, *map(_text, (repository, good, bad)), time.time())).lastrowid
        return JobRow(*self._db.execute("SELECT * FROM jobs WHERE id = ?", (job,)).fetchone())

    def update_job(self, job: int, seconds: float, progress: str, result: str | None = None) -> None:
        update = "UPDATE jobs SET seconds = ?, progress = ?, result = ? WHERE id = ?"
        self._db.execute(update, (seconds, _text(progress), result, job))

    def add(
        self,
        job: int,
        inquiry: str,
        sha: str,
        seen: Observation,
        failure: RevisionFailed | None = None,
        ran: bool = False,
    ) -> None:
        """`ran` tells a crash from a failed build. A build that took no time was found in the cache."""
        row: dict[str, Any] = {"job": job, "inquiry": inquiry, "position": seen.commit, "sha": sha}
        row["seconds"] = seen.seconds
        match seen:
            case Built():
                row |= {"kind": "built" if seen.seconds else "kept", "identity": seen.identity}
            case Skipped():
                row["kind"] = "crashed" if ran else "not built"
            case Timing():
                row |= {"kind": "timed", "tag": seen.tag, "started": seen.started, "rates": json.dumps(seen.rates)}
            case TimedOut():
                row |= {"kind": "timed out", "tag": seen.tag, "started": seen.started}
        if failure:
            row |= {"fault": _text(failure.reason), "log": _text(failure.log)}
        self._db.execute(f"INSERT INTO observations ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)

    def observations(self, job: int, inquiry: str) -> list[Observation]:
        rows = self._db.execute(
            "SELECT kind, position, seconds, identity, tag, started, rates FROM observations"
            " WHERE job = ? AND inquiry = ? ORDER BY id",
            (job, inquiry),
        )
        return [_observation(*row) for row in rows]

    def forget_hangs(self, job: int, sha: str) -> None:
        """Drop a commit's timeouts since its last finished run, so that a resumed job tries it again."""
        last = "SELECT COALESCE(MAX(id), 0) FROM observations WHERE job = :job AND sha = :sha AND kind = 'timed'"
        hangs = f"job = :job AND sha = :sha AND kind = 'timed out' AND id > ({last})"
        self._db.execute(f"DELETE FROM observations WHERE {hangs}", {"job": job, "sha": sha})

    def totals(self, job: int) -> Totals:
        builds, runs = self._db.execute(
            f"SELECT COUNT(DISTINCT sha) FILTER (WHERE kind != 'kept'), COUNT(*) FILTER (WHERE kind IN {_RUN_KINDS})"
            " FROM observations WHERE job = ?",
            (job,),
        ).fetchone()
        timed = self._db.execute("SELECT DISTINCT sha FROM observations WHERE job = ? AND kind LIKE 'timed%'", (job,))
        return Totals(builds, runs, frozenset(sha for (sha,) in timed))

    def faults(self, job: int) -> dict[str, Skip]:
        """The first thing that went wrong with each commit."""
        query = "SELECT sha, fault, log FROM observations WHERE job = ? AND fault IS NOT NULL ORDER BY id DESC"
        return {sha: Skip(fault, log) for sha, fault, log in self._db.execute(query, (job,))}

    def runs(self, job: int) -> list[tuple[str, int, str, float, dict[str, float]]]:
        """The inquiry, position, sha, start and rates of each finished run, in order."""
        columns = "inquiry, position, sha, started, rates"
        query = f"SELECT {columns} FROM observations WHERE job = ? AND kind = 'timed' ORDER BY id"
        return [(*row[:4], json.loads(row[4])) for row in self._db.execute(query, (job,))]


def _observation(
    kind: str, position: int, seconds: float, identity: str, tag: str, started: float, rates: str
) -> Observation:
    if kind == "timed":
        return Timing(position, tag, started, seconds, json.loads(rates))
    if kind == "timed out":
        return TimedOut(position, tag, started, seconds)
    return Built(position, identity, seconds) if kind in ("built", "kept") else Skipped(position, seconds)


def _text(value: object) -> str | None:
    """SQLite takes only valid Unicode, which a path need not be."""
    return None if value is None else str(value).encode(errors="replace").decode()
