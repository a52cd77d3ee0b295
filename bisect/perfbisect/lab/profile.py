"""Where a benchmark spends its time, by Linux's perf or by py-spy."""

import contextlib
import re
import sys
import tempfile
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from perfbisect.errors import RevisionFailed
from perfbisect.lab.benchmarks import Workload
from perfbisect.lab.builders.toolchain import find_tool
from perfbisect.lab.cache import Shelf, key_of
from perfbisect.lab.hosts.process import Shell
from perfbisect.lab.lab import Errand, Lab, Subject

Stack = tuple[str, ...]
"""Functions, outermost first."""

IDENTIFIER = re.compile(r"[A-Za-z_]\w*")
_KERNEL = 1 << 63  # addresses from here on are the kernel's
_INTERPRETER = "_PyEval_EvalFrameDefault"
_FRAME = re.compile(r"^\s*([0-9a-f]+) (.+)$", re.MULTILINE)
_CLONE = re.compile(r"(?: \[clone [^]]*\]|\.(?:isra|part|constprop|cold|lto_priv|llvm|_omp_fn)(?:\.\d+)?)+$")


class Profiler(ABC):
    name: ClassVar[str]
    to_install: ClassVar[str]
    to_permit: ClassVar[str]
    fastest: ClassVar[int]
    """The most samples a second that leave the program undisturbed."""

    def __init__(self, callers: bool = True) -> None:
        self.path = find_tool(self.name)
        self._callers = callers

    def record(
        self, lab: Lab, subject: Subject, workload: Workload, timeout: float, frequency: int
    ) -> dict[Stack, float] | None:
        """The CPU seconds of each stack, over one run. None if the profiler could not record."""
        seconds: dict[Stack, float] = defaultdict(float)
        with tempfile.TemporaryDirectory() as scratch:
            data, frequency = Path(scratch, "profile"), min(frequency, self.fastest)
            with contextlib.suppress(RevisionFailed):  # py-spy can fail after it has written everything
                errand = Errand(subject, workload, timeout, under=self._command(data, frequency), second_chance=False)
                if lab.measure(errand).rates is None:
                    return None
            for stack, samples in self._read(data) if data.exists() else ():
                seconds[stack] += samples / frequency
            return dict(seconds) if data.exists() else None

    @abstractmethod
    def _command(self, data: Path, frequency: int) -> list[str]: ...

    @abstractmethod
    def _read(self, data: Path) -> Iterator[tuple[Stack, int]]: ...


class Perf(Profiler):
    name = "perf"
    to_install = (
        "Install Linux's perf: the package is linux-perf on Debian, linux-tools-generic on Ubuntu, perf on Fedora."
    )
    to_permit = "Allow it with `sudo sysctl kernel.perf_event_paranoid=1`."
    fastest = 1999

    def _command(self, data: Path, frequency: int) -> list[str]:
        # The software clock works in virtual machines, which often lack hardware counters.
        # Release builds keep no frame pointers, so callers come from copies of the stack.
        event = ["--event=cpu-clock", "--call-graph=dwarf,16384"] if self._callers else ["--event=cpu-clock:u"]
        lean = ["--no-buildid", "--no-buildid-cache", "--no-bpf-event", "--quiet"]
        return [str(self.path), "record", *event, f"--freq={frequency}", *lean, f"--output={data}", "--"]

    def _read(self, data: Path) -> Iterator[tuple[Stack, int]]:
        script = [str(self.path), "script", "--fields=ip,sym", "--no-inline", f"--input={data}"]
        text = Shell(data.with_name("log")).output(script, data.parent).text
        for sample in text.split("\n\n" if self._callers else "\n"):
            frames = [(int(address, 16), symbol) for address, symbol in _FRAME.findall(sample)]
            stack = [_tidy(symbol) for address, symbol in reversed(frames) if address < _KERNEL]
            if _INTERPRETER in stack:  # its frames are many, and all alike
                stack[: len(stack) - stack[::-1].index(_INTERPRETER) - (stack[-1] == _INTERPRETER)] = ["[Python]"]
            if frames:
                yield (*stack, "[kernel]") if frames[0][0] >= _KERNEL else tuple(stack), 1


class PySpy(Profiler):
    name = "py-spy"
    to_install = "Install py-spy: `pip install py-spy`."
    to_permit = "It needs the right to inspect its child: sudo on macOS, --cap-add SYS_PTRACE in a container."
    fastest = 199

    def _command(self, data: Path, frequency: int) -> list[str]:
        style = ["--format=raw", "--subprocesses", "--nolineno", "--nonblocking"]
        # It gives up unless it finds an interpreter at once, so an idle one starts the benchmark.
        parent = [sys.executable, "-I", "-S", "-c", "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"]
        return [str(self.path), "record", *style, f"--rate={frequency}", f"--output={data}", "--", *parent]

    def _read(self, data: Path) -> Iterator[tuple[Stack, int]]:
        for line in data.read_text(errors="replace").splitlines():
            frames, _, samples = line.rpartition(" ")
            # A process's frame holds its id and its command line, with any semicolons. The first is our own.
            processes, _, stack = frames.rpartition('";')
            if stack and processes.count("process ") > 1:
                yield tuple(stack.split(";")), int(samples)


def self_times(stacks: Mapping[Stack, float]) -> dict[str, float]:
    seconds: dict[str, float] = defaultdict(float)
    for stack, spent in stacks.items():
        seconds[stack[-1]] += spent
    return dict(seconds)


def kept_self_times(lab: Lab, subject: Subject, workload: Workload, timeout: float, shelf: Shelf) -> dict[str, float]:
    """Of one run, taken once. Empty where perf is missing or not permitted."""
    if not (perf := Perf(callers=False)).path:
        return {}
    key = key_of(lab.ready(subject).identity, workload)
    return shelf.obtain(key, lambda _: self_times(perf.record(lab, subject, workload, timeout, perf.fastest) or {}))[1]


def source_names(symbol: str) -> tuple[str, ...]:
    """("Tile", "run") for `(anonymous namespace)::Tile<8, float>::run(int) [clone .isra.0]`."""
    while (shorter := re.sub(r"<[^<>]*>|\([^()]*\)|\[[^\[\]]*\]", "", symbol)) != symbol:
        symbol = shorter
    parts = symbol.partition(".")[0].strip().rpartition(" ")[2].split("::")
    return tuple(part for part in parts[-2:] if IDENTIFIER.fullmatch(part))


def _tidy(symbol: str) -> str:
    """The name in the source, without what the compiler adds, which differs between builds."""
    symbol = _CLONE.sub("", symbol.strip())
    if symbol.startswith("__pyx_f_"):  # Cython puts the module's name first, each part after its length
        symbol = symbol.removeprefix("__pyx_f_")
        while length := re.match(r"\d+", symbol):
            symbol = symbol[length.end() + int(length[0]) + 1 :]
    return symbol
