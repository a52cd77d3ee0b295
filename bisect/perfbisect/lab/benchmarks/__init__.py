"""How a kind of program is asked for a measurement. A new protocol is one `Benchmark` in a file of its own here."""

from perfbisect.errors import SettingsError
from perfbisect.lab.benchmarks.base import WALL, Benchmark, Reading, Workload, abridged
from perfbisect.lab.benchmarks.command import UserBenchmark
from perfbisect.plugins import implementations
from perfbisect.settings import Settings

__all__ = ["ROLES", "WALL", "Benchmark", "Reading", "Workload", "abridged", "benchmarks_for"]

_PROTOCOLS: dict[str, type[Benchmark]] = {
    kind.role.name: kind for kind in implementations(__name__, Benchmark) if kind.role
}
ROLES = tuple(kind.role for kind in _PROTOCOLS.values() if kind.role)


def benchmarks_for(settings: Settings) -> list[Benchmark]:
    """The protocols that can give the metrics asked for, in order of preference."""
    if settings.bench:
        offered: list[Benchmark] = [UserBenchmark(settings)]
    elif not (offered := [kind(settings) for name, kind in _PROTOCOLS.items() if settings.protocol in (None, name)]):
        raise SettingsError(f"--protocol is {settings.protocol!r}: write one of {', '.join(_PROTOCOLS)}.")
    if able := [benchmark for benchmark in offered if set(settings.metric) <= {*benchmark.metrics, WALL}]:
        return able
    known = [*offered[-1].metrics, WALL]
    unknown = next(metric for metric in settings.metric if metric not in known)
    raise SettingsError(f"This benchmark has no metric {unknown!r}. It has {', '.join(known)}; --pattern adds others.")
