"""Gets revisions ready, and measures them."""

import contextlib
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from perfbisect.errors import RevisionFailed
from perfbisect.lab.benchmarks import WALL, Benchmark, Workload, benchmarks_for
from perfbisect.lab.builders import Build, Builds, NoProgram, Role, Wanted
from perfbisect.lab.builders.toolchain import Toolchain
from perfbisect.lab.cache import key_of
from perfbisect.lab.hosts import machine
from perfbisect.lab.hosts.process import Shell, Watch
from perfbisect.lab.hosts.turns import turn
from perfbisect.lab.kit import Kit
from perfbisect.lab.models import ModelFile, Revision, Route
from perfbisect.lab.surroundings import Surroundings
from perfbisect.platforms import SHELL
from perfbisect.readers import Unreadable, decode
from perfbisect.redaction import redact
from perfbisect.search import TimedOut, Timing

FIRST_TIMEOUT = 1800  # seconds for a run of unknown length; a 7B model on a slow laptop needs a few hundred
_ROLE_NAMES = {"bench": "llama-bench's protocol", "cli": "llama-cli's protocol", None: "the --bench command"}

T = TypeVar("T")
P = ParamSpec("P")


@dataclass(frozen=True)
class Subject:
    """A revision's program, with its own model file or with that of the revision `model_of`."""

    sha: str
    model_of: str | None = None


@dataclass(frozen=True)
class Ready:
    build: Build
    model: ModelFile | None
    identity: str
    """Equal for subjects that cannot differ in speed."""
    seconds: float
    """What getting ready costs from cold."""


@dataclass(frozen=True)
class Measured:
    started: float
    seconds: float
    rates: Mapping[str, float] | None
    """None after a timeout."""
    device: str = ""

    def observation(self, commit: int, tag: str) -> Timing | TimedOut:
        if self.rates is None:
            return TimedOut(commit, tag, self.started, self.seconds)
        return Timing(commit, tag, self.started, self.seconds, self.rates)


class UnreadableOutput(RevisionFailed):
    """The benchmark ran, and gave no usable number."""


class TooSlow(RevisionFailed):
    """The benchmark reached the limit for one run."""


class EndFailed(Exception):
    def __init__(self, sha: str, failure: RevisionFailed, lab: "Lab | None" = None) -> None:
        """`lab` tells two sides apart that are one revision under different settings."""
        self.sha, self.failure, self.lab = sha, failure, lab


@dataclass(frozen=True)
class Choices:
    """What the ends decided, and every machine must keep to."""

    role: Role | None
    route: Route | None


class Lab(ABC):
    """For the revisions between some ends, which decide the builder, the protocol and the route to the model file."""

    def __init__(self, kit: Kit, ends: Sequence[str], cancel: threading.Event) -> None:
        self.home, self.cancel = kit.home, cancel
        self._settings, self._models, self._ends = kit.settings, kit.models, ends
        self.benchmark: Benchmark = benchmarks_for(kit.settings)[0]
        self._ready: dict[Subject, Ready] = {}

    @abstractmethod
    def open(self, spare: Sequence[str] = ()) -> dict[str, str]:
        """Get the ends ready. Returns what was chosen, for the report."""

    @property
    @abstractmethod
    def workload(self) -> Workload:
        """The one that the user asked for."""

    @abstractmethod
    def prepare(self, subjects: Sequence[Subject], spare: Sequence[str] = ()) -> dict[Subject, Ready | RevisionFailed]:
        """Build and convert. Idle cores may work on `spare` meanwhile."""

    @abstractmethod
    def kept(self, shas: Collection[str]) -> dict[str, str]:
        """The identities of those commits that need no build."""

    @abstractmethod
    def measure(
        self,
        subject: Subject,
        workload: Workload,
        timeout: float,
        metrics: Collection[str],
        under: Sequence[str] = (),
        watch: Watch | None = None,
        tries: int = 1,
    ) -> Measured:
        """Run the benchmark once, `under` a profiler if one is given. It must yield all of `metrics`."""

    @abstractmethod
    def on_host(self, function: Callable[Concatenate["LocalLab", P], T], *arguments: P.args, **named: P.kwargs) -> T:
        """Call a function where the programs run, with the ends ready there."""

    def run_log(self, sha: str) -> Path | None:
        """The output of the commit's latest run, if that is at hand."""
        return None

    @property
    def build_folders(self) -> set[Path]:
        """Of the subjects that are ready."""
        return {ready.build.source for ready in self._ready.values()}

    def is_ready(self, subject: Subject) -> bool:
        return subject in self._ready or subject.sha in self._ends

    def ready(self, subject: Subject) -> Ready:
        outcome = self.prepare([subject])[subject]
        if isinstance(outcome, RevisionFailed):
            raise outcome
        return outcome


