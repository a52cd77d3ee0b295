"""The Python API: a model with its tokenizer, threads and context."""

import codecs
import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from time import perf_counter

import numpy as np

from perfbisect_engine import cpus as system_cpus
from perfbisect_engine import defaults
from perfbisect_engine.context import Context, Logits, Tokens, too_long
from perfbisect_engine.errors import EngineError
from perfbisect_engine.model import Model
from perfbisect_engine.sampling import Sampler
from perfbisect_engine.threads import Pool, plan
from perfbisect_engine.tokenizer import Tokenizer, load_tokenizer

_DEFAULT_CONTEXT = 4096  # as in llama.cpp; the cache for all that a model was trained on can outweigh the model


@dataclass
class Tally:
    seconds: float = 0
    tokens: int = 0

    def add(self, since: float, tokens: int) -> None:
        self.seconds += perf_counter() - since
        self.tokens += tokens


@dataclass
class Timings:
    """Totals over an engine's life. Tokens that were reused from the cache are not counted."""

    load: Tally = field(default_factory=Tally)
    """Of weights that a `lazy` engine loaded after it was made."""
    sample: Tally = field(default_factory=Tally)
    prompt: Tally = field(default_factory=Tally)
    generation: Tally = field(default_factory=Tally)


class Engine:
    """Use it from one thread at a time. Bad input raises EngineError.

    `context` is in tokens: 0 means all that the model was trained on, and the default is at most 4096. `cpus`, `strict`
    and `numa` place the threads, `blas` is auto, on or off, and `isa` forces an instruction set. The lower of `batch`
    and `ubatch` is the most tokens that are evaluated together.

    A `lazy` engine answers a short first prompt straight from the file, and loads the weights when it is next used.
    """

    def __init__(
        self,
        file: str | os.PathLike[str],
        *,
        threads: int | None = None,
        context: int | None = None,
        batch: int = defaults.BATCH,
        ubatch: int = defaults.UBATCH,
        cpus: Collection[int] | None = None,
        strict: bool = False,
        numa: str | None = None,
        blas: str = "auto",
        isa: str | None = None,
        lazy: bool = False,
    ) -> None:
        pool = Pool(plan(threads, cpus, strict, numa))
        self.model = Model(Path(file), None if lazy else pool, isa)
        trained = self.model.shape.trained_context
        size = min(trained, _DEFAULT_CONTEXT) if context is None else context or trained
        self.context = Context(self.model, pool, size, min(batch, ubatch), blas=blas)
        self.timings = Timings()

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return load_tokenizer(self.model.header, self.model.vocabulary_size)

    @property
    def system_info(self) -> str:
        threads = f"n_threads = {self.context.pool.size} / {len(system_cpus.allowed_cpus())}"
        return f"system_info: {threads} | ISA = {self.model.isa} | BLAS = {int(self.context.uses_blas)} |"

    def encode_prompt(self, text: str) -> list[int]:
        """Refuses at once a text that is far too long."""
        if len(text) > (size := self.context.size) and self.tokenizer.fewest_tokens(text) > size:
            raise too_long(f"{len(text)} characters", size)
        return self.tokenizer.encode(text)

    def logits(self, prompt: str | Tokens) -> Logits:
        """For the token after `prompt`."""
        if isinstance(prompt, bytes | bytearray | memoryview) or not isinstance(prompt, Iterable):
            raise EngineError(f"A prompt must be text (str) or a list of token ids, not {type(prompt).__name__}.")
        tokens = self.encode_prompt(prompt) if isinstance(prompt, str) else list(prompt)
        return self._catch_up(tokens, self.timings.prompt).copy()

    def generate(
        self, prompt: str | Tokens, limit: int | None = None, sampler: Sampler | None = None, ignore_eos: bool = False
    ) -> Iterator[str]:
        """The continuation of `prompt`, in whole characters as they come."""
        tokens = self.generate_tokens(prompt, limit, sampler, ignore_eos)
        return codecs.iterdecode(map(self.tokenizer.piece, tokens), "utf-8", errors="replace")

    def generate_tokens(
        self, prompt: str | Tokens, limit: int | None = None, sampler: Sampler | None = None, ignore_eos: bool = False
    ) -> Iterator[int]:
        """Stops after `limit` tokens, when the context is full, or at an end token, which is the last one yielded."""
        if limit is not None and not (isinstance(limit, int | np.integer) and limit >= 0):
            raise EngineError(f"The number of tokens to generate must be a whole number from 0 up, not {limit!r}.")
        return self._continue(self.logits(prompt), list(self.context.evaluated[0]), limit, sampler, ignore_eos)

    def _continue(
        self, logits: Logits, history: list[int], limit: int | None, sampler: Sampler | None, ignore_eos: bool
    ) -> Iterator[int]:
        sampler, ends = sampler or Sampler(), self.tokenizer.ends
        room = self.context.size - len(history) + 1  # the last token is never evaluated
        for count in range(room if limit is None else min(limit, room)):
            if count:
                logits = self._catch_up(history, self.timings.generation)
            start = perf_counter()
            history.append(sampler.sample(logits, history, ends if ignore_eos else ()))
            self.timings.sample.add(start, 1)
            yield history[-1]
            if history[-1] in ends:
                return

    def _catch_up(self, tokens: list[int], tally: Tally) -> Logits:
        """Evaluate what follows the longest prefix of `tokens` that the cache holds, and always the last token."""
        if not self.model.is_loaded:
            self._load_unless_first(len(tokens))
        start, held = perf_counter(), self.context.evaluated[0]
        kept = max(0, min(len(held), len(tokens) - 1))
        if held[:kept] != tokens[:kept]:
            kept = next(index for index in range(kept) if held[index] != tokens[index])
        self.context.rewind(kept)
        logits = self.context.evaluate(tokens[kept:])
        tally.add(start, len(tokens) - kept)
        return logits

    def is_one_pass(self, tokens: int) -> bool:
        """Whether so many tokens need each weight only once, and can therefore take it from the file."""
        return tokens <= min(self.context.batch, int(self.model.kernels.CHUNK_TOKENS))

    def _load_unless_first(self, tokens: int) -> None:
        if self.timings.prompt.tokens or not self.is_one_pass(tokens):
            start = perf_counter()
            self.model.load(self.context.pool)
            self.timings.load.add(start, 0)
