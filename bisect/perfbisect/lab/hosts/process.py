"""Run a process with no input, bounded in time, output and memory, and leave none of its children behind."""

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
from perfbisect.lab.hosts.disk import check_not_full, still_there
from perfbisect.platforms import CONVENTIONS, HARDWARE, SHELL, ProcessTree, trees
from perfbisect.redaction import redact

OUTPUT_LIMIT = 64 << 20  # bytes; a verbose build log is about a hundredth of this
TOOL_TIMEOUT = 4 * 3600  # seconds; a GPU build or the conversion of a large model can take over an hour
_WATCH_PERIOD = 0.1  # seconds; rare enough not to disturb a benchmark
_LOOK_PERIOD = 0.005
_PAUSE = 2  # seconds between two of the watchdog's looks; no busy machine keeps it waiting for so long
_OF_A_FLOOD = 1 << 16  # bytes that are kept of output without end

Stop = Literal["time", "output", "memory", "cancel"]
Command = trees.Command
Watch = Callable[[psutil.Process], None]
"""Is shown the running process again and again."""

# These would point a child's git at the user's repository, or its tools at another revision's code.
_NOT_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "PYTHONHOME", "VIRTUAL_ENV", "CARGO_TARGET_DIR")


class Cancelled(Exception):
    """The process was ended because its result is no longer wanted."""


@dataclass(frozen=True)
class Finished:
    code: int
    started: float
    seconds: float
    stopped: Stop | None
    paused: bool = False
    """Whether the machine slept meanwhile, or perfbisect was suspended."""

    @property
    def fault(self) -> str | None:
        """What went wrong, worded to follow the name of the program."""
        if self.stopped == "time":
            return f"was still running after {self.seconds:.3g} s"
        if self.stopped == "output":
            return f"printed more than {OUTPUT_LIMIT >> 20} MB"
        if self.stopped == "memory":
            return "used up the machine's memory"
        if crash := CONVENTIONS.crash(self.code):
            return f"crashed ({crash})"
        return f"exited with status {self.code}" if self.code else None

    def kept_of(self, output: Path) -> bytes:
        with output.open("rb") as stream:
            return stream.read(_OF_A_FLOOD if self.stopped == "output" else OUTPUT_LIMIT)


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
        shown = as_text(command)
        self.note(f"$ {shown}", shown)
        finished, output = self._capture(command, cwd, TOOL_TIMEOUT)
        if finished.fault:
            still_there(cwd, self.log)
        if output:  # it reaches the log only now, without credentials
            self.note(output.removesuffix("\n"), shown)
        check_not_full(self.log.parent, output if finished.fault else "")
        if finished.fault:
            raise RevisionFailed(f"{what} {finished.fault}", self.log)

    def output(self, command: Command, cwd: Path, timeout: float = TOOL_TIMEOUT) -> Answer:
        """Ask a program something. What it prints is returned instead of logged."""
        finished, output = self._capture(command, cwd, timeout)
        return Answer(finished.code, output)

    def note(self, text: str, command: str = "") -> None:
        with self._open(self.log) as log:
            log.write(redact(text, [command], self.env).encode(errors="replace") + b"\n")

    def _capture(self, command: Command, cwd: Path, timeout: float) -> tuple[Finished, str]:
        with tempfile.TemporaryDirectory() as scratch:
            file = Path(scratch, "output")
            finished = replace(self, log=file).run(command, cwd, timeout)
            return finished, finished.kept_of(file).decode(errors="replace").replace("\r\n", "\n")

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
            watch = _Watchdog(tree, (out, err), timeout, self.cancel)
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
                    watch.look_back()
        if watch.stopped == "cancel":
            raise Cancelled
        check_not_full(self.log.parent)
        return Finished(code, started, seconds, watch.stopped, watch.paused)

    @staticmethod
    def _open(file: Path) -> IO[bytes]:
        file.parent.mkdir(parents=True, exist_ok=True)
        return file.open("ab", buffering=0)


def as_text(command: Command) -> str:
    return command if isinstance(command, str) else SHELL.join(command)


class _Watchdog(threading.Thread):
    """Enforces the limits, so that the caller can block on the child and time it exactly."""

    def __init__(self, tree: trees.Tree, logs: Sequence[IO[bytes]], timeout: float, cancel: threading.Event) -> None:
        super().__init__(daemon=True)
        self._tree, self._logs, self._seconds_left, self._cancel = tree, logs, timeout, cancel
        self._size_limit = self._size() + OUTPUT_LIMIT
        self._looked = time.time()  # the only clock that counts sleep on every system
        self.finished, self.killing = threading.Event(), threading.Lock()
        self.stopped: Stop | None = None
        self.paused = False

    def run(self) -> None:
        while not self.finished.wait(_WATCH_PERIOD):
            with self.killing:
                if self.finished.is_set():  # after that, its number may be another's
                    return
                self.look_back()
                if self._cancel.is_set():
                    self.stopped = "cancel"
                elif self._seconds_left < 0:
                    self.stopped = "time"
                elif HARDWARE.is_exhausted_by(self._tree.child.pid):
                    self.stopped = "memory"
                if self.stopped:
                    self._tree.kill()
                    return

    def look_back(self) -> None:
        """At what has happened since the last look. Time asleep is not held against the process."""
        before, self._looked = self._looked, time.time()
        if 0 <= (passed := self._looked - before) < _PAUSE:
            self._seconds_left -= passed
        else:
            self.paused = True
        if self._size() > self._size_limit:
            self.stopped = self.stopped or "output"

    def _size(self) -> int:
        return max(os.fstat(log.fileno()).st_size for log in self._logs)
