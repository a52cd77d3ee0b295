"""Rotary position embedding, and the ways of stretching it over a longer context."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_YARN_TURNS = 32, 1  # within the original context: pairs that turn more often are kept, those that turn less are scaled


def frequencies(base: float, head_size: int) -> NDArray[np.float64]:
    """Radians per position, for each pair of a head."""
    return base ** -(np.arange(0, head_size, 2, dtype=np.float64) / head_size)


@dataclass(frozen=True)
class Rope:
    base: float
    adjacent: bool
    """Whether a pair is two neighbours, or one value from each half of the head."""
    scaling: str
    """none, linear or yarn."""
    factor: float
    original_context: int
    magnitude: float

    @np.errstate(all="ignore")  # a damaged file is reported when its logits are no numbers
    def turns(self, head_size: int, positions: int, divisors: NDArray[np.float32] | None) -> NDArray[np.float32]:
        """For each position, the cosines and then the sines. `divisors` is Llama 3.1's scaling."""
        rates, magnitude = frequencies(self.base, head_size), self.magnitude
        if divisors is not None:
            rates /= divisors[: len(rates)]
        if self.scaling == "linear":
            rates /= self.factor
        elif self.scaling == "yarn":
            first, last = (self._pair_that_turns(times, head_size) for times in _YARN_TURNS)
            ramp = max(0, math.floor(first)), min(head_size - 1, math.ceil(last))
            rates *= np.interp(np.arange(len(rates)), ramp, [1, 1 / self.factor])
            magnitude *= 1 + 0.1 * math.log(self.factor)  # YaRN's correction of attention's temperature
        angles = np.outer(np.arange(positions), rates)
        return np.hstack([magnitude * np.cos(angles), magnitude * np.sin(angles)], dtype=np.float32)

    def _pair_that_turns(self, times: int, head_size: int) -> float:
        return head_size / 2 * math.log(self.original_context / (2 * math.pi * times), self.base)
