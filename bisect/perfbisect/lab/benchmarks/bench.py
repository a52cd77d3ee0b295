"""llama-bench's protocol."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import harmonic_mean

from perfbisect.errors import SettingsError
from perfbisect.lab.benchmarks.base import Benchmark, Workload
from perfbisect.lab.builders import Build, Role
from perfbisect.readers import Measurement
from perfbisect.settings import Settings


class BenchProtocol(Benchmark):
    description, rank = "llama-bench's protocol", 10
    role = Role("bench", ("bench", "benchmark"))
    readable = ("pp", "tg")
    independent_tests = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if lengths := {"-p", "--n-prompt", "-n", "--n-gen"}.intersection(settings.bench_flags):
            raise SettingsError(f"Give {min(lengths)} to perfbisect itself, not in --bench-flags.")

    def command(self, build: Build, model: Path | None, workload: Workload) -> list[str]:
        always = {
            "-m --model": model,
            "-p --n-prompt": workload.n_prompt,
            "-n --n-gen": workload.n_gen,
            "-t --threads": workload.threads,
            "-r --repetitions": 1 + workload.repetitions,  # one is our warm-up: the program's own has changed
            "-o --output": "json",
        }
        if_known = {
            "-b --batch-size": workload.batch_size,
            "-ub --ubatch-size": workload.batch_size,
            "-pg": "0,0",
            "-fa --flash-attn": 0,
            "-ctk --cache-type-k": "f16",
            "-ctv --cache-type-v": "f16",
            "--no-warmup": None,
        }
        return self.arguments(build, always, if_known)

    def select(self, measurements: Sequence[Measurement], workload: Workload) -> Iterable[Measurement]:
        asked = workload.tokens
        for measurement in measurements:
            if measurement.metric in asked and measurement.tokens in (None, asked[measurement.metric]):
                warm = measurement.samples[1:]
                yield replace(measurement, rate=harmonic_mean(warm)) if warm else measurement