class LocalLab(Lab):
    """On this machine."""

    def __init__(self, kit: Kit, ends: Sequence[str], cancel: threading.Event) -> None:
        super().__init__(kit, ends, cancel)
        assert isinstance(kit.toolchain, Toolchain)
        self.kit, settings = kit, kit.settings
        try:
            self.builds = Builds(settings, kit.checkouts, kit.home, kit.toolchain, ends)
        except RevisionFailed as failure:
            raise EndFailed(ends[0], failure) from None
        self._surroundings = Surroundings(settings, kit.checkouts.repository.work_tree)
        self._waited: dict[str, float] = {}
        self._lent: dict[str, ModelFile] = {}

    @property
    def choices(self) -> Choices:
        return Choices(self.benchmark.role, self._models.route if self._models else None)

    @choices.setter
    def choices(self, choices: Choices) -> None:
        self.benchmark = next(each for each in benchmarks_for(self._settings) if each.role == choices.role)
        if self._models:
            self._models.route = choices.route

    def open(self, spare: Sequence[str] = ()) -> dict[str, str]:
        with turn(self.cancel):
            return self._open()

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
        names = dict.fromkeys(p.path.name for end in ends.values() for r, p in end.programs.items() if r != "quantize")
        chosen = {
            "builder": " then ".join(dict.fromkeys(end.builder for end in ends.values())),
            "benchmark": ", ".join(filter(None, [" then ".join(names), _ROLE_NAMES[self.benchmark.role]])),
        }
        if self._models:
            try:
                route = self._models.choose_route([self._revision(sha, end) for sha, end in ends.items()])
            except RevisionFailed as failure:
                raise EndFailed(failure.sha or self._ends[0], failure) from None
            chosen |= {"model": self._models.description, "conversion": route}
        return chosen

    @property
    def workload(self) -> Workload:
        settings = self._settings
        threads = settings.threads or machine.default_threads(settings.cpus)
        return Workload(settings.n_prompt, settings.n_gen, settings.batch_size, threads)

    def prepare(self, subjects: Sequence[Subject], spare: Sequence[str] = ()) -> dict[Subject, Ready | RevisionFailed]:
        """Nothing is left running."""
        if not (missing := [subject for subject in subjects if subject not in self._ready]):
            return {subject: self._ready[subject] for subject in subjects}
        with turn(self.cancel):
            return self._prepare(subjects, missing, spare)

    def _prepare(
        self, subjects: Sequence[Subject], missing: Sequence[Subject], spare: Sequence[str]
    ) -> dict[Subject, Ready | RevisionFailed]:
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

    def build(self, sha: str) -> Build:
        """Without the model file."""
        with turn(self.cancel):
            return self.builds.obtain(sha, self.wanted, self._shell(sha, "build"))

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

    def measure(
        self,
        subject: Subject,
        workload: Workload,
        timeout: float,
        metrics: Collection[str],
        under: Sequence[str] = (),
        watch: Watch | None = None,
        tries: int = 1,
    ) -> Measured:
        ready = self.ready(subject)
        model = ready.model.path if ready.model else None
        run = partial(self._run, subject.sha, ready.build, model, workload, timeout, metrics, under, watch)
        with turn(self.cancel):
            for _ in range(tries - 1):
                with contextlib.suppress(RevisionFailed):
                    return run()
            return run()

    @property
    def wanted(self) -> Wanted:
        return Wanted(self.benchmark.role, bool(self._models and self._models.wants_quantizer))

    def _shell(self, sha: str, kind: str) -> Shell:
        return Shell(self.home.logs / f"{sha[:12]}-{self.builds.key[:6]}-{kind}.log", cancel=self.cancel)

    def _build(self, shas: Sequence[str], spare: Sequence[str]) -> dict[str, Build | RevisionFailed]:
        def obtain(sha: str, shell: Shell) -> Build | RevisionFailed:
            try:
                return self.builds.obtain(sha, self.wanted, shell)
            except RevisionFailed as failure:
                return failure

        needed = [sha for sha in shas if not self.builds.kept(sha, self.wanted)]
        if not needed:
            return {sha: obtain(sha, self._shell(sha, "build")) for sha in shas}
        # A user's own command may write to one place whichever checkout it is in.
        alone = self._settings.build is not None
        start, enough = time.monotonic(), threading.Event()
        with ThreadPoolExecutor(1 if alone else len(shas) + len(spare)) as pool:
            try:
                futures = {sha: pool.submit(obtain, sha, self._shell(sha, "build")) for sha in shas}
                for sha in () if alone else set(spare) - set(shas):
                    pool.submit(obtain, sha, replace(self._shell(sha, "build"), spare_time=True, cancel=enough))
                built = {sha: future.result() for sha, future in futures.items()}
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
        return key_of(build.programs[role].identity if role else build.source, model and model.digest)

    def _revision(self, sha: str, build: Build) -> Revision:
        def try_model(file: Path) -> None:
            brief = replace(self.workload, n_prompt=2, n_gen=1)
            measured = self._run(sha, build, file, brief, self._settings.timeout or FIRST_TIMEOUT, ())
            if measured.rates is None:
                raise TooSlow("the benchmark timed out", self.run_log(sha))

        quantizer = build.programs.get("quantize")
        command, identity = ((str(quantizer.path),), quantizer.identity) if quantizer else (None, None)
        return Revision(sha, command, identity, try_model, self._shell(sha, "model"))

    def _run(
        self,
        sha: str,
        build: Build,
        model: Path | None,
        workload: Workload,
        timeout: float,
        metrics: Collection[str],
        under: Sequence[str] = (),
        watch: Watch | None = None,
    ) -> Measured:
        command = self.benchmark.command(build, model, workload)
        shown = command if isinstance(command, str) else SHELL.join(command)
        if under:
            command = [*under, *(SHELL.arguments(command) if isinstance(command, str) else command)]
        shell = replace(self._shell(sha, "run"), env=self._surroundings.variables(build), cpus=self._settings.cpus)
        with tempfile.TemporaryDirectory() as scratch:
            out, err = Path(scratch, "out"), Path(scratch, "err")
            finished = replace(shell, log=out, watch=watch).run(command, build.source, timeout, errors=err)
            output = "\n".join(decode(file.read_bytes()) for file in (err, out))
        shell.log.parent.mkdir(parents=True, exist_ok=True)
        shell.log.write_text(redact(f"$ {shown}\n{output}", [shown], shell.env), errors="replace")
        if finished.stopped == "time":
            return Measured(finished.started, finished.seconds, None)
        if finished.fault:
            raise RevisionFailed(f"the benchmark {finished.fault}", shell.log)
        rates = {WALL: 1 / finished.seconds}
        try:
            if self._settings.metric != (WALL,):
                rates |= self.benchmark.rates(output, workload)
            if missing := [metric for metric in metrics if metric not in rates]:
                raise Unreadable(f"it has no rate for {missing[0]}")
        except Unreadable as cause:
            reason = redact(f"the benchmark's output cannot be read: {cause}", [shown], shell.env)
            raise UnreadableOutput(reason, shell.log) from None
        return Measured(finished.started, finished.seconds, rates, self.benchmark.device(output))
