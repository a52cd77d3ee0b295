"""The loop: the search asks, the lab measures, the store records."""

import math
import time
from collections.abc import Iterator, Sequence
from statistics import fmean

from numpy.typing import ArrayLike

from perfbisect.errors import RevisionFailed
from perfbisect.lab.benchmarks import Workload
from perfbisect.lab.cache import key_of
from perfbisect.lab.hosts.process import Cancelled
from perfbisect.lab.lab import EndFailed, Subject
from perfbisect.search import Build, Built, Finding, Goal, Observation, Result, Run, Search, Skipped, TimedOut, Timing
from perfbisect.workflows.progress import counted
from perfbisect.workflows.study import Study

_REVIEW_PERIOD = 1  # seconds between looks at the state of the search


class Inquiry:
    """One search over one line of subjects. It starts from what the store holds of it."""

    def __init__(
        self, study: Study, subjects: Sequence[Subject], workload: Workload, goal: Goal, activity: str
    ) -> None:
        self.subjects, self.workload, self.goal, self.activity = subjects, workload, goal, activity
        self._study, self._job = study, study.job
        self._name = key_of(study.ends, subjects[0], subjects[-1], len(subjects), workload, goal, activity)
        self.search = Search(len(subjects), goal, seed=self._job.row.id)
        self.finished = False
        self._latest: Result | None = None
        self._reviewed = -math.inf
        self._seen: list[Observation] = []
        for seen in self._job.store.observations(self._job.row.id, self._name):
            self._take(seen)

    def settle_ends(self) -> bool:
        """Whether the ends show the sought change."""
        for _ in self._steps():
            if self.search.ends_differ() is not None:
                break
        return bool(self.search.ends_differ())

    def run(self) -> Result:
        for _ in self._steps():
            pass
        return self.search.result()

    def culprits(self) -> Iterator[Finding]:
        """Search to the end, and yield each culprit as soon as it is confirmed."""
        known: set[range] = set()
        for step in self._steps():
            if not isinstance(step, Run):
                self._review()
            for finding in self._latest.culprits if self._latest else ():
                if finding.commits not in known:
                    known.add(finding.commits)
                    yield finding

    def inform(self, prior: ArrayLike) -> None:
        """Give the search the prior, and the commits that are built already."""
        self.search.set_prior(prior)
        known = {seen.commit for seen in self._seen}
        kept = self._study.lab.kept([subject.sha for subject in self.subjects])
        for position, subject in enumerate(self.subjects):
            if subject.sha in kept and position not in known:
                self._record(Built(position, kept[subject.sha], 0))

    def seconds_left(self, result: Result) -> float | None:
        runs = [seen.seconds for seen in self._seen if isinstance(seen, Timing | TimedOut)]
        builds = [seen.seconds for seen in self._seen if isinstance(seen, Built) and seen.seconds]
        if result.runs_to_settle is None or not runs or not builds:
            return None
        return result.runs_to_settle * fmean(runs) + (result.builds_to_settle or 0) * fmean(builds)

    def _steps(self) -> Iterator[Build | Run | Result]:
        """Yields each step before it is taken, and last the result."""
        while not isinstance(step := self.search.next(), Result):
            if time.monotonic() > self._reviewed + _REVIEW_PERIOD:
                self._review()
            yield step
            if self._job.stop.is_set():
                raise Cancelled
            if isinstance(step, Build):
                self._build(step)
            else:
                self._run(step)
        self.finished = True
        yield step

    def _review(self) -> None:
        result = self._latest = self.search.result()
        self._reviewed = time.monotonic()
        suspects = sum(len(commits) for commits, verdict in result.verdicts if verdict == "unknown")
        suspects = sum(len(suspect.commits) for suspect in result.suspects) or suspects
        self._job.progress.outlook(suspects, self.seconds_left(result))
        self._job.note(f"{counted(suspects, 'suspect')} left, {counted(len(result.culprits), 'culprit')} confirmed")

    def _build(self, step: Build) -> None:
        subjects = [self.subjects[commit] for commit in step.commits]
        if missing := [subject for subject in subjects if not self._study.lab.is_ready(subject)]:
            self._job.progress.step(f"Building {' and '.join(map(self._label, missing))}")
        start = time.monotonic()
        outcomes = self._study.lab.prepare(subjects, [self.subjects[commit].sha for commit in step.likely_next])
        for commit, subject in zip(step.commits, subjects, strict=True):
            outcome = outcomes[subject]
            if isinstance(outcome, RevisionFailed):
                self._skip(commit, outcome, (time.monotonic() - start) / len(subjects), ran=False)
            else:
                self._record(Built(commit, outcome.identity, outcome.seconds))

    def _run(self, step: Run) -> None:
        study, subject = self._study, self.subjects[step.commit]
        self._job.progress.step(f"{self.activity}: timing {subject.sha[:9]}", timing=True)
        start = time.monotonic()
        # A program that has worked before gets a second chance: one stray crash should not hide it for good.
        worked = subject.sha in study.ends or any(isinstance(s, Timing) and s.commit == step.commit for s in self._seen)
        for last_try in (False, True) if worked else (True,):
            try:
                measured = study.lab.measure(subject, self.workload, study.timeout, self.goal.metrics)
            except RevisionFailed as failure:
                if last_try:
                    self._skip(step.commit, failure, time.monotonic() - start, ran=True)
            else:
                seen = measured.observation(step.commit, step.tag)
                self._record(seen, study.too_slow(subject.sha) if isinstance(seen, TimedOut) else None)
                return

    def _skip(self, commit: int, failure: RevisionFailed, seconds: float, ran: bool) -> None:
        subject = self.subjects[commit]
        if subject.sha in self._study.ends and not subject.model_of:
            raise EndFailed(subject.sha, failure)
        if not subject.model_of:
            self._job.progress.event(f"Skipping {self._label(subject)}: {failure.reason}")
        self._record(Skipped(commit, seconds), None if subject.model_of else failure, ran)

    def _record(self, seen: Observation, failure: RevisionFailed | None = None, ran: bool = False) -> None:
        self._job.store.add(self._job.row.id, self._name, self.subjects[seen.commit].sha, seen, failure, ran)
        self._take(seen)

    def _take(self, seen: Observation) -> None:
        self._seen.append(seen)
        self.search.record(seen)

    def _label(self, subject: Subject) -> str:
        return self._job.checkouts.repository.commit(subject.sha).name


def compare(study: Study, before: Subject, after: Subject, activity: str, metrics: Sequence[str] = ()) -> Result:
    """Two subjects against each other, on fresh runs of the workload that the user asked for."""
    metrics = metrics or study.goal.metrics
    return Inquiry(study, [before, after], study.workload_for(metrics), study.goal_for(metrics), activity).run()
