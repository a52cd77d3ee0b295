"""An interval for the difference between two programs that is valid at any time and under any noise.

A coin picks the program for each run. If the second program's log rate is the first's plus `theta`, then a run's
value, less `theta` when it was the second's, says nothing about how the coin fell. For each `theta` on a grid, a
gambler sees that value and bets on the coin at fair odds. Where `theta` is true, his wealth is a martingale and
ever reaches 1/alpha with probability at most alpha (Ville's inequality), however the machine drifts. The interval
holds the values at which it never has. The forecasts behind the bets affect only how fast it shrinks.
"""

import math
from bisect import insort
from collections import deque
from statistics import median

import numpy as np

_LARGEST_SHIFT = 12.0  # a factor of 160,000
_GRID_STEP = 0.0125  # of the resolution near zero, and of the value itself far from it
_STAKE = 0.9  # an outlier loses nine tenths of the wealth, not all of it
_MEMORY = 5  # runs that forecast the machine's level: two outliers do not move it, and it follows a jump in three
_LONGEST_STREAK = 4  # keeps both programs near in time; the run that ends such a streak carries no bet
_TAIL_WIDTH = 2.5  # of the forecast's density, in median absolute errors


class Shift:
    """How much higher the log rate of side 1 is than that of side 0."""

    def __init__(self, alpha: float, resolution: float) -> None:
        """`resolution` is the size of the smallest shift that matters."""
        steps = math.ceil(math.asinh(_LARGEST_SHIFT / resolution) / _GRID_STEP)
        self._grid = resolution * np.sinh(np.arange(-steps, steps + 1) * _GRID_STEP)
        self._wealth = np.full(len(self._grid), alpha)
        self._least_error = resolution * _GRID_STEP
        self._recent: deque[tuple[int, float]] = deque(maxlen=_MEMORY)
        self._by_side = (deque[float](maxlen=3), deque[float](maxlen=3))
        self._contrasts: list[float] = []
        self._errors: list[float] = []
        self._open = slice(0, len(self._grid))
        self.estimate = 0.0

    @property
    def interval(self) -> tuple[float, float]:
        """The values not rejected and the estimate, rounded outwards to the grid."""
        at = int(self._grid.searchsorted(self.estimate))
        low = max(min(self._open.start, at) - 1, 0)
        high = min(max(self._open.stop, at + 1), len(self._grid) - 1)
        return float(self._grid[low]), float(self._grid[high])

    def add(self, side: int, value: float, *, tossed: bool) -> None:
        """Take in one run. `tossed` says that a fair coin chose its side."""
        if self._contrasts:
            level = median(past - self.estimate * was for was, past in self._recent)
            error = value - self.estimate * side - level
            if tossed:
                self._bet(side, error)
            insort(self._errors, abs(error))
        if other := self._by_side[1 - side]:
            insort(self._contrasts, (value - median(other)) * (2 * side - 1))
            quarter = (len(self._contrasts) + 1) // 4
            middle = self._contrasts[quarter : len(self._contrasts) - quarter]
            self.estimate = sum(middle) / len(middle)
        self._by_side[side].append(value)
        self._recent.append((side, value))

    def _bet(self, side: int, error: float) -> None:
        """Stake on each side in proportion to how well it would explain the value, were the estimate true."""
        seen = len(self._errors)
        typical = self._errors[seen // 2] * (1 + 2 / seen) if seen else abs(self.estimate) / 8
        width = (_TAIL_WIDTH * max(typical, self._least_error)) ** 2
        other_error = error + (2 * side - 1) * (self.estimate - self._grid[self._open])
        odds_against = ((width + error**2) / (width + other_error**2)) ** 2  # Student's t, 3 degrees of freedom
        wealth = self._wealth[self._open]
        wealth *= 1 - _STAKE + 2 * _STAKE / (1 + odds_against)
        standing = np.flatnonzero(wealth < 1)
        if len(standing):
            self._open = slice(self._open.start + int(standing[0]), self._open.start + int(standing[-1]) + 1)
        else:
            at = min(max(int(self._grid.searchsorted(self.estimate)), self._open.start), self._open.stop)
            self._open = slice(at, at)


def forced_side(sides: list[int], first: int) -> int | None:
    """The side that must run after `sides`, or None if a coin decides."""
    if not sides:
        return first
    if len(set(sides[-_LONGEST_STREAK:])) == 1 and (len(sides) == 1 or len(sides) >= _LONGEST_STREAK):
        return 1 - sides[-1]
    return None
