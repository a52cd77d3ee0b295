"""What this machine is, and how many threads it can keep busy."""

import platform
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache

import psutil

from perfbisect import topology
from perfbisect.errors import SettingsError
from perfbisect.platforms import HARDWARE

allowed_cpus, cache_bytes, free_memory = HARDWARE.allowed_cpus, HARDWARE.cache_bytes, HARDWARE.free_memory
default_threads, most_threads = HARDWARE.default_threads, HARDWARE.most_threads

_NOTABLE = ("avx", "avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_int8", "asimd", "asimddp", "i8mm", "sve")


@dataclass(frozen=True)
class Machine:
    cpu: str
    instruction_sets: tuple[str, ...]
    physical_cores: int
    logical_cores: int
    memory_gib: int
    system: str
    core_types: str = field(default="", compare=False)
    governor: str = field(default="", compare=False)
    power: str = field(default="", compare=False)
    gpus: tuple[str, ...] = ()

    @property
    def facts(self) -> dict[str, str]:
        """For a report."""
        return {
            "CPU": self.cpu,
            "cores": f"{self.physical_cores} physical, {self.logical_cores} logical",
            "core types": self.core_types or "unknown",
            "instruction sets": " ".join(self.instruction_sets) or "unknown",
            "memory": f"{self.memory_gib} GiB",
            "GPUs": ", ".join(self.gpus) or "none recorded",
            "governor": self.governor or "not shown by the system",
            "power": self.power or "unknown",
            "OS": self.system,
        }

    def __str__(self) -> str:
        cores = f"{self.physical_cores} physical and {self.logical_cores} logical cores"
        parts = self.cpu, cores, " ".join(self.instruction_sets), f"{self.memory_gib} GiB", *self.gpus, self.system
        return "; ".join(filter(None, parts))


@cache
def describe() -> Machine:
    flags, gpus = HARDWARE.flags(), HARDWARE.gpus()
    drivers = "".join(sorted({f", GPU driver {version}" for _, version in gpus if version}))
    cards = sorted(Counter(name for name, _ in gpus).items())
    return Machine(
        cpu=HARDWARE.name(),
        instruction_sets=tuple(flag for flag in _NOTABLE if flag in flags),
        physical_cores=psutil.cpu_count(logical=False) or 1,
        logical_cores=psutil.cpu_count() or 1,
        memory_gib=round(psutil.virtual_memory().total / 2**30),
        system=f"{platform.system()} {platform.release()} {platform.machine()}{drivers}",
        core_types=topology.core_types(),
        governor=HARDWARE.governor(),
        power=power_source(),
        gpus=tuple(f"{count} x {name}" if count > 1 else name for name, count in cards),
    )


def power_source() -> str:
    battery = psutil.sensors_battery()
    return "mains, no battery" if battery is None else "battery" if battery.power_plugged is False else "mains"


def check_cpus(cpus: Collection[int]) -> None:
    if not HARDWARE.pins:
        raise SettingsError(f"--cpus cannot be used: {topology.CANNOT_PIN}.")
    if missing := set(cpus) - allowed_cpus():
        allowed = ",".join(map(str, sorted(allowed_cpus())))
        raise SettingsError(f"--cpus names CPU {min(missing)}, but this process may use only {allowed}.")
