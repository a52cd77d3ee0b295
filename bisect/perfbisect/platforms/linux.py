"""Linux, which describes itself in /proc and /sys. The engine reads those too, and its answers are used here."""

import contextlib
import os
import re
import sys
from collections.abc import Collection
from pathlib import Path

import psutil

from perfbisect.platforms.conventions import Conventions
from perfbisect.platforms.hardware import EFFICIENCY, PERFORMANCE, Core, Hardware
from perfbisect_engine import cpus as engine
from perfbisect_engine.cpus import read_text

_RESERVE = 0.02  # of the memory, with swap counted as free: swapping may be the very slowdown that is sought
_GREEDY = 0.25  # of the memory; a process that holds less is not why it ran out


class LinuxConventions(Conventions):
    if sys.platform == "linux":

        def forget_pages(self, file: Path) -> bool:
            with file.open("rb") as stream:
                os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            return True


class LinuxHardware(Hardware):
    def __init__(self, system: Path = engine.SYSTEM) -> None:
        self._system = system

    def name(self) -> str:
        return engine.cpu_name()

    def flags(self) -> Collection[str]:
        return engine.cpu_flags()

    def cores(self) -> list[Core]:
        if not self._system.exists():
            return []
        allowed = self.allowed_cpus()
        fast = engine.fast_cores(allowed, self._system)
        nodes = {cpu: index for index, node in enumerate(engine.numa_nodes(allowed, self._system)) for cpu in node}
        return [
            Core(cpus, EFFICIENCY if cpus.isdisjoint(fast) else PERFORMANCE, nodes.get(min(cpus), 0))
            for cpus in sorted({self._siblings(cpu) & allowed for cpu in allowed}, key=min)
        ]

    def _siblings(self, cpu: int) -> frozenset[int]:
        listed = read_text(self._system / f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return frozenset([cpu, *(engine.parse_cpus(listed) if listed else ())])

    def cache_bytes(self) -> int:
        return engine.cache_bytes()

    def governor(self) -> str:
        files = self._system.glob("devices/system/cpu/cpufreq/policy*/scaling_governor")
        return ", ".join(sorted({name for file in files if (name := read_text(file))}))

    def gpus(self) -> list[tuple[str, str]]:
        """Only a card that can compute has a render node, so a server's bare display chip is left out."""
        nodes = (read_text(file) for file in self._system.glob("class/drm/renderD*/device/uevent"))
        cards = (re.findall(r"^(?:DRIVER|PCI_ID)=(.+)", node, re.MULTILINE) for node in nodes)
        return super().gpus() + [(" ".join(card), "") for card in cards if card and "nvidia" not in card]

    def allowed_cpus(self) -> set[int]:
        return engine.allowed_cpus()

    def is_exhausted_by(self, pid: int) -> bool:
        """Linux ends a process only after it has evicted every other program's code, which can take minutes."""
        memory = psutil.virtual_memory()
        if memory.available > (reserve := _RESERVE * memory.total) or psutil.swap_memory().free > reserve:
            return False
        with contextlib.suppress(psutil.Error):
            usage = [each.memory_info() for each in (psutil.Process(pid), *psutil.Process(pid).children(True))]
            return bool(sum(each.rss - getattr(each, "shared", 0) for each in usage) > _GREEDY * memory.total)
        return False

    # These three stay within a container's limits.

    def most_threads(self, cpus: Collection[int] | None = None) -> int:
        return engine.most_threads(cpus, self._system)

    def default_threads(self, cpus: Collection[int] | None = None) -> int:
        return engine.default_threads(cpus, self._system)

    def free_memory(self) -> int:
        limit = read_text(self._system / "fs/cgroup/memory.max")
        return min(super().free_memory(), int(limit) if limit.isdigit() else sys.maxsize)
