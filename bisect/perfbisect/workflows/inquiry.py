"""The loop: the search asks, the lab measures, the store records."""

import math
import time
from collections.abc import Iterator, Sequence
from statistics import fmean

from numpy.typing import ArrayLike

from perfbisect.lab.benchmarks import Workload
from perfbisect.lab.cache import key_of
from perfbisect.lab.hosts.process import Cancelled
from perfbisect.lab.lab import Subject
from perfbisect.progress import counted
from perfbisect.search import Build, Built, Finding, Goal, Result, Run, Search, TimedOut, Timing
from perfbisect.workflows.crew import Crew
from perfbisect.workflows.runner import Runner, Side
from perfbisect.workflows.study import Study

_REVIEW_PERIOD = 1  # seconds between looks at the state of the search


class Inquiry:
    """One search over one line of subjects. It starts from what the store holds of it."""

    def __init__(
        self, study: Study, subjects: Sequence[Subject], workload: Workload, goal: Goal, activity: str
    ) -> None:
        self.subjects, self.workload, self.goal, self.activity = subjects, workload, goal, activity
        self._study, self._job = study, study.job
        name = key_of(study.ends, subjects[0], subjects[-1], len(subjects), workload, goal, activity)
        self.search = Search(len(subjects), goal, seed=self._job.row.id)
        self.finished = False
        self._latest: Result | None = None
        self._reviewed = -math.inf
        self._runner = Runner(
            self._job, name, lambda position: Side(study, subjects[position], workload), activity, self.search.record
        )
        self._crew = Crew(self._job.group, self._runner, self.search, goal.metrics) if self._job.group else None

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
        known = {seen.commit for seen in self._runner.seen}
        kept = self._study.lab.kept([subject.sha for subject in self.subjects])
        for position, subject in enumerate(self.subjects):
            if subject.sha in kept and position not in known:
                self._runner.record(Built(position, kept[subject.sha], 0))

    def seconds_left(self, result: Result) -> float | None:
        runs = [seen.seconds for seen in self._runner.seen if isinstance(seen, Timing | TimedOut)]
        builds = [seen.seconds for seen in self._runner.seen if isinstance(seen, Built) and seen.seconds]
        if result.runs_to_settle is None or not runs or not builds:
            return None
        return result.runs_to_settle * fmean(runs) + (result.builds_to_settle or 0) * fmean(builds)

    def _steps(self) -> Iterator[Build | Run | Result]:
        """Yields each step before it is taken, and last the result."""
        while not isinstance(step := self.search.next(), Result):
            if time.monotonic() > self._reviewed + _REVIEW_PERIOD:
                self._review()
            yield step
            if self._crew:
                self._crew.step()
            elif isinstance(step, Build):
                self._build(step)
            else:
                self._runner.run(step, self.goal.metrics)
        self.finished = True
        yield step

    def _review(self) -> None:
        result = self._latest = self.search.result()
        self._reviewed = time.monotonic()
        suspects = sum(len(commits) for commits, verdict in result.verdicts if verdict == "unknown")
        likely = [each for each in result.suspects if each.probability > 0.5] or result.suspects
        suspects = sum(len(each.commits) for each in likely) or suspects
        self._job.progress.outlook(suspects, self.seconds_left(result))
        self._job.note(f"{counted(suspects, 'suspect')} left, {counted(len(result.culprits), 'culprit')} confirmed")

    def _build(self, step: Build) -> None:
        if self._job.stop.is_set():
            raise Cancelled
        subjects = [self.subjects[commit] for commit in step.commits]
        if missing := [subject for subject in subjects if not self._study.lab.is_ready(subject)]:
            self._job.progress.step(f"Building {' and '.join(map(self._label, missing))}")
        start = time.monotonic()
        outcomes = self._study.lab.prepare(subjects, [self.subjects[commit].sha for commit in step.likely_next])
        for commit, subject in zip(step.commits, subjects, strict=True):
            self._runner.note_build(commit, outcomes[subject], (time.monotonic() - start) / len(subjects))

    def _label(self, subject: Subject) -> str:
        return self._job.repository.commit(subject.sha).name


def compare(study: Study, before: Subject, after: Subject, activity: str, metrics: Sequence[str] = ()) -> Result:
    """Two subjects against each other, on fresh runs of the workload that the user asked for."""
    metrics = metrics or study.goal.metrics
    return Inquiry(study, [before, after], study.workload_for(metrics), study.goal_for(metrics), activity).run()
