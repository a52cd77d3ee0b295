"""What a system tells about its processor."""

import re
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import ClassVar

import psutil

PERFORMANCE, EFFICIENCY = "performance", "efficiency"
_PATIENCE = 30  # seconds; a GPU's driver may have to start first, and a broken one never answers


@dataclass(frozen=True)
class Core:
    """A physical one."""

    cpus: frozenset[int]
    kind: str = PERFORMANCE
    node: int = 0


class Hardware(ABC):
    pins: ClassVar[bool] = True
    """Whether a process can be kept on chosen CPUs."""

    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def flags(self) -> Collection[str]:
        """The instruction sets, by Linux's names for them."""

    @abstractmethod
    def cores(self) -> list[Core]:
        """Those that this process may use. Empty if the system does not tell."""

    @abstractmethod
    def cache_bytes(self) -> int:
        """The size of the largest CPU cache, or 0 if the system does not tell."""

    @abstractmethod
    def governor(self) -> str:
        """The policy that sets the clock. Empty if the system does not tell."""

    @abstractmethod
    def allowed_cpus(self) -> set[int]: ...

    def gpus(self) -> list[tuple[str, str]]:
        """Each card, with its driver's version unless that comes with the system."""
        said = ask("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader")
        return re.findall(r"^(.+), ([\d.]+)$", said, re.MULTILINE)

    def most_threads(self, cpus: Collection[int] | None = None) -> int:
        """How many threads can run at the same moment on `cpus`."""
        return len(cpus or self.allowed_cpus())

    def default_threads(self, cpus: Collection[int] | None = None) -> int:
        """The physical cores among `cpus`, without efficiency cores: a barrier is as slow as its slowest thread."""
        cores = [core for core in self.cores() if not cpus or not core.cpus.isdisjoint(cpus)]
        return sum(core.kind != EFFICIENCY for core in cores) or len(cores) or self.most_threads(cpus)

    def free_memory(self) -> int:
        """The bytes that a benchmark can have."""
        return psutil.virtual_memory().available

    def is_exhausted_by(self, pid: int) -> bool:
        """Whether a process and its children must be ended before the machine hangs. Most systems see to that."""
        return False


def ask(*command: str) -> str:
    """What a tool of the system prints. Empty if it is missing or hangs."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False, timeout=_PATIENCE)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout.decode(errors="replace")


def within(cores: Iterable[Core], allowed: Collection[int]) -> list[Core]:
    return [Core(cpus, core.kind, core.node) for core in cores if (cpus := core.cpus.intersection(allowed))]
