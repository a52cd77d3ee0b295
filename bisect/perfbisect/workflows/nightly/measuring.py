"""Times the head against each workload's references, interleaved."""

import time
from collections.abc import Callable, Sequence
from statistics import median

from perfbisect.lab.cache import key_of
from perfbisect.lab.lab import EndFailed, Subject
from perfbisect.search import Run, Score, Timing
from perfbisect.search.nightly import judge
from perfbisect.workflows.duel import Duel, settle
from perfbisect.workflows.job import Job
from perfbisect.workflows.nightly.conditions import conditions
from perfbisect.workflows.nightly.records import Night, Pending, Reading, State
from perfbisect.workflows.runner import Runner, Side
from perfbisect.workflows.study import Study

_LEAST_RUNS = 3  # of the head, for its rate in the chart


def seconds_left(job: Job) -> float:
    return job.settings.budget - (time.monotonic() - job.resumed_at)


class _Bout(Duel):
    """A duel whose end does not end the night."""

    failed: EndFailed | None = None
    must_yield: Callable[[], bool] = bool

    def step(self) -> bool:
        try:
            return not self.must_yield() and super().step()
        except EndFailed as failed:
            self.failed = failed
            return False


class Measuring:
    """One workload in one night. It can be cut short at any point, and `conclude` then keeps what is known."""

    def __init__(self, name: str, job: Job, state: State, night: Night) -> None:
        self.name, self.job, self._state, self._night = name, job, state, night
        self.track = state.tracks[name]
        self.study: Study | None = None
        self.bouts: dict[str, _Bout] = {}
        self.is_broken = False
        self._head = night.head.sha
        self._alone: list[Timing] = []

    def prepare(self) -> None:
        """Build. A reference that fails is left out."""
        job, shas = self.job, self.track.references.against(self._head)
        while not self.study and not self.is_broken:
            try:
                study = Study(job, *map(job.repository.commit, shas), self._night.head)
                head, activity = Side.of(study, self._head), f"Measuring {self.name}"
                for sha in reversed(shas):
                    both_ways = self.track.references.seeks_speedups(sha)
                    self.bouts[sha] = _Bout(Side.of(study, sha), head, study.goal, activity, both_ways=both_ways)
                self.study = study
            except EndFailed as failed:
                self._report(failed)
                shas = [sha for sha in shas if sha != failed.sha]

    def time_alone(self) -> None:
        """Where no comparison will run the head."""
        if not (study := self.study) or not all(bout.identical for bout in self.bouts.values()):
            return
        side, name = Side.of(study, self._head), f"alone {self.job.scope}"
        runner = Runner(self.job, name, lambda _: side, f"Measuring {self.name}", lambda _: None)
        try:
            while len(runner.seen) < _LEAST_RUNS:
                runner.run(Run(0, "alone"), study.goal.metrics)
        except EndFailed as failed:
            self._report(failed)
        self._alone = [seen for seen in runner.seen if isinstance(seen, Timing)]

    @property
    def rates(self) -> dict[str, float]:
        """The head's. Empty if it has not been timed."""
        timings = self._alone + [each for bout in self.bouts.values() for each in bout.timings if each.commit == 1]
        metrics = self.study.goal.metrics if self.study else ()
        found = {metric: [each.rates[metric] for each in timings if metric in each.rates] for metric in metrics}
        return {metric: median(rates) for metric, rates in found.items() if rates}

    @property
    def scores(self) -> dict[str, Score]:
        return {sha: bout.score for sha, bout in self.bouts.items() if not bout.failed}

    def conclude(self) -> None:
        for bout in self.bouts.values():
            if bout.failed:
                self._report(bout.failed)
        if self.is_broken:
            return
        if not self.study or not (self.rates or any(score.standings for score in self.scores.values())):
            self._night.notice(f"The budget ended before {self.name} was measured. What was built is kept.")
            return
        state, track, scores, before = self._state, self.track, self.scores, self.track.references
        searched = {metric for each in state.pending if each.workload == self.name for metric in each.lead.changes}
        # No bisection leads from a baseline on another branch to the head.
        is_behind = self.job.repository.is_ancestor(before.baseline, self._head)
        accounted = state.slowed(self.name) if is_behind else self.study.goal.metrics
        ruling = judge(before, self._head, scores, self.job.settings.min_effect, searched, accounted)
        state.pending += [Pending(self.name, lead, self._night.started) for lead in ruling.leads]

        track.references, track.conditions, track.is_repinned = ruling.references, conditions(self.job), False
        track.rates = self.rates if track.references.last == self._head else {}
        track.cached = {sha: self._cached(self.study, sha) for sha in (*track.references.against(""), self._head)}
        step = scores.get(before.last, Score())
        if stalling := step.metrics("stalls"):
            self._night.notice(
                f"In {self.name}, typical runs are as before, but only the head has runs with much lower"
                f" {' and '.join(stalling)}. Make each run an average of several to bisect that."
            )
        is_unanswered = before.last in scores and not step.standings
        if in_doubt := list(self.study.goal.metrics) if is_unanswered else [*ruling.in_doubt, *stalling]:
            self._night.in_doubt[self.name] = in_doubt
        same = Score.of_identical(self.study.goal)
        whole = same if before.baseline == self._head else scores.get(before.baseline, Score())
        self._night.readings[self.name] = Reading(
            self.rates, key_of(track.conditions), before.baseline, before.last, whole.changes, step.changes
        )

    def _cached(self, study: Study, sha: str) -> list[str]:
        if sha not in study.ends:
            return []
        entries = study.lab.entries(study.lab.ready(Subject(sha)))
        return [entry.folder.relative_to(self.job.home.cache).as_posix() for entry in entries]

    def _report(self, failed: EndFailed) -> None:
        references, failure = self.track.references, failed.failure
        if failed.sha == self._head:
            self.is_broken, role, then = True, "The head", "The next head that works covers these commits."
        elif failed.sha == references.baseline:
            role, then = "The baseline", "If that lasts, pin another with --baseline."
        else:
            role, then = "The kept build", "Tonight goes without it."
        log = f" Its log: {failure.log}" if failure.log else ""
        name, reason = self.job.repository.commit(failed.sha).name, failure.reason.rstrip(".")
        self._night.notice(f"{role}, {name}, cannot be measured in {self.name}: {reason}. {then}{log}")


def measure(workloads: Sequence[Measuring], leave_time: bool) -> None:
    """Once there is something to bisect, comparisons that are still open get no more than half of the time left."""
    for workload in workloads:
        workload.prepare()
    for workload in workloads:
        workload.time_alone()
    job, bouts = workloads[0].job, [bout for workload in workloads for bout in workload.bouts.values()]
    half = seconds_left(job) / 2
    steps = [bout for each in workloads if (bout := each.bouts.get(each.track.references.last))]

    def must_yield() -> bool:
        return seconds_left(job) < half and (leave_time or any(bout.score.metrics("slower") for bout in steps))

    for bout in bouts:
        bout.must_yield = must_yield
    settle(bouts)
