"""Run a process with no input, bounded in time and output, and leave none of its children behind."""

import contextlib
import os
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Literal

import psutil

from perfbisect.errors import RevisionFailed
from perfbisect.platforms import CONVENTIONS, SHELL, ProcessTree, trees
from perfbisect.redaction import redact

OUTPUT_LIMIT = 64 << 20  # bytes; a verbose build log is about a hundredth of this
TOOL_TIMEOUT = 4 * 3600  # seconds; a GPU build or the conversion of a large model can take over an hour
_WATCH_PERIOD = 0.1  # seconds; rare enough not to disturb a benchmark
_LOOK_PERIOD = 0.005

Command = trees.Command
Watch = Callable[[psutil.Process], None]
"""Is shown the running process again and again."""

# These would point a child's git at the user's repository, or its tools at another revision's code.
_NOT_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "PYTHONHOME", "VIRTUAL_ENV", "CARGO_TARGET_DIR")


_OWNER = "PERFBISECT_JOB"


def adopt_children(job: str) -> None:
    """Mark this process's children as those of `job`, and end any that a killed run of the same job left behind."""
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.pid != os.getpid() and process.environ().get(_OWNER) == job:
                process.kill()
    os.environ[_OWNER] = job


class Cancelled(Exception):
    """The process was ended because its result is no longer wanted."""


@dataclass(frozen=True)
class Finished:
    code: int
    started: float
    seconds: float
    stopped: Literal["time", "output", "cancel"] | None

    @property
    def fault(self) -> str | None:
        """What went wrong, worded to follow the name of the program."""
        if self.stopped == "time":
            return f"was still running after {self.seconds:.3g} s"
        if self.stopped == "output":
            return f"printed more than {OUTPUT_LIMIT >> 20} MB"
        if crash := CONVENTIONS.crash(self.code):
            return f"crashed ({crash})"
        return f"exited with status {self.code}" if self.code else None


@dataclass(frozen=True)
class Answer:
    code: int
    text: str


@dataclass(frozen=True)
class Shell:
    """Runs commands and appends their output to `log`."""

    log: Path
    env: Mapping[str, str] = field(default_factory=dict)
    cpus: Sequence[int] | None = None
    spare_time: bool = False
    """Use only the cores that nothing else wants."""
    cancel: threading.Event = field(default_factory=threading.Event)
    watch: Watch | None = None

    def check(self, what: str, command: Command, cwd: Path) -> None:
        """Run a step that must succeed. `what` names it in the failure: "the build"."""
        if fault := self._run_logged(command, cwd).fault:
            raise RevisionFailed(f"{what} {fault}", self.log)

    def output(self, command: Command, cwd: Path, timeout: float = TOOL_TIMEOUT) -> Answer:
        """Ask a program something. What it prints is returned instead of logged."""
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "output")
            code = replace(self, log=file).run(command, cwd, timeout).code
            return Answer(code, file.read_text("utf-8", errors="replace"))

    def note(self, line: str, command: str = "") -> None:
        with self._open(self.log) as log:
            log.write(redact(line, [command], self.env).encode(errors="surrogateescape") + b"\n")

    def _run_logged(self, command: Command, cwd: Path) -> Finished:
        """The output reaches the log only once it is without credentials."""
        shown = command if isinstance(command, str) else SHELL.join(command)
        self.note(f"$ {shown}", shown)
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "output")
            finished = replace(self, log=file).run(command, cwd, TOOL_TIMEOUT)
            if output := file.read_bytes():
                self.note(output.decode(errors="surrogateescape").removesuffix("\n"), shown)
        return finished

    def run(self, command: Command, cwd: Path, timeout: float, errors: Path | None = None) -> Finished:
        """`errors` takes standard error apart, so that it cannot land in the middle of a line of results."""
        inherited = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
        env = inherited | {"LC_ALL": "C", "PYTHONUTF8": "1"} | dict(self.env)
        # Two handles on one file would write over each other where appending is not the file's own property.
        with self._open(self.log) as out, self._open(errors) if errors else contextlib.nullcontext(out) as err:
            started, start = time.time(), time.perf_counter()
            try:
                tree = ProcessTree(trees.Launch(command, cwd, env, out, err, self.cpus, self.spare_time))
            except OSError as error:
                err.write(f"{error}\n".encode(errors="replace"))
                return Finished(127, started, 0, None)  # as a shell reports a program that it cannot start
            watch = _Watchdog(tree, (out, err), start + timeout, self.cancel)
            try:
                watch.start()
                while self.watch and tree.child.poll() is None:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        self.watch(psutil.Process(tree.child.pid))
                    time.sleep(_LOOK_PERIOD)
                code = tree.wait()
                seconds = time.perf_counter() - start
            finally:
                watch.finished.set()
                with watch.killing:
                    tree.close()
        if watch.stopped == "cancel":
            raise Cancelled
        return Finished(code, started, seconds, watch.stopped)

    @staticmethod
    def _open(file: Path) -> IO[bytes]:
        file.parent.mkdir(parents=True, exist_ok=True)
        return file.open("ab", buffering=0)


class _Watchdog(threading.Thread):
    """Enforces the limits, so that the caller can block on the child and time it exactly."""

    def __init__(self, tree: trees.Tree, logs: Sequence[IO[bytes]], deadline: float, cancel: threading.Event) -> None:
        super().__init__(daemon=True)
        self._tree, self._deadline, self._cancel = tree, deadline, cancel
        self._logs = [Path(log.name) for log in logs]
        self._size_limit = self._size() + OUTPUT_LIMIT
        self.finished, self.killing = threading.Event(), threading.Lock()
        self.stopped: Literal["time", "output", "cancel"] | None = None

    def _size(self) -> int:
        return max(log.stat().st_size for log in self._logs)

    def run(self) -> None:
        while not self.finished.wait(_WATCH_PERIOD):
            if self._cancel.is_set():
                self.stopped = "cancel"
            elif time.perf_counter() > self._deadline:
                self.stopped = "time"
            elif self._size() > self._size_limit:
                self.stopped = "output"
            if self.stopped:
                with self.killing:
                    if not self.finished.is_set():  # after that, its number may be another's
                        self._tree.kill()
                return
