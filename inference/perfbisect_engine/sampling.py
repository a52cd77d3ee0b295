"""Choosing the next token."""

import math
import random
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfbisect_engine import defaults
from perfbisect_engine.errors import EngineError

_GROUPS = 512  # of logits, whose maxima give a cheap lower bound for the top k


@dataclass
class Sampler:
    """The defaults and the order are llama.cpp's: repeat penalty, top-k, top-p, min-p, then temperature."""

    temperature: float = defaults.TEMPERATURE
    """0 or less always takes the likeliest token."""
    top_k: int = defaults.TOP_K
    """0 or less keeps every token."""
    top_p: float = defaults.TOP_P
    repeat_penalty: float = defaults.REPEAT_PENALTY
    repeat_last_n: int = defaults.REPEAT_LAST_N
    """How many tokens the penalty looks back; -1 for all."""
    seed: int | None = None
    min_p: float = defaults.MIN_P
    """Drops the tokens whose chance is under this share of the likeliest one's."""
    _random: random.Random = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self._check("temperature", Real, math.isfinite, "a finite number")
        self._check("top_k", Integral, lambda _: True, "a whole number")
        self._check("top_p", Real, lambda value: 0 <= value <= 1, "from 0 to 1")
        self._check("min_p", Real, lambda value: 0 <= value <= 1, "from 0 to 1")
        self._check("repeat_penalty", Real, lambda value: 0 < value < math.inf, "more than 0")
        self._check("repeat_last_n", Integral, lambda value: value >= -1, "a whole number from -1 up")
        if self.seed is not None:
            self._check("seed", Integral, lambda value: value >= 0, "a whole number from 0 up")
        self._random = random.Random(None if self.seed is None else int(self.seed))

    def _check(self, name: str, kind: type, is_valid: Callable[[Any], bool], expected: str) -> None:
        value = getattr(self, name)
        if not (isinstance(value, kind) and is_valid(value)):
            raise EngineError(f"{name.replace('_', '-')} must be {expected}, not {value!r}.")

    def sample(self, logits: NDArray[np.float32], history: Sequence[int] = (), banned: Collection[int] = ()) -> int:
        logits = self._adjusted(logits, history, banned)
        best = int(logits.argmax())  # a NaN counts as the largest
        check_finite(logits[best])
        if self.temperature <= 0:
            return best
        tokens = _likeliest(logits, self.top_k if self.top_k > 0 else len(logits))
        gaps = logits[tokens].astype(np.float64) - logits[best]
        if self.top_p < 1:
            mass = np.exp(gaps).cumsum()
            gaps = gaps[: mass.searchsorted(self.top_p * mass[-1]) + 1]
        if self.min_p:
            gaps = gaps[gaps >= math.log(self.min_p)]
        with np.errstate(over="ignore"):
            mass = np.exp(gaps / self.temperature).cumsum()
        return int(tokens[mass.searchsorted(self._random.random() * mass[-1])])

    def _adjusted(
        self, logits: NDArray[np.float32], history: Sequence[int], banned: Collection[int]
    ) -> NDArray[np.float32]:
        penalises = self.repeat_penalty != 1 and self.repeat_last_n != 0
        if not (penalises or banned):
            return logits
        logits = logits.copy()
        if penalises:
            recent = list(history if self.repeat_last_n < 0 else history[-self.repeat_last_n :])
            seen = logits[recent]
            logits[recent] = np.where(seen > 0, seen / self.repeat_penalty, seen * self.repeat_penalty)
        logits[list(banned)] = -np.inf
        return logits


def check_finite(logit: np.float32) -> np.float32:
    if not math.isfinite(logit):
        raise EngineError("The model's output is not a number, so its weights are damaged. Convert it again.")
    return logit


def _likeliest(logits: NDArray[np.float32], count: int) -> NDArray[np.intp]:
    """The `count` best tokens, in order. Partitioning the whole vocabulary would slow a small model noticeably."""
    if count < _GROUPS <= len(logits):
        maxima = logits[: len(logits) // _GROUPS * _GROUPS].reshape(-1, _GROUPS).max(axis=0)
        candidates = np.flatnonzero(logits >= np.partition(maxima, -count)[-count])
    else:
        candidates = np.arange(len(logits))
    return candidates[np.argsort(-logits[candidates], kind="stable")[:count]]
