"""The user's own --bench command."""

from dataclasses import asdict
from pathlib import Path

from perfbisect.errors import SettingsError
from perfbisect.lab.benchmarks.base import Benchmark, Workload
from perfbisect.lab.builders import Build
from perfbisect.platforms import SHELL
from perfbisect.settings import Settings


class UserBenchmark(Benchmark):
    description = "the --bench command"
    role = None

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        assert settings.bench
        self._command = settings.bench
        self.needs_model = self.obeys("model")
        self.resizable = self.obeys("n_prompt") and self.obeys("n_gen")
        if (settings.model or settings.shape) and not self.needs_model:
            raise SettingsError("--bench does not use the model. Write {model} where its path belongs.")

    def obeys(self, setting: str) -> bool:
        return f"{{{setting}}}" in self._command

    def command(self, build: Build, model: Path | None, workload: Workload) -> str:
        return SHELL.fill(self._command, {"model": model, **asdict(workload)})
