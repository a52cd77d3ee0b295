"""What all benchmark protocols share."""

import re
import zlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean
from typing import ClassVar, Self

from perfbisect.errors import SettingsError
from perfbisect.lab.builders import Build, Role
from perfbisect.lab.hosts.process import Command
from perfbisect.readers import Measurement, Pattern, Unreadable, read
from perfbisect.settings import Settings

WALL = "wall"
"""The metric that times the whole process. Its rate is runs per second."""
_ON_THE_CPU = {"CPU", "BLAS", "RPC"}  # back ends that most builds list, whatever they use
_TIMING = re.compile(r"\d ?(?:[mnuµμ]?s|sec\w*|[KMG]i?B|%)(?!\w)|/s(?:ec)?\b|per sec|\d:\d\d")  # varies by run
_NUMBERED_WORD = re.compile(r"(?<!\S)[^\s\d]*+\d\S*")
_EDGE = 1 << 15  # characters
_ANSWER_LINES, _ANSWER_LENGTH = 1000, 1 << 20  # at the end of the output


@dataclass(frozen=True)
class Workload:
    n_prompt: int
    n_gen: int
    batch_size: int
    threads: int
    repetitions: int = 1
    """Within one process, where the protocol has a way to ask for them."""

    @property
    def tokens(self) -> dict[str, int]:
        """Of each test that it has."""
        return {metric: tokens for metric, tokens in (("pp", self.n_prompt), ("tg", self.n_gen)) if tokens}

    @property
    def metrics(self) -> tuple[str, ...]:
        return tuple(self.tokens)

    def only(self, metrics: Collection[str]) -> Self:
        return replace(self, n_prompt=self.n_prompt * ("pp" in metrics), n_gen=self.n_gen * ("tg" in metrics))

    def __str__(self) -> str:
        tests = [f"{name}{tokens}" for name, tokens in self.tokens.items()]
        return f"{' and '.join(tests)}, {self.threads} thread{'s' * (self.threads > 1)}"


@dataclass(frozen=True)
class Reading:
    """What a run's output says."""

    rates: Mapping[str, float]
    tokens: Mapping[str, int]
    """For each metric that tells how many it covers."""
    lines: Sequence[int]
    """Checksums of the last lines that are no timings, where the user's program prints an answer of its own."""
    wordings: Sequence[int]
    """The same, without the numbers in them."""
    device: str


class Benchmark(ABC):
    description: ClassVar[str]
    rank: ClassVar[int] = 100
    """Of the protocols that both ends have, the lowest is used."""
    role: ClassVar[Role | None]
    """The program that it runs."""
    readable: ClassVar[tuple[str, ...]] = ("pp", "tg", "load", "sample")
    needs_model = True
    independent_tests = False
    """Whether pp and tg come out the same if the other is left out."""
    resizable = True
    """Whether it obeys the workload's lengths."""

    def __init__(self, settings: Settings) -> None:
        self._flags, self._is_timed_whole = settings.bench_flags, settings.metric == (WALL,)
        try:
            self._pattern = Pattern(settings.pattern) if settings.pattern else None
        except ValueError as error:
            raise SettingsError(f"--pattern: {error}") from None
        self.metrics = self._pattern.metrics if self._pattern else self.readable
        self.default_metrics = self._pattern.metrics if self._pattern else ("pp", "tg")

    @abstractmethod
    def command(self, build: Build, model: Path | None, workload: Workload) -> Command: ...

    def read(self, out: str, err: str, workload: Workload) -> Reading:
        """Raises `Unreadable` if a rate is wanted and the output holds none."""
        text, by_metric = f"{err}\n{out}", defaultdict[str, list[Measurement]](list)
        if not self._is_timed_whole:
            for found in self._pattern.read(text) if self._pattern else self.select(read(text), workload):
                by_metric[found.metric].append(found)
        answer = self._answer(out) if self.role is None and (self._pattern or self._is_timed_whole) else []
        return Reading(
            {metric: geometric_mean(each.rate for each in found) for metric, found in by_metric.items()},
            {
                metric: count
                for metric, found in by_metric.items()
                if (count := sum(each.tokens or 0 for each in found))
            },
            [_checksum(line) for line in answer],
            sorted({_checksum("".join(_NUMBERED_WORD.sub("", line).split())) for line in answer}),
            self._device(f"{abridged(err)}\n{abridged(out)}"),
        )

    def _answer(self, out: str) -> list[str]:
        def is_timing(line: str) -> bool:
            with suppress(Unreadable):
                return bool(_TIMING.search(line) or (self._pattern and self._pattern.read(line)))
            return False

        lines = filter(None, map(str.strip, out[-_ANSWER_LENGTH:].splitlines()[-_ANSWER_LINES:]))
        return [line for line in lines if not is_timing(line)]

    @staticmethod
    def _device(output: str) -> str:
        """The accelerator that a run says it used. Empty if it names none."""
        try:
            said = read(output)[0].context
        except Unreadable:
            return ""
        backend = said.backend if set((said.backend or "CPU").split(",")) - _ON_THE_CPU else None
        return f"{said.device} ({backend})" if said.device and backend else said.device or backend or ""

    def obeys(self, setting: str) -> bool:
        """Whether one of the workload's settings reaches the program."""
        return True

    def select(self, measurements: Sequence[Measurement], workload: Workload) -> Iterable[Measurement]:
        """The measurements that answer what was asked."""
        return measurements

    def arguments(self, build: Build, always: Mapping[str, object], if_known: Mapping[str, object]) -> list[str]:
        """Spell every setting out, since defaults move between revisions.

        Each key holds one option's spellings, and None marks a switch. The user's own flags replace ours.
        """
        assert self.role
        program = build.programs[self.role.name]
        words = list(program.command)
        for spellings, value in {**always, **if_known}.items():
            names = spellings.split()
            known = [name for name in names if name in program.options] or (names if spellings in always else [])
            if known and not set(names) & set(self._flags):
                words += [known[0]] if value is None else [known[0], str(value)]
        return [*words, *self._flags]


def abridged(output: str) -> str:
    """Its first and last lines, which say what a program is and how it ended. A run may print many megabytes."""
    if len(output) <= 2 * _EDGE:
        return output
    return "\n[...]\n".join([output[:_EDGE].rpartition("\n")[0], output[-_EDGE:].partition("\n")[2]])


def _checksum(line: str) -> int:
    return zlib.crc32(line.encode(errors="replace"))
