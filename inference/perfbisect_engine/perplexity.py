"""Perplexity by llama.cpp's method, so that the figures can be compared."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from perfbisect_engine.context import Context
from perfbisect_engine.errors import EngineError
from perfbisect_engine.sampling import check_finite

_AT_ONCE = 32  # tokens whose logits are held together; each takes a float for every word of the vocabulary
_SMALLEST_CONTEXT = 4  # leaves one token to score


@dataclass(frozen=True)
class Estimate:
    perplexity: float
    error: float
    """One standard error."""


def estimates(context: Context, tokens: Sequence[int], start: Sequence[int], chunks: int | None) -> Iterator[Estimate]:
    """The estimate so far, after each chunk of the context's size.

    A chunk's first token is replaced by `start`, if the model has one, and only its second half is scored.
    """
    size = context.size
    if size < _SMALLEST_CONTEXT:
        raise EngineError(f"Perplexity needs a context of at least {_SMALLEST_CONTEXT} tokens. Raise -c.")
    if len(tokens) < size:
        raise EngineError(f"The text has {len(tokens)} tokens, and one chunk needs {size}. Use more text, or lower -c.")
    losses: list[float] = []
    for first in range(0, len(tokens) - size + 1, size)[:chunks]:
        losses += _losses(context, [*start, *tokens[first + len(start) : first + size]])
        with np.errstate(over="ignore"):
            perplexity = float(np.exp(np.mean(losses)))
        yield Estimate(perplexity, perplexity * float(np.std(losses)) / math.sqrt(max(1, len(losses) - 1)))


def _losses(context: Context, chunk: list[int]) -> Iterator[float]:
    half, step = len(chunk) // 2, min(_AT_ONCE, context.batch)
    context.rewind(0)
    context.evaluate(chunk[:half])
    for first in range(half, len(chunk) - 1, step):
        following = chunk[first + 1 : first + 1 + step]
        for logits, token in zip(context.evaluate_each(chunk[first : first + len(following)]), following, strict=True):
            gaps = logits - check_finite(logits.max())
            yield math.log(np.exp(gaps).sum()) - float(gaps[token])
