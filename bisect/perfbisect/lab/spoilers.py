"""What will spoil timings, said before the wait and not after it."""

from collections.abc import Iterator

import psutil

from perfbisect.lab.hosts import machine
from perfbisect.lab.kit import Kit

_BUSY = 0.5  # cores
_GLANCE, _LOOK = 0.04, 0.5  # seconds; only a load that shows at a glance is worth the longer look


def other_load() -> str | None:
    for seconds in (_GLANCE, _LOOK):
        shares = psutil.cpu_percent(seconds, percpu=True)
        busy = sum(shares[cpu] for cpu in machine.allowed_cpus() if cpu < len(shares)) / 100
        if busy < _BUSY:
            return None
    return f"Other programs keep {busy:.1f} cores busy, so timing will need more runs. Close them if you can."


def battery() -> str | None:
    if machine.power_source() != "battery":
        return None
    return (
        "The machine runs on its battery, which lowers and varies its clock. Unless that is the case to study,"
        " stop, plug it in and start again."
    )


def of_machine() -> Iterator[str]:
    return filter(None, (other_load(), battery()))


def of_settings(kit: Kit) -> Iterator[str]:
    yield from kit.checkouts.warnings
    threads, cpus = kit.settings.threads or 0, kit.settings.cpus
    if threads > (most := machine.most_threads(cpus)):
        yield (
            f"{threads} threads share {most} CPU{'s' * (most > 1)}."
            " An engine that spins at barriers can then be a hundred times slower."
        )
    elif threads > (cores := machine.default_threads(cpus)):
        yield (
            f"{threads} threads are more than the {cores} physical performance cores,"
            " which makes timings slow and unsteady."
        )
    if kit.models and (size := kit.models.expected_bytes) > (free := machine.free_memory()):
        yield (
            f"The model takes about {size / 2**30:.1f} GiB and {free / 2**30:.1f} GiB of memory is free, so the timings"
            " will be those of the disk. Choose a smaller --model or --quant."
        )
