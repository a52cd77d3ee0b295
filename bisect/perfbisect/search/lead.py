"""A gap that needs more work, and what that work is worth."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from perfbisect.search.comparison import runs_to_confirm
from perfbisect.search.line import Gap

_MOST_LEARNT = 0.5  # the share of a doubt that one run can remove: it may be an outlier
_SURPRISE = 0.2  # the model misses some jumps of the machine; each run leaves this share of that risk
_USUAL_JUMP = 0.25  # of the machine's log rate; a jump seldom mimics a larger change


def bits(probability: float) -> float:
    """The entropy of a question that has two answers."""
    return -sum(p * math.log2(p) for p in (probability, 1 - probability) if p > 0)


class Chances(NamedTuple):
    """The probabilities that a gap's change reaches half the threshold, the threshold, and one and a half times it."""

    exists: float
    matters: float
    plain: float


@dataclass(frozen=True)
class Lead:
    """One gap in one metric. Sizes are differences of log rates."""

    gap: Gap
    chances: Chances
    size: float
    """Of that change, if it does."""
    deviation: float
    noise: float
    """The variance of one run."""
    runs: int
    """Of the end that has fewer."""
    threshold: float

    @property
    def trust(self) -> float:
        """The probability that a change is here, less an allowance for the model being wrong."""
        surprise = _SURPRISE**self.runs / 2 * min(1, _USUAL_JUMP / self.size) ** 2
        return min(self.chances.exists, 1 - max(surprise, 1e-6))

    @property
    def bits_per_run(self) -> float:
        """What a run of either end tells about whether the change is here."""
        # The second term is the capacity of a weak Gaussian channel; the difference of two runs is the signal.
        variance = max(self.deviation**2, self.size**2 * (1 - self.trust) * self.trust)
        return min(bits(self.trust) * _MOST_LEARNT, variance / (8 * math.log(2) * self.noise))

    @property
    def runs_to_place(self) -> float:
        """About how many runs tell on which side of the change a new build lies."""
        return max(8 * self.noise / self.size**2, 1 / _MOST_LEARNT)

    @property
    def runs_left(self) -> float:
        """A forecast of the runs that narrow the gap down and confirm the change."""
        return 2 * self.gap.builds * self.runs_to_place + runs_to_confirm(self.size, self.noise, self.threshold)
