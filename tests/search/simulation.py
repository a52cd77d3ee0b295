"""A simulated lab: any history, costs and noise, on a virtual clock."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from perfbisect.search import Build, Built, Goal, Observation, Result, Run, Search, Skipped, Step, TimedOut, Timing

Noise = Callable[[np.random.Generator, float], float]
"""The log of the factor that disturbs a run, given the time in runs."""


def gaussian(deviation: float) -> Noise:
    return lambda rng, _: rng.normal(0, deviation)


def levels(size: int, steps: Mapping[int, float]) -> np.ndarray:
    """The rate at each commit, when each of `steps` multiplies it from there on."""
    factors = np.ones(size)
    factors[list(steps)] = list(steps.values())
    return 100 * factors.cumprod()


@dataclass
class Lab:
    rates: Mapping[str, np.ndarray]
    noise: Noise = field(default_factory=lambda: gaussian(0.01))
    seed: int = 0
    run_seconds: float = 1.0
    """At the rate of commit 0, in the first metric; a slower commit takes longer."""
    build_seconds: float = 10.0
    limit: float = np.inf
    digits: int | None = None
    identity: Callable[[int], object] = int
    broken: Collection[int] = ()
    hanging: Collection[int] = ()
    crashes_after: Mapping[int, int] = field(default_factory=dict)
    """For a commit, how many of its runs succeed."""
    now: float = 0.0
    steps: list[Step] = field(default_factory=list)
    log: list[Observation] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng(self.seed)
        self._first = next(iter(self.rates.values()))
        self.size = len(self._first)

    @property
    def builds(self) -> list[int]:
        return [commit for step in self.steps if isinstance(step, Build) for commit in step.commits]

    @property
    def runs(self) -> list[int]:
        return [step.commit for step in self.steps if isinstance(step, Run)]

    def search(self, **goal: object) -> Search:
        return Search(self.size, Goal(tuple(self.rates), **goal), self.seed)

    def solve(self, search: Search | None = None, most_steps: int = 3000, **goal: object) -> Result:
        """The answer, which must come within `most_steps`."""
        search = search or self.search(**goal)
        self.advance(search, most_steps)
        result = search.next()
        assert isinstance(result, Result), f"still searching after {most_steps} steps"
        return result

    def advance(self, search: Search, steps: int) -> None:
        for _ in range(steps):
            if isinstance(step := search.next(), Result):
                return
            self.steps.append(step)
            for observation in self._perform(step):
                self.log.append(observation)
                search.record(observation)

    def _perform(self, step: Step) -> Iterator[Observation]:
        if isinstance(step, Run):
            yield self._run(step)
            return
        for commit in step.commits:
            assert 0 <= commit < self.size
            assert self.builds.count(commit) == 1, "built twice"
            self.now += self.build_seconds
            if commit in self.broken:
                yield Skipped(commit, self.build_seconds)
            else:
                yield Built(commit, str(self.identity(commit)), self.build_seconds)

    def _run(self, step: Run) -> Observation:
        commit, started = step.commit, self.now
        assert commit not in self.broken
        if commit in self.crashes_after and self.runs.count(commit) > self.crashes_after[commit]:
            return Skipped(commit, 0.0)
        seconds = np.inf if commit in self.hanging else self.run_seconds * self._first[0] / self._first[commit]
        self.now += min(seconds, self.limit)
        if seconds > self.limit:
            return TimedOut(commit, step.tag, started, self.limit)
        rates = {
            metric: float(rates[commit] * np.exp(self.noise(self._rng, started / self.run_seconds)))
            for metric, rates in self.rates.items()
        }
        if self.digits is not None:
            rates = {metric: round(rate, self.digits) for metric, rate in rates.items()}
        return Timing(commit, step.tag, started, float(seconds), rates)


def lab(size: int, steps: Mapping[int, float], **options: object) -> Lab:
    """A lab with one metric, `speed`."""
    return Lab({"speed": levels(size, steps)}, **options)


def blamed(result: Result) -> list[list[int]]:
    return [list(culprit.commits) for culprit in result.culprits]
