"""What a worker says of its hardware and its toolchain."""

import os
import platform
from dataclasses import dataclass

from perfbisect.lab.builders.toolchain import find_tool, version_of
from perfbisect.lab.cache import key_of
from perfbisect.lab.home import Home
from perfbisect.lab.hosts import machine

_TOOLS = ("cc", "c++", "gcc", "clang", "cmake", "make", "nvcc", "hipcc", "rustc")
_FLAGS = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS")


@dataclass(frozen=True)
class Profile:
    key: str
    """Equal within a group."""
    label: str
    machine: machine.Machine
    cpus: int
    """How many threads can run at once."""
    compiler: str
    cache: str
    """Workers that agree on this path can share even the builds that cannot be moved."""


def profile() -> Profile:
    about, name = machine.describe(), os.environ.get("PERFBISECT_GROUP", "")
    tools = {tool: version_of(path) for tool in _TOOLS if (path := find_tool(tool))}
    compiler = next((tools[tool] for tool in ("cc", "gcc", "clang") if tool in tools), "")
    cpus = machine.most_threads()
    hardware = about.cpu, about.instruction_sets, about.physical_cores, cpus, about.gpus
    system = platform.system(), platform.machine(), platform.libc_ver()
    key = key_of(name, hardware, system, tools, [os.environ.get(variable) for variable in _FLAGS])[:8]
    label = ", ".join(filter(None, [name, about.cpu, f"{cpus} CPU{'s' * (cpus > 1)}", *about.gpus, compiler]))
    return Profile(key, label, about, cpus, compiler, str(Home.locate().cache))
