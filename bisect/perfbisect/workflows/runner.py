"""Takes the runs that a search or a contest asks for, and writes each down as it happens."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from perfbisect.errors import RevisionFailed
from perfbisect.lab.benchmarks import Workload
from perfbisect.lab.hosts.process import Cancelled
from perfbisect.lab.lab import EndFailed, Errand, Measured, Ready, Subject
from perfbisect.search import Built, Observation, Run, Skipped, TimedOut, Timing
from perfbisect.workflows.job import Job
from perfbisect.workflows.study import Study


@dataclass(frozen=True)
class Side:
    """Something to time: a program, with the study whose settings it runs under."""

    study: Study
    subject: Subject
    workload: Workload

    @classmethod
    def of(cls, study: Study, sha: str) -> "Side":
        return cls(study, Subject(sha), study.workload)


class Runner:
    """For one series of observations, which has a `name` in the store. It first hands `learn` those stored."""

    def __init__(
        self, job: Job, name: str, side_at: Callable[[int], Side], activity: str, learn: Callable[[Observation], None]
    ) -> None:
        self.job, self._name, self.side_at, self.activity, self._learn = job, name, side_at, activity, learn
        self.seen = job.store.observations(job.row.id, name)
        for seen in self.seen:
            learn(seen)

    def run(self, step: Run, metrics: tuple[str, ...]) -> None:
        """`metrics` are those of the goal."""
        if self.job.stop.is_set():
            raise Cancelled
        side = self.side_at(step.commit)
        self.job.progress.step(f"{self.activity}: timing {side.subject.sha[:9]}", timing=True)
        errand, start = self.errand(step, metrics), time.monotonic()
        try:
            outcome = side.study.lab.measure(errand)
        except RevisionFailed as failure:
            self.skip(step.commit, failure, time.monotonic() - start, ran=True)
        else:
            self.note(step, errand, outcome)

    def errand(self, step: Run, metrics: tuple[str, ...]) -> Errand:
        side, metrics = self.side_at(step.commit), step.metrics or metrics
        return Errand(side.subject, side.study.workload_for(metrics, side.workload), side.study.timeout, metrics)

    def note(self, step: Run, errand: Errand, measured: Measured) -> None:
        study, seen = self.side_at(step.commit).study, measured.observation(step.commit, step.tag)
        earlier = {type(each) for each in self.seen if each.commit == step.commit}
        if Skipped in earlier:  # by the run before it in a block
            return
        if objection := study.objection(errand, measured, passed=Timing in earlier):
            self.skip(step.commit, objection, measured.seconds, ran=True)
        else:
            self.record(seen, study.too_slow(errand.subject.sha) if isinstance(seen, TimedOut) else None)

    def note_build(self, position: int, outcome: Ready | RevisionFailed, seconds: float) -> None:
        """`seconds` is what a failure took."""
        if isinstance(outcome, RevisionFailed):
            self.skip(position, outcome, seconds, ran=False)
        else:
            self.record(Built(position, outcome.identity, outcome.seconds))

    def skip(self, position: int, failure: RevisionFailed, seconds: float, ran: bool) -> None:
        side = self.side_at(position)
        sha, mixed = side.subject.sha, side.subject.model_of
        if sha in side.study.ends and not mixed:
            raise EndFailed(sha, failure, side.study.lab)
        if not mixed:
            self.job.progress.event(f"Skipping {self.job.repository.commit(sha).name}: {failure.reason}")
        self.record(Skipped(position, seconds), None if mixed else failure, ran)

    def record(self, seen: Observation, failure: RevisionFailed | None = None, ran: bool = False) -> None:
        self.job.store.add(self.job.row.id, self._name, self.side_at(seen.commit).subject.sha, seen, failure, ran)
        self.seen.append(seen)
        self._learn(seen)
