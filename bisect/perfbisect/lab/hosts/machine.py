"""What this machine is, and how many threads it can keep busy."""

import math
import os
import platform
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from perfbisect.errors import SettingsError

_SYSTEM = Path("/sys")
_NOTABLE = ("avx", "avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_int8", "asimd", "asimddp", "i8mm", "sve")
_FAST_CORE = 0.7  # of the best core's capacity; Arm's efficiency cores rate under half


@dataclass(frozen=True)
class Machine:
    cpu: str
    instruction_sets: tuple[str, ...]
    physical_cores: int
    logical_cores: int
    memory_gib: int
    system: str

    def __str__(self) -> str:
        cores = f"{self.physical_cores} physical and {self.logical_cores} logical cores"
        parts = self.cpu, cores, " ".join(self.instruction_sets), f"{self.memory_gib} GiB", self.system
        return "; ".join(filter(None, parts))


@cache
def describe() -> Machine:
    lines = (line.partition(":") for line in _read(Path("/proc/cpuinfo")).splitlines())
    fields = {name.strip(): value.strip() for name, _, value in lines}
    flags = (fields.get("flags") or fields.get("Features", "")).split()
    return Machine(
        cpu=fields.get("model name") or platform.processor() or platform.machine(),
        instruction_sets=tuple(flag for flag in _NOTABLE if flag in flags),
        physical_cores=psutil.cpu_count(logical=False) or 1,
        logical_cores=psutil.cpu_count() or 1,
        memory_gib=round(psutil.virtual_memory().total / 2**30),
        system=f"{platform.system()} {platform.release()} {platform.machine()}",
    )


def allowed_cpus() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(describe().logical_cores))


def check_cpus(cpus: Collection[int]) -> None:
    if not hasattr(os, "sched_setaffinity"):
        raise SettingsError("This system cannot pin a process to CPUs. Leave out --cpus.")
    if missing := set(cpus) - allowed_cpus():
        allowed = ",".join(map(str, sorted(allowed_cpus())))
        raise SettingsError(f"--cpus names CPU {min(missing)}, but this process may use only {allowed}.")


def build_jobs() -> int:
    return min(len(allowed_cpus()), _quota(_SYSTEM))


def default_threads(cpus: Collection[int] | None, system: Path = _SYSTEM) -> int:
    """The physical performance cores among `cpus`, within the cgroup quota.

    A spinning barrier is as slow as its slowest thread, so hyperthreads and efficiency cores cost severalfold.
    """
    folders = {cpu: system / f"devices/system/cpu/cpu{cpu}" for cpu in cpus or allowed_cpus()}
    capacity = {cpu: int(_read(folder / "cpu_capacity") or 1) for cpu, folder in folders.items()}
    intel_efficiency = _cpu_list(_read(system / "devices/cpu_atom/cpus"))
    fast = {cpu for cpu in folders if capacity[cpu] >= _FAST_CORE * max(capacity.values())} - intel_efficiency
    cores = {_read(folders[cpu] / "topology/thread_siblings_list") or cpu for cpu in fast or folders}
    physical = len(cores) if system.exists() else describe().physical_cores
    return min(physical, _quota(system))


def cache_bytes() -> int:
    """The size of the largest CPU cache, or 0 where the system does not tell."""
    sizes = (_read(file) for file in _SYSTEM.glob("devices/system/cpu/cpu0/cache/index*/size"))
    return max((int(size[:-1]) << 10 for size in sizes if size.endswith("K")), default=0)


def _quota(system: Path) -> int:
    """The whole CPUs that this process's cgroup and its parents may use."""
    root = system / "fs/cgroup"
    own = root / _read(Path("/proc/self/cgroup")).rpartition(":")[2].lstrip("/")
    limits = [_read(group / "cpu.max").split() for group in (own, *own.parents) if group.is_relative_to(root)]
    limits.append([_read(root / "cpu/cpu.cfs_quota_us"), _read(root / "cpu/cpu.cfs_period_us")])
    shares = [int(limit[0]) / int(limit[1]) for limit in limits if limit and limit[0].isdigit()]
    return max(1, math.floor(min(shares, default=1 << 20)))


def _cpu_list(text: str) -> set[int]:
    spans = [part.split("-") for part in text.split(",") if part]
    return {cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)}


def _read(file: Path) -> str:
    try:
        return file.read_text().strip()
    except OSError:
        return ""
