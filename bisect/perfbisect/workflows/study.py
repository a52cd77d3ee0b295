"""What all the measurements of some revisions share: the lab, the metrics and the time that a run may take."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from perfbisect.errors import RevisionFailed
from perfbisect.lab import spoilers
from perfbisect.lab.benchmarks import Workload
from perfbisect.lab.cache import key_of
from perfbisect.lab.cluster.lab import ClusterLab
from perfbisect.lab.history import Commit
from perfbisect.lab.lab import FIRST_TIMEOUT, EndFailed, Errand, Measured, Subject, TooSlow, UnreadableOutput
from perfbisect.lab.local import LocalLab
from perfbisect.search import Goal, TimedOut, Timing
from perfbisect.workflows.job import Job
from perfbisect.workflows.vetting import TOO_FAST, Vetting, is_suspect, stops_early

# Without --timeout, a run may take this many times what the ends took, and never less than the floor in seconds.
_BAD_END_FACTOR, _BAD_END_FLOOR = 30, 60
_FACTOR, _FLOOR = 10, 20


class Study:
    """Its ends, built and tried here, decide how every revision is built and run. The first should be a fast one.

    Workers that have no end to build start on `spare`. An end that perfbisect has `guessed` gets no benefit of the
    doubt.
    """

    def __init__(self, job: Job, *ends: Commit, spare: Sequence[str] = (), guessed: str | None = None) -> None:
        self.job, self._guessed = job, guessed
        good, *others = ends
        self.ends = tuple(end.sha for end in ends)
        self._firsts: dict[tuple[str, Workload], Measured] = {}
        self._vetting = Vetting(self.ends, self._run_aside)
        settings = job.settings
        if not job.group:
            job.warn(spoilers.of_settings(job))
        self.lab = ClusterLab(job, job.group, self.ends, job.stop) if job.group else LocalLab(job, self.ends, job.stop)
        job.progress.step(f"Building {' and '.join(dict.fromkeys(end.name for end in ends))}")
        self.setup = self.lab.open(spare)
        if job.group:
            job.warn(self.lab.on_host(_spoilers))
        benchmark, self.workload = self.lab.benchmark, self.lab.workload
        self.workload = self.workload_for(settings.metric)
        expected = settings.metric or (self.workload.metrics if benchmark.role and not settings.pattern else ())

        # A first run of each end shows that it works and how long it takes, and warms the page cache.
        job.progress.step("Taking a first run of each", timing=True)
        self.timeout = settings.timeout or FIRST_TIMEOUT
        first = self.trial(good.sha, self.workload, expected)
        if isinstance(first, TimedOut):
            raise EndFailed(good.sha, self.too_slow(good.sha))
        metrics = expected or tuple(metric for metric in benchmark.default_metrics if metric in first.rates)
        if not metrics:
            failure = UnreadableOutput("the benchmark's output has no pp or tg rate", self.lab.run_log(good.sha))
            raise EndFailed(good.sha, failure)
        self.timeout = settings.timeout or max(_BAD_END_FLOOR, _BAD_END_FACTOR * first.seconds)
        trials = [first, *(self.trial(end.sha, self.workload, metrics) for end in others)]
        self.trials = [trial for trial in trials if isinstance(trial, Timing)]
        if self.trials == trials:
            self.timeout = settings.timeout or max(_FLOOR, *(_FACTOR * trial.seconds for trial in trials))
        self.goal = Goal(metrics, settings.min_effect, settings.confidence, settings.find)
        self._check_the_work()
        self._name_devices()
        if benchmark.resizable:
            self.setup["workload"] = str(self.workload)
        if job.toolchain.description and (settings.build or self.setup["builder"] != "command"):
            is_ours = self.setup["builder"] not in ("command", "python")
            self.setup["compiler"] = job.toolchain.description + ("" if is_ours else ", if the build uses `cc`")

    def _check_the_work(self) -> None:
        firsts = {sha: self._firsts[sha, self.workload] for sha in self.ends}
        for sha, first in firsts.items():
            others = [firsts[end] for end in self.ends if end != sha]
            if reason := stops_early(first, others, self.workload.tokens if self.lab.benchmark.resizable else {}):
                raise EndFailed(sha, RevisionFailed(reason, self.lab.run_log(sha)))
            if is_suspect(first, others, self.goal.metrics):
                reason = f"it is over {TOO_FAST} times as fast as the other end, and lacks some of that one's output"
                if sha == self._guessed:
                    raise EndFailed(sha, RevisionFailed(reason, self.lab.run_log(sha)))
                self.job.warn([f"Check that {sha[:9]} does the same work: {reason}."])

    def _name_devices(self) -> None:
        firsts = (self._firsts[sha, self.workload] for sha in self.ends)
        if any(devices := dict.fromkeys(first.device for first in firsts if first.rates)):
            self.setup["device"] = names = " then ".join(device or "no GPU" for device in devices)
            if len(devices) > 1:
                advice = "A build option may have been renamed: give --build-flags both of its names."
                self.job.warn([f"The ends report different devices: {names}. {advice}"])

    def announce(self, said: Mapping[str, str] = {}) -> dict[str, str]:
        """Tell the user what was chosen, except what has been `said`."""
        for name, text in self.setup.items():
            if said.get(name) != text:
                self.job.progress.event(f"{name.capitalize()}: {text}")
        return self.setup

    def trial(self, sha: str, workload: Workload, metrics: Sequence[str]) -> Timing | TimedOut:
        """One run of an end that no statistic uses, taken once per job."""
        job, name = self.job, f"trial {key_of(sha, self.ends, workload)}{self.job.scope}"
        shelf, key = job.home.shelf("first-runs"), key_of(job.row.id, job.row.started, name)
        if said := shelf.find(key):
            measured = Measured(**said)
        else:
            measured = self._run_aside(Errand(Subject(sha), workload, self.timeout, metrics), name)
            if measured.rates or sha != self.ends[0]:
                shelf.obtain(key, lambda _: asdict(measured))
        self._firsts[sha, workload] = measured
        self._vetting.saw_end(sha, workload, measured)
        # The store's is the same after the cache has been emptied, and so are the choices that rest on it.
        stored = (seen for seen in job.store.observations(job.row.id, name) if isinstance(seen, Timing))
        return next(stored, measured.observation(0, "trial"))

    def objection(self, errand: Errand, measured: Measured, passed: bool) -> RevisionFailed | None:
        """Is shown every run. Why it cannot count, if the revision seems to skip the work and has not `passed`."""
        sha = errand.subject.sha
        if errand.subject.model_of:
            return None
        if sha in self.ends:
            self._vetting.saw_end(sha, errand.workload, measured)
            return None
        try:
            reason = None if passed else self._vetting.objection(errand, measured)
        except RevisionFailed as failure:
            return failure
        return RevisionFailed(reason, self.lab.run_log(sha)) if reason else None

    def _run_aside(self, errand: Errand, name: str = "trial again") -> Measured:
        sha = errand.subject.sha
        try:
            measured = self.lab.measure(errand)
        except RevisionFailed as failure:
            if sha in self.ends:
                raise EndFailed(sha, failure, self.lab) from None
            raise
        self.job.store.add(self.job.row.id, name, sha, measured.observation(0, "trial"))
        return measured

    def too_slow(self, sha: str) -> TooSlow:
        return TooSlow(f"the benchmark was still running after {self.timeout:g} s", self.lab.run_log(sha))

    def workload_for(self, metrics: Sequence[str], workload: Workload | None = None) -> Workload:
        """The workload, by default the one asked for, less the tests that have no bearing on `metrics`."""
        workload = workload or self.workload
        independent = self.lab.benchmark.independent_tests and set(metrics) in ({"pp"}, {"tg"})
        return workload.only(metrics) if independent else workload

    def goal_for(self, metrics: Sequence[str]) -> Goal:
        return replace(self.goal, metrics=tuple(metrics))


def _spoilers(lab: LocalLab) -> list[str]:
    with lab.turn():  # the load of our own other workers does not count
        return [*spoilers.of_machine(), *spoilers.of_settings(lab.kit)]
