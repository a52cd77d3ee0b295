"""macOS, which describes itself through sysctl and lets no process choose its cores."""

import itertools
import re
from collections.abc import Callable, Collection
from functools import cached_property

from perfbisect.platforms.conventions import Conventions
from perfbisect.platforms.hardware import EFFICIENCY, PERFORMANCE, Core, Hardware, ask

_FLAGS = {
    "avx": "hw.optional.avx1_0",
    "avx2": "hw.optional.avx2_0",
    "avx512f": "hw.optional.avx512f",
    "asimd": "hw.optional.arm64",
    "asimddp": "hw.optional.arm.FEAT_DotProd",
    "i8mm": "hw.optional.arm.FEAT_I8MM",
}


class MacConventions(Conventions):
    get_compiler = "Apple's with `xcode-select --install`"
    build_variables = ("SDKROOT", "DEVELOPER_DIR", "MACOSX_DEPLOYMENT_TARGET", "CMAKE_OSX_ARCHITECTURES", "ARCHFLAGS")


class MacHardware(Hardware):
    pins = False

    def __init__(self, ask: Callable[..., str] = ask) -> None:
        self._ask = ask

    @cached_property
    def _facts(self) -> dict[str, str]:
        # By its path, which cron's PATH lacks.
        return dict(re.findall(r"^(\S+): (.*)", self._ask("/usr/sbin/sysctl", "hw", "machdep.cpu"), re.MULTILINE))

    def name(self) -> str:
        return self._facts.get("machdep.cpu.brand_string", "unknown CPU")

    def flags(self) -> Collection[str]:
        return [flag for flag, fact in _FLAGS.items() if self._facts.get(fact) == "1"]

    def cores(self) -> list[Core]:
        """The numbers of their CPUs are made up, since nothing can be pinned to one."""
        levels = [f"hw.perflevel{level}" for level in range(int(self._facts.get("hw.nperflevels", 0)))]
        cores, numbers = [], itertools.count()
        for index, level in enumerate(levels or ["hw"]):
            physical, logical = (int(self._facts.get(f"{level}.{kind}cpu", 1)) for kind in ("physical", "logical"))
            # The second level is not always slow: some chips have "Super" and "Performance" cores.
            kind = self._facts.get(f"{level}.name", EFFICIENCY if index else PERFORMANCE).lower()
            cores += [Core(frozenset(itertools.islice(numbers, logical // physical)), kind) for _ in range(physical)]
        return cores

    def cache_bytes(self) -> int:
        return max((int(size) for name, size in self._facts.items() if re.search(r"l\dcachesize$", name)), default=0)

    def governor(self) -> str:
        saving = re.search(r"^ *(low)?powermode +1\b", self._ask("/usr/bin/pmset", "-g"), re.MULTILINE)
        return "Low Power Mode" if saving else ""

    def allowed_cpus(self) -> set[int]:
        return {cpu for core in self.cores() for cpu in core.cpus}
