"""The results in the store, of whichever command."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any

from pydantic import Discriminator, Tag, TypeAdapter

from perfbisect.errors import UserError
from perfbisect.lab.home import Home
from perfbisect.store import JobRow, Store
from perfbisect.workflows.outcome import Bisection
from perfbisect.workflows.triage.results import Compared, Explained, Swept

_SEARCHED = 30  # of the latest results; older ones are rarely about the same thing, and a large one is slow to read


def _command(result: Any) -> object:
    if not isinstance(result, dict):
        return getattr(getattr(result, "request", None), "command", None)
    request = result.get("request", {})
    return request.get("command", "start") if isinstance(request, dict) else None


Result = Annotated[
    Annotated[Bisection, Tag("start")]
    | Annotated[Compared, Tag("compare")]
    | Annotated[Swept, Tag("sweep")]
    | Annotated[Explained, Tag("explain")],
    Discriminator(_command),
]
_ADAPTER = TypeAdapter[Result](Result)


def result_of(row: JobRow) -> Result:
    return replace(_ADAPTER.validate_json(row.result or ""), job=row.id)


def finished_row(home: Home, job: int | None) -> JobRow:
    """Job number `job`, or else the latest one that has a result."""
    row = None
    if home.store.exists():
        with Store(home.store) as store:
            row = store.job(job)
    if row is None:
        raise UserError(
            f"There is no job {job}. `perfbisect status` lists the jobs."
            if job is not None
            else "No job has a result yet. Run `perfbisect start`, `compare`, `sweep` or `explain` first."
        )
    if row.result is None:
        raise UserError(f"Job {job} has no result to show. `perfbisect status` says how far it got.")
    return row


def latest(home: Home, repository: str, commands: Collection[str]) -> Iterator[Result]:
    """Newest first."""
    if home.store.exists():
        with Store(home.store) as store:
            rows = list(islice(store.results(repository, commands), _SEARCHED))
        yield from map(result_of, rows)
