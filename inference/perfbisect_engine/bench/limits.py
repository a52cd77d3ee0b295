"""What this machine can do at most, and how much of that a test used.

A prompt reads each weight once for a whole batch, so arithmetic limits it. Generation reads each weight for every
token, so memory does.
"""

from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING, Self

import numpy as np

from perfbisect_engine import cpus, memory
from perfbisect_engine.bench.timing import Test
from perfbisect_engine.context import Context
from perfbisect_engine.kernels import Kernels
from perfbisect_engine.threads import Pool

if TYPE_CHECKING:
    from perfbisect_engine.kernels._steps import Matrix, Step

_TRIES = 12  # the best counts, since a disturbance only ever slows one down
_ROUNDS = 1 << 20  # a few milliseconds
_CACHE_MULTIPLE = 8  # a buffer this many times the largest cache is read almost wholly from memory
_SMALLEST_BUFFER = 256 << 20  # for systems that do not tell their caches
_KV_BYTES = 2  # F16


def _seconds(kernels: Kernels, pool: Pool, step: "Step", tries: int) -> float:
    program = kernels.Program([step])
    scratch, times = memory.float_rows(pool.size, step.scratch), []
    scratch.fill(0)  # so that no try waits for its pages
    with pool.team() as team:
        for _ in range(tries):
            start = perf_counter()
            program.run(team, scratch)
            times.append(perf_counter() - start)
    return min(times)


class Reading:
    """Of a buffer that no cache can hold."""

    def __init__(self, kernels: Kernels, pool: Pool) -> None:
        self._kernels, self._pool = kernels, pool
        self._buffer = memory.zeros((max(_SMALLEST_BUFFER, _CACHE_MULTIPLE * cpus.cache_bytes()),), np.uint8)
        self._buffer.fill(1)  # untouched pages are all the same page

    def bytes_per_second(self, tries: int) -> float:
        return self._buffer.nbytes / _seconds(self._kernels, self._pool, self._kernels.Read(self._buffer), tries)


@dataclass(frozen=True)
class Limits:
    """Per second, for all threads together."""

    int8_multiply_adds: float
    float_multiply_adds: float
    bytes_read: float

    @classmethod
    def measure(cls, kernels: Kernels, pool: Pool) -> Self:
        loops = kernels.Calculate(True, _ROUNDS), kernels.Calculate(False, _ROUNDS)
        int8, floats = (pool.size * loop.multiply_adds / _seconds(kernels, pool, loop, _TRIES) for loop in loops)
        return cls(int8, floats, Reading(kernels, pool).bytes_per_second(_TRIES))

    def __str__(self) -> str:
        return (
            f"{self.int8_multiply_adds / 1e9:.0f} G int8 and {self.float_multiply_adds / 1e9:.0f} G float "
            f"multiply-adds a second, and {self.bytes_read / 1e9:.1f} GB/s from memory"
        )

    def least_seconds(self, context: Context, test: Test) -> tuple[float, float]:
        """For the test's arithmetic alone, and for its reading alone."""
        model, shape = context.model, context.model.shape
        last = model.layers[-1]
        head = [last.gate, last.up, last.down, model.output]
        body = [matrix for layer in model.layers for matrix in layer.matrices if matrix not in head]
        per_position = 2 * shape.layers * shape.head_size  # of keys and values, for one head
        rates = {8: self.int8_multiply_adds, 16: self.int8_multiply_adds / 2, 32: self.float_multiply_adds}
        arithmetic, read = 0.0, 0

        def multiply(matrices: "list[Matrix]", tokens: int) -> None:
            nonlocal arithmetic, read
            for matrix in matrices:
                arithmetic += tokens * matrix.rows * matrix.columns / rates[matrix.operand_bits]
                read += matrix.size

        def attend(start: int, end: int) -> None:
            nonlocal arithmetic, read
            pairs = sum(range(start + 1, end + 1))
            arithmetic += test.sequences * pairs * per_position * shape.heads / self.float_multiply_adds
            read += test.sequences * end * per_position * shape.kv_heads * _KV_BYTES

        prompt_end = test.depth + test.n_prompt
        for start in range(test.depth, prompt_end, context.batch):
            end = min(start + context.batch, prompt_end)
            multiply(body * test.sequences, end - start)
            multiply(head * test.sequences if end == prompt_end else [], 1)
            attend(start, end)
        for position in range(prompt_end, test.context_size):
            multiply(body + head, test.sequences)
            attend(position, position + 1)
        return arithmetic, read / self.bytes_read
