"""Whether this machine can build and time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from perfbisect.lab import spoilers
from perfbisect.lab.builders.toolchain import find_tool, version_of
from perfbisect.lab.home import Home
from perfbisect.lab.hosts import machine
from perfbisect.lab.hosts.disk import free_bytes, is_writable
from perfbisect.platforms import CONVENTIONS

Level = Literal["ok", "note", "missing"]

_ENOUGH_DISK = 5e9  # bytes: some dozens of builds and a small model
_TOOLS: tuple[tuple[str, tuple[str, ...], Level, str], ...] = (
    ("git", ("git",), "missing", "install git"),
    ("C compiler", CONVENTIONS.compilers["CC"], "missing", f"install {CONVENTIONS.get_compiler}"),
    ("C++ compiler", CONVENTIONS.compilers["CXX"], "note", "C++ projects need one"),
    ("CMake", ("cmake",), "note", "CMake projects need it: `pip install cmake`"),
    ("Make", ("make",), "note", "Make projects need it"),
    ("Ninja", ("ninja",), "missing", "`pip install ninja`"),
    ("perf", ("perf",), "note", "with Linux's perf, a profile saves builds and shows what became slow"),
    ("py-spy", ("py-spy",), "note", "`explain` profiles Python code with it: `pip install py-spy`"),
)


@dataclass(frozen=True)
class Check:
    name: str
    level: Level
    detail: str


def examine(home: Home) -> Iterator[Check]:
    for name, programs, level, advice in _TOOLS:
        found = next(filter(None, map(find_tool, programs)), None)
        said = version_of(found) if found else name.endswith("compiler") and CONVENTIONS.compiler_off_path()
        yield Check(name, "ok", said or "") if found or said else Check(name, level, f"not on PATH; {advice}")
    yield from (Check(name, "note", remedy) for name, remedy in CONVENTIONS.obstacles())
    yield Check("Machine", "ok", str(machine.describe()))
    yield Check("Threads", "ok", f"{machine.default_threads(None)} by default")
    load, battery = spoilers.other_load(), spoilers.battery()
    yield Check("Load", "note" if load else "ok", load or "nothing else is running")
    yield Check("Power", "note" if battery else "ok", battery or machine.power_source())
    for name, folder in (("Store", home.data), ("Cache", home.cache)):
        free = free_bytes(folder)
        if not is_writable(folder):
            yield Check(name, "missing", f"{folder} cannot be written; set PERFBISECT_HOME to another folder")
        else:
            yield Check(name, "ok" if free > _ENOUGH_DISK else "note", f"{folder}, {free / 1e9:.0f} GB free")
