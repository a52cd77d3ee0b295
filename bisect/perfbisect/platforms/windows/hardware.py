"""The processor, as Windows describes it."""

import ctypes
import platform
import sys
from collections.abc import Collection
from functools import cached_property

import psutil

from perfbisect.platforms.hardware import Core, Hardware, within
from perfbisect.platforms.windows import api, records

assert sys.platform == "win32"

_ALL_RELATIONS = 0xFFFF
_FEATURES = {"avx": 39, "avx2": 40, "avx512f": 41, "asimd": 29, "asimddp": 43, "sve": 46, "i8mm": 66}  # winnt.h's PF_*
_POWER_PLANS = {"381b4222": "Balanced", "8c5e7fda": "High performance", "a1841308": "Power saver"}  # by their GUIDs
_DISPLAY_ADAPTERS = r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}"
_MOST_ADAPTERS = 64  # they are numbered as they are installed, with gaps


class WindowsHardware(Hardware):
    @cached_property
    def _records(self) -> bytes:
        size = ctypes.c_ulong()
        api.kernel32.GetLogicalProcessorInformationEx(
            _ALL_RELATIONS, None, ctypes.byref(size)
        )  # asks only for the size
        data = ctypes.create_string_buffer(size.value)
        api.checked(api.kernel32.GetLogicalProcessorInformationEx(_ALL_RELATIONS, data, ctypes.byref(size)))
        return data.raw[: size.value]

    def name(self) -> str:
        named = api.machine_setting(r"HARDWARE\DESCRIPTION\System\CentralProcessor\0", "ProcessorNameString")
        return named or platform.processor()

    def flags(self) -> Collection[str]:
        return [flag for flag, feature in _FEATURES.items() if api.kernel32.IsProcessorFeaturePresent(feature)]

    def cores(self) -> list[Core]:
        return within(records.cores(self._records), self.allowed_cpus())

    def cache_bytes(self) -> int:
        return records.cache_bytes(self._records)

    def governor(self) -> str:
        plan = api.machine_setting(r"SYSTEM\CurrentControlSet\Control\Power\User\PowerSchemes", "ActivePowerScheme")
        return plan and f"{_POWER_PLANS.get(plan[:8].lower(), 'a custom')} power plan"

    def gpus(self) -> list[tuple[str, str]]:
        keys = (rf"{_DISPLAY_ADAPTERS}\{number:04}" for number in range(_MOST_ADAPTERS))
        return [
            (api.machine_setting(key, "DriverDesc"), api.machine_setting(key, "DriverVersion"))
            for key in keys
            if api.machine_setting(key, "MatchingDeviceId").lower().startswith(("pci", "acpi"))  # not a remote desktop
        ]

    def allowed_cpus(self) -> set[int]:
        return set(psutil.Process().cpu_affinity() or ())
