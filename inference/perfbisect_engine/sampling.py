"""Choosing the next token."""

import math
import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from perfbisect_engine.errors import EngineError

_GROUPS = 512  # of logits, whose maxima give a cheap lower bound for the top k


@dataclass
class Sampler:
    """The defaults and the order are llama.cpp's: repeat penalty, top-k, top-p, then temperature."""

    temperature: float = 0.8
    """0 always takes the likeliest token."""
    top_k: int = 40
    """0 keeps every token."""
    top_p: float = 0.95
    repeat_penalty: float = 1.0
    repeat_last_n: int = 64
    """How many tokens the penalty looks back; -1 for all."""
    seed: int | None = None
    _random: random.Random = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        for name, is_valid, expected in (
            ("temperature", 0 <= self.temperature < math.inf, "0 or more"),
            ("top_k", self.top_k >= 0, "0 or more"),
            ("top_p", 0 <= self.top_p <= 1, "from 0 to 1"),
            ("repeat_penalty", 0 < self.repeat_penalty < math.inf, "more than 0"),
            ("repeat_last_n", self.repeat_last_n >= -1, "-1 or more"),
            ("seed", (self.seed or 0) >= 0, "0 or more"),
        ):
            if not is_valid:
                raise EngineError(f"{name.replace('_', '-')} must be {expected}, not {getattr(self, name)}.")
        self._random = random.Random(self.seed)

    def sample(self, logits: NDArray[np.float32], history: Sequence[int] = (), banned: Collection[int] = ()) -> int:
        logits = self._adjusted(logits, history, banned)
        best = int(logits.argmax())  # a NaN counts as the largest
        check_finite(logits[best])
        if not self.temperature:
            return best
        tokens = _likeliest(logits, self.top_k or len(logits))
        gaps = logits[tokens].astype(np.float64) - logits[best]
        if self.top_p < 1:
            mass = np.exp(gaps).cumsum()
            gaps = gaps[: mass.searchsorted(self.top_p * mass[-1]) + 1]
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
