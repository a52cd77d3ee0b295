"""The lab of this machine."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from perfbisect.errors import RevisionFailed
from perfbisect.lab.benchmarks import ROLES, Workload, benchmarks_for
from perfbisect.lab.builders import QUANTIZE, Build, Builds, NoProgram, Wanted
from perfbisect.lab.builders.toolchain import Toolchain
from perfbisect.lab.cache import key_of
from perfbisect.lab.hosts import machine
from perfbisect.lab.hosts.disk import relying_on
from perfbisect.lab.hosts.process import Shell
from perfbisect.lab.hosts.turns import turn
from perfbisect.lab.kit import Kit
from perfbisect.lab.lab import FIRST_TIMEOUT, Choices, EndFailed, Errand, Lab, Measured, Ready, Subject, TooSlow
from perfbisect.lab.models import ModelFile, Revision
from perfbisect.lab.pruning import make_room
from perfbisect.lab.stopwatch import Stopwatch
from perfbisect.lab.surroundings import Surroundings

_MOST_DELETIONS = 3  # of the cache, in the middle of one step
_MOST_REMADE = 3  # beyond this, it is the benchmark itself that keeps changing its files
_SHARE_FOR_CHECKS = 0.005  # of the time, for each subject

T = TypeVar("T")
P = ParamSpec("P")


class LocalLab(Lab):
    def __init__(self, kit: Kit, ends: Sequence[str], cancel: threading.Event) -> None:
        super().__init__(kit, ends, cancel)
        assert isinstance(kit.toolchain, Toolchain)
        self.kit, settings = kit, kit.settings
        try:
            self.builds = Builds(
                settings, kit.checkouts, kit.home, kit.toolchain, kit.build_files, ends, kit.progress.event
            )
        except RevisionFailed as failure:
            raise EndFailed(ends[0], failure) from None
        self._surroundings = Surroundings(settings, kit.checkouts.repository.work_tree)
        self._waited: dict[str, float] = {}
        self._lent: dict[str, ModelFile] = {}
        self._next_check: dict[Subject, float] = {}
        self._remade: Counter[Subject] = Counter()
        self._has_run: set[Path] = set()

    @property
    def choices(self) -> Choices:
        return Choices(self.benchmark.role, self._models.route if self._models else None)

    @property
    def workload(self) -> Workload:
        settings = self._settings
        threads = settings.threads or machine.default_threads(settings.cpus)
        return Workload(settings.n_prompt, settings.n_gen, settings.batch_size, threads)

    @property
    def wanted(self) -> Wanted:
        return Wanted(self.benchmark.role, bool(self._models and self._models.wants_quantizer), ROLES)

    def turn(self) -> AbstractContextManager[None]:
        return turn(
            self.cancel, lambda: self.kit.progress.step("Waiting for another perfbisect process to take a break")
        )

    def open(self, spare: Sequence[str] = ()) -> dict[str, str]:
        return self._making(self._open)

    def prepare(self, subjects: Sequence[Subject], spare: Sequence[str] = ()) -> dict[Subject, Ready | RevisionFailed]:
        """Nothing is left running."""
        if all(subject in self._ready for subject in subjects):
            return {subject: self._ready[subject] for subject in subjects}
        return self._making(lambda: self._prepare(subjects, spare))

    def build(self, sha: str) -> Build:
        """Without the model file."""
        return self._making(lambda: self.builds.obtain(sha, self.wanted, self._shell(sha, "build")))

    def lend(self, sha: str, model: ModelFile) -> None:
        """The commit's model file, as another machine made it."""
        self._lent[sha] = model

    def on_host(self, function: Callable[Concatenate["LocalLab", P], T], *arguments: P.args, **named: P.kwargs) -> T:
        return function(self, *arguments, **named)

    def run_log(self, sha: str) -> Path:
        return self._shell(sha, "run").log

    def kept(self, shas: Collection[str]) -> dict[str, str]:
        kept = {sha: self.builds.kept(sha, self.wanted) for sha in self.builds.kept_commits() & set(shas)}
        model = self._models.fixed_file if self._models else None
        unknown_model = self._models is not None and model is None
        return {sha: sha if unknown_model else self._identity(build, model) for sha, build in kept.items() if build} | {
            s.sha: ready.identity for s, ready in self._ready.items() if s.sha in kept and not s.model_of
        }

    def measure(self, errand: Errand) -> Measured:
        """What goes wrong is the revision's fault only if its build and its model file are whole."""
        with self.turn():
            try:
                measured = self._measure(errand)
            except RevisionFailed:
                if not self._discard_damaged(errand.subject) and not errand.second_chance:
                    raise
            else:
                if measured.rates is not None or not self._discard_damaged(errand.subject):
                    return measured
            return self._measure(errand)

    def _measure(self, errand: Errand) -> Measured:
        subject, start = errand.subject, time.monotonic()
        # A program that has lost a plug-in may still run, and only be slower.
        if start > self._next_check.get(subject, 0) and self._remade[subject] < _MOST_REMADE:
            self._discard_damaged(subject, thorough=False)
            self._next_check[subject] = start + (time.monotonic() - start) / _SHARE_FOR_CHECKS
        ready = self.ready(subject)
        return self._run(errand, ready.build, ready.model.path if ready.model else None)

    def _run(self, errand: Errand, build: Build, model: Path | None) -> Measured:
        shell = self._shell(errand.subject.sha, "run")
        shell = replace(shell, env=self._surroundings.variables(build), cpus=self._settings.cpus)
        with self.turn(), self.kit.bench_files.watched():
            measured = Stopwatch(self.benchmark, shell).run(errand, build, model)
        if build.source not in self._has_run and (entry := self.home.entry_of(build.source)):
            self._has_run.add(build.source)
            entry.excuse_changes()  # what a benchmark writes in its checkout is no damage
        return measured

    def _discard_damaged(self, subject: Subject, thorough: bool = True) -> bool:
        """Whether there was anything to discard. It is made again when it is next needed."""
        ready = self._ready.get(subject)
        damaged = [entry for entry in self.entries(ready) if entry.facts(thorough) is None] if ready else []
        for entry in damaged:
            self.kit.progress.event(f"Making {entry.folder} again, since it is damaged or gone")
            entry.remove()
            self._remade[subject] += 1
            self._has_run.clear()
            self._ready.clear()  # others may share the model file
            self._lent = {sha: model for sha, model in self._lent.items() if model.path.exists()}
        return bool(damaged)

    def _making(self, work: Callable[[], T]) -> T:
        """Work that fills the cache, which somebody may delete meanwhile."""
        with self.turn():
            make_room(self.home)
            self._next_check.clear()
            for _ in range(_MOST_DELETIONS):
                try:
                    return work()
                except FileNotFoundError as error:
                    if not Path(str(error.filename)).is_relative_to(self.home.cache):
                        raise
            return work()

    def _open(self) -> dict[str, str]:
        for benchmark in benchmarks_for(self._settings):
            self.benchmark = benchmark
            builds = self._build(self._ends, ())
            if not any(isinstance(build, NoProgram) for build in builds.values()):
                break
        ends = {sha: build for sha, build in builds.items() if isinstance(build, Build)}
        for sha, build in builds.items():
            if isinstance(build, RevisionFailed):
                raise EndFailed(sha, build)
        role = self.benchmark.role
        names = dict.fromkeys(end.programs[role.name].name for end in ends.values() if role)
        chosen = {
            "builder": " then ".join(dict.fromkeys(end.builder for end in ends.values())),
            "benchmark": ", ".join(filter(None, [" then ".join(names), self.benchmark.description])),
        }
        if self._models:
            try:
                route = self._models.choose_route([self._revision(sha, end) for sha, end in ends.items()])
            except RevisionFailed as failure:
                raise EndFailed(failure.sha or self._ends[0], failure) from None
            chosen |= {"model": self._models.description, "conversion": route}
        return chosen

    def _prepare(self, subjects: Sequence[Subject], spare: Sequence[str]) -> dict[Subject, Ready | RevisionFailed]:
        missing = [subject for subject in subjects if subject not in self._ready]
        builds = self._build(list({sha: 0 for s in missing for sha in (s.sha, s.model_of) if sha}), spare)
        outcomes: dict[Subject, Ready | RevisionFailed] = {}
        for subject in subjects:
            try:
                if subject in missing:
                    self._ready[subject] = self._assemble(subject, builds)
                outcomes[subject] = self._ready[subject]
            except RevisionFailed as failure:
                outcomes[subject] = failure
        return outcomes

    def _shell(self, sha: str, kind: str) -> Shell:
        return Shell(self.home.logs / f"{sha[:12]}-{self.builds.key[:6]}-{kind}.log", cancel=self.cancel)

    def _build(self, shas: Sequence[str], spare: Sequence[str]) -> dict[str, Build | RevisionFailed]:
        def obtain(sha: str, shell: Shell) -> Build | RevisionFailed:
            if alone and failed_ends and sha in self._ends:  # the earlier one is reported, and stops the job
                return failed_ends[0]
            try:
                return self.builds.obtain(sha, self.wanted, shell)
            except RevisionFailed as failure:
                if sha in self._ends and not isinstance(failure, NoProgram):
                    failed_ends.append(failure)
                return failure

        failed_ends: list[RevisionFailed] = []
        kept = {sha: build for sha in shas if (build := self.builds.kept(sha, self.wanted))}
        if not (needed := [sha for sha in shas if sha not in kept]):
            return {**kept}
        # A user's own command may write to one place whichever checkout it is in.
        alone = self._settings.build is not None
        start, enough = time.monotonic(), threading.Event()
        with ThreadPoolExecutor(1 if alone else len(needed) + len(spare)) as pool:
            try:
                futures = {sha: pool.submit(obtain, sha, self._shell(sha, "build")) for sha in needed}
                for sha in () if alone else set(spare) - set(shas):
                    pool.submit(obtain, sha, replace(self._shell(sha, "build"), spare_time=True, cancel=enough))
                built = {sha: kept.get(sha) or futures[sha].result() for sha in shas}
            except FileNotFoundError:
                raise  # the others may finish, since it is all tried again
            except BaseException:
                self.cancel.set()
                raise
            finally:
                enough.set()
        self._waited |= dict.fromkeys(needed, (time.monotonic() - start) / len(needed))
        return built

    def _assemble(self, subject: Subject, builds: Mapping[str, Build | RevisionFailed]) -> Ready:
        def built(sha: str) -> Build:
            if isinstance(build := builds[sha], RevisionFailed):
                raise build
            return build

        start, build, owner = time.monotonic(), built(subject.sha), subject.model_of or subject.sha
        model = self._lent.get(owner)
        if self._models and not model:
            model = self._models.file_for(self._revision(owner, built(owner)))
        seconds = self._waited.get(subject.sha, build.seconds) + time.monotonic() - start
        return Ready(build, model, self._identity(build, model), seconds)

    def _identity(self, build: Build, model: ModelFile | None) -> str:
        role = self.benchmark.role
        return key_of(build.programs[role.name].identity if role else build.source, model and model.digest)

    def _revision(self, sha: str, build: Build) -> Revision:
        def try_model(file: Path) -> None:
            brief = replace(self.workload, n_prompt=2, n_gen=1)
            with relying_on(build.source, file):
                measured = self._run(Errand(Subject(sha), brief, self._settings.timeout or FIRST_TIMEOUT), build, file)
            if measured.rates is None:
                raise TooSlow("the benchmark timed out", self.run_log(sha))

        quantizer = build.programs.get(QUANTIZE.name)
        command, identity = (quantizer.command, quantizer.identity) if quantizer else (None, None)
        return Revision(sha, command, identity, try_model, self._shell(sha, "model"))
