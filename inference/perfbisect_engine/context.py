"""Evaluating tokens: the state of one or more sequences, and the cutting of prompts into batches."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from perfbisect_engine import blas as blas_path
from perfbisect_engine import bounds, defaults, memory
from perfbisect_engine.errors import EngineError
from perfbisect_engine.forward import Forward
from perfbisect_engine.kernels._team import Team
from perfbisect_engine.model import Model
from perfbisect_engine.threads import Pool

if TYPE_CHECKING:
    from perfbisect_engine.kernels._steps import Program

Logits = NDArray[np.float32]
Tokens = Sequence[int] | NDArray[np.integer]
_Ints = NDArray[np.int32]
_WHOLE = int | np.integer
_NO_BLAS = nullcontext()


class Context:
    """Room for `sequences` of `size` tokens each. One thread may use it at a time.

    The logits that it returns are a view of its buffer, which the next call overwrites.
    """

    def __init__(
        self, model: Model, pool: Pool, size: int, batch: int = defaults.UBATCH, sequences: int = 1, blas: str = "auto"
    ) -> None:
        for name, value, most in (
            ("context size", size, bounds.POSITIONS),
            ("batch size", batch, bounds.POSITIONS),
            ("number of sequences", sequences, bounds.BATCH),
        ):
            if not 0 < value <= most:
                raise EngineError(f"The {name} must be from 1 to {most}, not {value}.")
        self.model, self.pool, self.size = model, pool, size
        self.batch = min(batch, max(size, sequences), bounds.BATCH)
        self.uses_blas = blas_path.is_wanted(blas, model.isa)
        if self.uses_blas and max(self.batch, sequences) >= blas_path.FEWEST_TOKENS:
            blas_path.load()  # now, so that it is not timed as a part of the first prompt
        self._forward = forward = Forward(model, max(self.batch, sequences), size, sequences, pool.size)
        self._body, self._head, self._whole = map(
            model.kernels.Program, (forward.body, forward.head, forward.body + forward.head)
        )
        self._scratch = memory.float_rows(pool.size, max(step.scratch for step in forward.body + forward.head))
        self.evaluated: list[list[int]] = [[] for _ in range(sequences)]
        """The tokens of each sequence that the KV cache holds."""

    def evaluate(self, tokens: Tokens, sequence: int = 0) -> Logits:
        """Append `tokens` to a sequence, and return the logits that follow the last."""
        ids = self._checked(tokens, len(self.evaluated[sequence]) + len(tokens))
        for start in range(0, len(ids), self.batch):
            is_last = start + self.batch >= len(ids)
            logits = self._append(ids[start : start + self.batch], sequence, wanted=int(is_last))
        last: Logits = logits[0]
        return last

    def evaluate_each(self, tokens: Tokens, sequence: int = 0) -> Logits:
        """Append at most one batch, and return the logits that follow each of its tokens."""
        if len(tokens) > self.batch:
            raise EngineError(f"{len(tokens)} tokens are more than the batch of {self.batch}. Pass fewer at a time.")
        return self._append(self._checked(tokens, len(self.evaluated[sequence]) + len(tokens)), sequence, len(tokens))

    def advance(self, tokens: Tokens) -> Logits:
        """Append one token to every sequence, for the price of reading the weights once."""
        if len(tokens) != len(self.evaluated):
            raise EngineError(f"There are {len(self.evaluated)} sequences. Pass one token for each.")
        positions = [len(evaluated) for evaluated in self.evaluated]
        ids = self._checked(tokens, max(positions) + 1)
        logits = self._run(ids, np.array(positions, np.int32), run=1, sequence=0, wanted=len(ids))
        for evaluated, token in zip(self.evaluated, ids.tolist(), strict=True):
            evaluated.append(token)
        return logits

    def rewind(self, length: int, sequence: int = 0) -> None:
        """Forget all but the first `length` tokens."""
        del self.evaluated[sequence][length:]

    def _append(self, ids: _Ints, sequence: int, wanted: int) -> Logits:
        evaluated = self.evaluated[sequence]
        positions = np.arange(len(evaluated), len(evaluated) + len(ids), dtype=np.int32)
        logits = self._run(ids, positions, len(ids), sequence % len(self.evaluated), wanted)
        evaluated += ids.tolist()
        return logits

    def _run(self, ids: _Ints, positions: _Ints, run: int, sequence: int, wanted: int) -> Logits:
        """One batch, in which each `run` of tokens belongs to the next sequence. The last `wanted` get logits."""
        with self.pool.team() as team:
            self._execute(self._whole if wanted == len(ids) else self._body, team, ids, positions, run, sequence)
            if 0 < wanted < len(ids):
                self._forward.x[:wanted] = self._forward.x[len(ids) - wanted : len(ids)]
                self._execute(self._head, team, ids[:wanted], positions, run, sequence)
        return self._forward.logits[:wanted, : self.model.vocabulary_size]

    def _execute(self, program: "Program", team: Team, ids: _Ints, positions: _Ints, run: int, sequence: int) -> None:
        large, from_file = self.uses_blas and len(ids) >= blas_path.FEWEST_TOKENS, not self.model.is_loaded
        with blas_path.sgemm() if large else _NO_BLAS as sgemm:
            succeeded = program.run(team, self._scratch, ids, positions, run, sequence, sgemm, from_file)
        if from_file:
            self.model.check_reading(succeeded)

    def _checked(self, tokens: Tokens, length_after: int) -> _Ints:
        if not len(tokens):
            raise EngineError("There is nothing to evaluate. Give a prompt of at least one token.")
        if length_after > self.size:
            raise too_long(f"{length_after} tokens", self.size)
        check_tokens(tokens, self.model.vocabulary_size)
        return np.array(tokens, np.int32)


def too_long(amount: str, size: int) -> EngineError:
    return EngineError(
        f"{amount} do not fit in the context of {size}. Shorten the prompt, or ask for a larger context (-c)."
    )


def check_tokens(tokens: Tokens, vocabulary_size: int) -> None:
    for token in tokens:
        if not (isinstance(token, _WHOLE) and 0 <= token < vocabulary_size):
            raise EngineError(f"There is no token {token}: this model's ids run from 0 to {vocabulary_size - 1}.")
