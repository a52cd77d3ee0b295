"""What all the searches between two ends share: the lab, the metrics and the time that a run may take."""

from collections.abc import Sequence
from dataclasses import replace

from perfbisect.errors import RevisionFailed
from perfbisect.lab.benchmarks import Workload
from perfbisect.lab.cache import key_of
from perfbisect.lab.history import Commit
from perfbisect.lab.lab import FIRST_TIMEOUT, EndFailed, Lab, Subject, TooSlow, UnreadableOutput
from perfbisect.search import Goal, TimedOut, Timing
from perfbisect.workflows.job import Job

# Without --timeout, a run may take this many times what the ends took, and never less than the floor in seconds.
_BAD_END_FACTOR, _BAD_END_FLOOR = 30, 60
_FACTOR, _FLOOR = 10, 20


class Study:
    def __init__(self, job: Job, good: Commit, bad: Commit) -> None:
        self.job = job
        self.ends = good.sha, bad.sha
        settings = job.settings
        self.lab = Lab(settings, job.checkouts, job.home, job.toolchain, job.models, self.ends, job.stop)
        job.progress.step(f"Building the ends, {good.name} and {bad.name}")
        self.setup = self.lab.open()
        benchmark, self.workload = self.lab.benchmark, self.lab.workload
        self.workload = self.workload_for(settings.metric)
        expected = settings.metric or (self.workload.metrics if benchmark.role and not settings.pattern else ())

        # A first run of each end shows that it works and how long it takes, and warms the page cache.
        job.progress.step("Trying the ends", timing=True)
        self.timeout = settings.timeout or FIRST_TIMEOUT
        first = self.trial(good.sha, self.workload, expected)
        if isinstance(first, TimedOut):
            raise EndFailed(good.sha, self.too_slow(good.sha))
        metrics = expected or tuple(metric for metric in benchmark.default_metrics if metric in first.rates)
        if not metrics:
            failure = UnreadableOutput("the benchmark's output has no pp or tg rate", self.lab.run_log(good.sha))
            raise EndFailed(good.sha, failure)
        self.timeout = settings.timeout or max(_BAD_END_FLOOR, _BAD_END_FACTOR * first.seconds)
        second = self.trial(bad.sha, self.workload, metrics)
        self.trials = [trial for trial in (first, second) if isinstance(trial, Timing)]
        if isinstance(second, Timing):
            self.timeout = settings.timeout or max(_FLOOR, _FACTOR * first.seconds, _FACTOR * second.seconds)
        self.goal = Goal(metrics, settings.min_effect, settings.confidence, settings.find)

    def trial(self, sha: str, workload: Workload, metrics: Sequence[str]) -> Timing | TimedOut:
        """One run of an end that no statistic uses, taken once per job."""
        job, name = self.job, f"trial {key_of(sha, self.ends, workload)}"
        for stored in job.store.observations(job.row.id, name):
            if isinstance(stored, Timing) or (isinstance(stored, TimedOut) and sha != self.ends[0]):
                return stored
        try:
            measured = self.lab.measure(Subject(sha), workload, self.timeout, metrics)
        except RevisionFailed as failure:
            raise EndFailed(sha, failure) from None
        seen = measured.observation(0, "trial")
        job.store.add(job.row.id, name, sha, seen)
        return seen

    def too_slow(self, sha: str) -> TooSlow:
        return TooSlow(f"the benchmark was still running after {self.timeout:g} s", self.lab.run_log(sha))

    def workload_for(self, metrics: Sequence[str]) -> Workload:
        """The workload asked for, less the tests that have no bearing on `metrics`."""
        independent = self.lab.benchmark.independent_tests and set(metrics) in ({"pp"}, {"tg"})
        return self.workload.only(metrics) if independent else self.workload

    def goal_for(self, metrics: Sequence[str]) -> Goal:
        return replace(self.goal, metrics=tuple(metrics))
