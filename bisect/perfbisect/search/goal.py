"""What a search is looking for."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self


@dataclass(frozen=True)
class Goal:
    """Changes of at least `min_effect` in any of `metrics`; the whole answer is right with `confidence`."""

    metrics: tuple[str, ...]
    min_effect: float = 0.03
    confidence: float = 0.99
    find: Literal["slowdown", "speedup"] = "slowdown"

    def __post_init__(self) -> None:
        if not self.metrics:
            raise ValueError("a search needs at least one metric")
        if not (0 < self.min_effect < 1 and 0 < self.confidence < 1):
            raise ValueError("min_effect and confidence must lie between 0 and 1")

    @property
    def sign(self) -> int:
        """The sign of the sought change of rate."""
        return -1 if self.find == "slowdown" else 1

    @property
    def opposite(self) -> Self:
        """The same, for changes in the other direction."""
        return replace(self, find="speedup" if self.find == "slowdown" else "slowdown")

    @property
    def threshold(self) -> float:
        """The size of `min_effect` as a difference of log rates."""
        return abs(math.log1p(self.sign * self.min_effect))
