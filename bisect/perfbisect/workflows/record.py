"""What the result of every job says about its circumstances, and how a job comes by its result."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter
from pydantic_core import PydanticSerializationError

from perfbisect.lab import spoilers
from perfbisect.lab.hosts import machine
from perfbisect.progress import counted, duration
from perfbisect.search import Change, Outcome
from perfbisect.workflows.job import Job
from perfbisect.workflows.request import Request


@dataclass(frozen=True)
class OnHardware:
    """How a comparison turned out on one group of workers."""

    group: str
    label: str
    workers: int
    outcome: Outcome
    changes: Mapping[str, Mapping[str, Change]] = field(default_factory=dict)
    """For each side but the first."""
    failure: str | None = None


@dataclass(frozen=True, kw_only=True)
class Record:
    outcome: Outcome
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
    machine: machine.Machine
    job: int = 0
    request: Request = field(default_factory=Request)
    warnings: Sequence[str] = ()
    """What may have spoilt the timings."""
    web: str | None = None
    """The repository's page."""
    hardware: Sequence[OnHardware] = ()
    """Where a cluster had several kinds of worker."""

    @property
    def brief(self) -> str:
        """For the list of jobs."""
        return self.outcome

    @property
    def cost(self) -> str:
        return f"{counted(self.builds, 'build')} and {counted(self.runs, 'run')} in {duration(self.seconds)}"


R = TypeVar("R", bound=Record)


def circumstances(job: Job, request: Request, setup: Mapping[str, str], complete: bool) -> dict[str, Any]:
    """The fields of a `Record`, but for its outcome and its advice."""
    totals = job.store.totals(job.row.id)
    return {
        "complete": complete,
        "builds": totals.builds,
        "runs": totals.runs,
        "seconds": round(job.seconds, 1),
        "confidence": job.settings.confidence,
        "min_effect": job.settings.min_effect,
        "setup": setup,
        "machine": job.machine,
        "job": job.row.id,
        "request": request,
        "warnings": list(job.warnings),
        "web": job.repository.web,
    }


def out_of_budget(job: Job, seconds_left: float | None = None) -> str:
    forecast = f" About {duration(max(seconds_left, 1))} more should settle it." if seconds_left else ""
    return (
        f"The budget of {duration(job.settings.budget)} ended first.{forecast}"
        " The same command goes on from here, with a new --budget."
    )


def conclude(job: Job, kind: type[R], work: Callable[[], R]) -> R:
    """The stored result of a finished job. Otherwise `work` makes one, from where the job had got to."""
    if job.row.result and (stored := adapter(kind).validate_json(job.row.result)).complete:
        job.progress.event("This job is finished, and its stored result follows. --fresh measures again.")
        return replace(stored, job=job.row.id)
    if runs := job.store.totals(job.row.id).runs:
        job.progress.event(f"Resuming after {counted(runs, 'run')}")
    if not job.group:
        job.warn(spoilers.of_machine())
    result = work()
    job.note(result.brief + ", budget spent" * (not result.complete), to_json(result))
    return result


def to_json(value: object) -> str:
    kind = adapter(type(value))
    try:
        return kind.dump_json(value, indent=1).decode()
    except PydanticSerializationError:  # a file's name need not be valid Unicode
        return json.dumps(kind.dump_python(value), indent=1, ensure_ascii=False).encode(errors="replace").decode()


T = TypeVar("T")
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def adapter(kind: type[T]) -> TypeAdapter[T]:
    return _adapter(kind)
