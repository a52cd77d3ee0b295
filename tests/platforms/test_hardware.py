"""Other machines, from made-up answers in their systems' formats."""

import struct
import sys

import pytest

from perfbisect.errors import SettingsError
from perfbisect.lab.hosts import machine
from perfbisect.platforms import hardware
from perfbisect.platforms.hardware import Core
from perfbisect.platforms.linux import LinuxHardware
from perfbisect.platforms.macos import MacHardware
from perfbisect.platforms.windows import records
from perfbisect.topology import core_types, cpu_sets


def mac(*levels, **facts):
    for index, (name, cores) in enumerate(levels):
        level = {"name": name, "physicalcpu": cores, "logicalcpu": cores, "l2cachesize": 12 << 20 >> index}
        facts |= {"nperflevels": len(levels)} | {f"perflevel{index}.{fact}": value for fact, value in level.items()}
    said = "machdep.cpu.brand_string: A chip\nhw.optional.arm.FEAT_DotProd: 1\nhw.optional.arm.FEAT_I8MM: 0\n"
    said += "".join(f"hw.{name}: {value}\n" for name, value in facts.items())
    return MacHardware(lambda program, *_: said if program.endswith("sysctl") else " lowpowermode         1\n")


def test_a_mac_leaves_out_its_efficiency_cores_and_no_others():
    hybrid = mac(("Performance", 4), ("Efficiency", 6))
    assert (core_types(hybrid), hybrid.default_threads(), hybrid.most_threads()) == (
        "4 performance and 6 efficiency",
        4,
        10,
    )
    assert (hybrid.name(), hybrid.flags(), hybrid.cache_bytes()) == ("A chip", ["asimddp"], 12 << 20)
    assert hybrid.governor() == "Low Power Mode"
    assert mac(("Super", 6), ("Performance", 12)).default_threads() == 18
    intel = mac(physicalcpu=4, logicalcpu=8)
    assert (core_types(intel), intel.default_threads(), intel.most_threads()) == ("all alike", 4, 8)


def test_a_mac_refuses_cpus_and_says_what_to_do(monkeypatch):
    monkeypatch.setattr(machine, "HARDWARE", mac())
    with pytest.raises(SettingsError, match="set --threads"):
        machine.check_cpus([0])
    with pytest.raises(ValueError, match="set --threads"):
        cpu_sets(mac())


def test_the_cores_of_a_hybrid_cpu_on_windows():
    def record(kind, mask, level=0):
        return struct.pack("<IIxB22xQH6x", kind, 48, level, mask, 0)

    cache = struct.pack("<II4xI40x", 2, 56, 30 << 20)
    data = record(0, 0b11, 1) + cache + record(0, 0b100) + record(1, 0b11) + record(1, 0b100)
    assert records.cores(data) == [Core(frozenset({0, 1})), Core(frozenset({2}), "efficiency", 1)]
    assert records.cache_bytes(data) == 30 << 20
    assert {core.kind for core in records.cores(record(0, 1) + record(0, 2))} == {"performance"}


def test_the_cores_of_a_hybrid_cpu_on_linux(tmp_path, monkeypatch):
    files = {f"system/cpu/cpu{cpu}/topology/thread_siblings_list": ("0-1", "0-1", "2", "3")[cpu] for cpu in range(4)}
    files |= {"cpu_atom/cpus": "2-3", "system/cpu/cpufreq/policy0/scaling_governor": "powersave"}
    files |= {"system/node/node0/cpulist": "0-2", "system/node/node1/cpulist": "3"}
    for name, text in files.items():
        (tmp_path / "devices" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "devices" / name).write_text(text)
    linux = LinuxHardware(tmp_path)
    monkeypatch.setattr(linux, "allowed_cpus", lambda: {0, 1, 2, 3})
    sets = {"all": {0, 1, 2, 3}, "physical": {0, 2, 3}, "performance": {0, 1}, "efficiency": {2, 3}}
    assert cpu_sets(linux) == sets | {"node0": {0, 1, 2}, "node1": {3}}
    assert (core_types(linux), linux.governor()) == ("1 performance and 2 efficiency, on 2 NUMA nodes", "powersave")


@pytest.mark.parametrize(
    ("said", "nvidia"),
    [
        ("NVIDIA H100 PCIe, 550.54.15\nNVIDIA H100 PCIe, 550.54.15\n", [("NVIDIA H100 PCIe", "550.54.15")] * 2),
        ("Failed to initialize NVML: Driver/library version mismatch\n", []),
    ],
)
def test_the_gpus_on_linux(tmp_path, monkeypatch, said, nvidia):
    cards = {
        "renderD128": ("amdgpu", "1002:744C"),
        "renderD129": ("nvidia", "10DE:2331"),
        "card0": ("ast", "1A03:2000"),
    }
    for node, (driver, number) in cards.items():
        (device := tmp_path / "class/drm" / node / "device").mkdir(parents=True)
        (device / "uevent").write_text(f"DRIVER={driver}\nPCI_CLASS=30000\nPCI_ID={number}\nPCI_SUBSYS_ID=1:2\n")
    monkeypatch.setattr(hardware, "ask", lambda *_: said)
    assert LinuxHardware(tmp_path).gpus() == [*nvidia, ("amdgpu 1002:744C", "")]
    monkeypatch.setattr(machine, "HARDWARE", LinuxHardware(tmp_path))
    about = machine.describe.__wrapped__()
    assert about.facts["GPUs"] == "2 x NVIDIA H100 PCIe, " * bool(nvidia) + "amdgpu 1002:744C"
    assert about.system.endswith("GPU driver 550.54.15") == bool(nvidia)


def test_a_tool_that_is_missing_or_hangs_says_nothing(monkeypatch):
    assert hardware.ask(sys.executable, "-c", "print('a')").strip() == "a"
    monkeypatch.setattr(hardware, "_PATIENCE", 0.1)
    assert hardware.ask("no such tool") == hardware.ask(sys.executable, "-c", "import time; time.sleep(60)") == ""
