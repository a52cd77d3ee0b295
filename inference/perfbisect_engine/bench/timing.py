"""One test: prompt processing, generation, or one after the other."""

import random
from dataclasses import dataclass
from time import perf_counter_ns

from perfbisect_engine.context import Context


@dataclass(frozen=True)
class Test:
    """The counts are for each sequence."""

    n_prompt: int
    n_gen: int
    depth: int = 0
    """Tokens that are in the context before the clock starts."""
    sequences: int = 1

    @property
    def context_size(self) -> int:
        return self.depth + self.n_prompt + self.n_gen

    @property
    def tokens(self) -> int:
        return (self.n_prompt + self.n_gen) * self.sequences

    def __str__(self) -> str:
        label = "+".join(f"{name}{count}" for name, count in (("pp", self.n_prompt), ("tg", self.n_gen)) if count)
        return f"{label} @ d{self.depth}" if self.depth else label


def measure(context: Context, test: Test, repetitions: int, warm_up: bool) -> list[int]:
    """Nanoseconds for each repetition. The tokens are random, and nothing is sampled."""
    draw = random.Random(0)

    def tokens(count: int) -> list[int]:
        return draw.choices(range(context.model.vocabulary_size), k=count)

    def once(n_gen: int) -> int:
        prompt, steps = tokens(test.n_prompt), [tokens(test.sequences) for _ in range(n_gen)]
        start = perf_counter_ns()
        for sequence in range(test.sequences):
            context.rewind(test.depth, sequence)
            if prompt:
                context.evaluate(prompt, sequence)
        for step in steps:
            context.advance(step)
        return perf_counter_ns() - start

    for sequence in range(test.sequences if test.depth else 0):
        context.evaluate(tokens(test.depth), sequence)
    if warm_up:
        once(min(1, test.n_gen))
    return [once(test.n_gen) for _ in range(repetitions)]
