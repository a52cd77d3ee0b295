"""A process with all that it starts, on Linux and macOS."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from perfbisect.platforms.trees import Launch, Tree

assert sys.platform != "win32"

_NICEST = 19
_OOM_SCORE, _HIGHEST_SCORE = Path("/proc/self/oom_score_adj"), "1000"
_scoring = threading.Lock()


class _Undertaker:
    """A shell that waits for perfbisect to end, however that happens, and then ends the groups that it left."""

    _SCRIPT = 'while read line; do groups=$line; done; for group in $groups; do kill -s KILL -- "-$group"; done'

    def __init__(self) -> None:
        self._groups: set[int] = set()
        self._lock = threading.Lock()
        self._shell: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        with self._lock:
            if self._shell is None or self._shell.poll() is not None:
                self._shell = subprocess.Popen(
                    self._SCRIPT,
                    shell=True,
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env={},
                    start_new_session=True,
                )

    def tell(self, group: int, is_running: bool) -> None:
        assert self._shell and self._shell.stdin
        with self._lock, contextlib.suppress(BrokenPipeError):
            (self._groups.add if is_running else self._groups.discard)(group)
            self._shell.stdin.write(f"{' '.join(map(str, self._groups))}\n".encode())


_undertaker = _Undertaker()


class ProcessGroup(Tree):
    def __init__(self, launch: Launch) -> None:
        _undertaker.start()
        with _pinned(launch.cpus), _first_to_go():
            self.child = launch.start(start_new_session=True)
        _undertaker.tell(self.child.pid, is_running=True)
        if launch.spare_time:
            with contextlib.suppress(psutil.Error):
                psutil.Process(self.child.pid).nice(_NICEST)
            # Linux can share time equally between sessions, whatever the niceness of the processes in them.
            with contextlib.suppress(OSError):
                Path(f"/proc/{self.child.pid}/autogroup").write_text(str(_NICEST))

    def wait(self) -> int:
        return self.child.wait()

    def kill(self) -> None:
        """End the child's process group, and the descendants that have their own, as Ninja's jobs do."""
        if self.child.returncode is None:
            with contextlib.suppress(psutil.Error):
                root = psutil.Process(self.child.pid)
                root.suspend()  # so that it starts no more
                for process in root.children(recursive=True):
                    with contextlib.suppress(psutil.Error):
                        process.kill()
        with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
            os.killpg(self.child.pid, signal.SIGKILL)

    def close(self) -> None:
        super().close()
        _undertaker.tell(self.child.pid, is_running=False)


@contextlib.contextmanager
def _first_to_go() -> Iterator[None]:
    """If Linux must end a process for lack of memory, it takes a child that inherited this, and not the user's work."""
    with _scoring, contextlib.ExitStack() as afterwards:
        with contextlib.suppress(OSError):  # another system, or a sandbox
            usual = _OOM_SCORE.read_text()
            _OOM_SCORE.write_text(_HIGHEST_SCORE)
            afterwards.callback(_OOM_SCORE.write_text, usual)
        yield


@contextlib.contextmanager
def _pinned(cpus: Sequence[int] | None) -> Iterator[None]:
    """A child inherits this thread's affinity, so it is in force before the child starts threads of its own."""
    with contextlib.ExitStack() as afterwards:
        if sys.platform == "linux" and cpus is not None:
            afterwards.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
            os.sched_setaffinity(0, cpus)
        yield
