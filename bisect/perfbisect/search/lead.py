"""A gap that needs more work, and what that work is worth."""

import math
from dataclasses import dataclass

from perfbisect.search.comparison import runs_to_confirm
from perfbisect.search.line import Gap

_MOST_LEARNT = 0.5  # the share of a doubt that one run can remove: it may be an outlier
_SURPRISE = 0.2  # the model misses some jumps of the machine; each run leaves this share of that risk
_BORDERLINE, _PINNED = 0.9, 1 / 3  # a probability this low, with a deviation under this share of the threshold
_USUAL_JUMP = 0.25  # of the machine's log rate; a jump seldom mimics a larger change


def bits(probability: float) -> float:
    """The entropy of a question that has two answers."""
    return -sum(p * math.log2(p) for p in (probability, 1 - probability) if p > 0)


@dataclass(frozen=True)
class Lead:
    """One gap in one metric. Sizes are differences of log rates."""

    gap: Gap
    probability: float
    """That it holds a change that matters."""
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
        """The probability, less an allowance for the model being wrong."""
        surprise = _SURPRISE**self.runs / 2 * min(1, _USUAL_JUMP / self.size) ** 2
        return min(self.probability, 1 - max(surprise, 1e-6))

    @property
    def bits_per_run(self) -> float:
        """What a run of either end tells about whether the change is here."""
        p = self.trust
        if self.probability < _BORDERLINE and self.deviation < _PINNED * self.threshold:
            return 0.0  # the change is here, and only whether it quite matters is open
        return bits(p) * self._learnt_per_run(self.deviation**2 / (p * (1 - p)))

    @property
    def runs_to_place(self) -> float:
        """About how many runs tell on which side of the change a new build lies."""
        return 1 / self._learnt_per_run(self.size**2)

    @property
    def runs_left(self) -> float:
        """A forecast of the runs that narrow the gap down and confirm the change."""
        return 2 * self.gap.builds * self.runs_to_place + runs_to_confirm(self.size, self.noise, self.threshold)

    def _learnt_per_run(self, squared_distance: float) -> float:
        """The information in one run of either of two programs, about two hypotheses on their difference."""
        return min(squared_distance / (8 * self.noise), _MOST_LEARNT)
