"""The protocol of llama.cpp's `main` and `llama-cli`: generate text, then print the times."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from perfbisect.lab.benchmarks.base import Benchmark, Workload
from perfbisect.lab.builders import Build, Role
from perfbisect.readers import Measurement

_WORD = "a"  # one token in most vocabularies, and two where the space is a token of its own
_SPARE_CONTEXT = 32  # tokens; these programs want some room beyond the prompt and the answer


class CliProtocol(Benchmark):
    description, rank = "llama-cli's protocol", 20
    role = Role("cli", ("completion", "main", "cli"))

    def command(self, build: Build, model: Path | None, workload: Workload) -> list[str]:
        always = {
            "-m --model": model,
            "-p --prompt": " ".join([_WORD] * max(1, workload.n_prompt - 1)),  # the start token is the first
            "-n --n-predict": workload.n_gen + 1,  # the last token is sampled and not evaluated
            "-t --threads": workload.threads,
        }
        if_known = {
            "-b --batch-size --batch_size": workload.batch_size,
            "-ub --ubatch-size": workload.batch_size,
            "-c --ctx-size --ctx_size": 2 * workload.n_prompt + workload.n_gen + _SPARE_CONTEXT,
            "-s --seed": 1,
            "--ignore-eos": None,
            "-no-cnv --no-conversation": None,
        }
        return self.arguments(build, always, if_known)

    def obeys(self, setting: str) -> bool:
        return setting != "repetitions"

    def select(self, measurements: Sequence[Measurement], workload: Workload) -> Iterable[Measurement]:
        unasked = {"pp", "tg"}.difference(workload.metrics)
        return (measurement for measurement in measurements if measurement.metric not in unasked)
