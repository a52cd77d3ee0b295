"""How a kind of program is asked for a measurement. A new protocol is one `Benchmark` in a file of its own."""

from perfbisect.errors import SettingsError
from perfbisect.lab.benchmarks.base import WALL, Benchmark, Workload
from perfbisect.lab.benchmarks.bench import BenchProtocol
from perfbisect.lab.benchmarks.cli import CliProtocol
from perfbisect.lab.benchmarks.command import UserBenchmark
from perfbisect.settings import Settings

__all__ = ["WALL", "Benchmark", "Workload", "benchmarks_for"]


def benchmarks_for(settings: Settings) -> list[Benchmark]:
    """The protocols that can give the metrics asked for, in order of preference."""
    if settings.bench:
        offered: list[Benchmark] = [UserBenchmark(settings)]
    else:
        offered = [kind(settings) for kind in (BenchProtocol, CliProtocol) if settings.protocol in (None, kind.role)]
    if able := [benchmark for benchmark in offered if set(settings.metric) <= {*benchmark.metrics, WALL}]:
        return able
    known = [*offered[-1].metrics, WALL]
    unknown = next(metric for metric in settings.metric if metric not in known)
    raise SettingsError(f"This benchmark has no metric {unknown!r}. It has {', '.join(known)}; --pattern adds others.")
