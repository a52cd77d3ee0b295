"""Which changes along a line still stand at its end, and which a later change took back.

Sizes are changes of log rate, positive in the sought direction. Timings cannot tell a revert from an unrelated gain,
so a gain is set against an earlier loss of its own size if there is one, and else against the latest losses.
"""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from perfbisect.stats.levels import Floats

_NEARLY_ALL = 0.25  # a loss is undone when at most this share of it is left


@dataclass(frozen=True)
class Ledger:
    left: Floats
    """What is left of each change."""
    undone_by: dict[int, int]
    """For each loss that was taken back, the gain that did it."""
    reverts: frozenset[int]
    """The gains that match a loss in size."""


def settle(sizes: Floats, deviations: Floats, threshold: float, confirmed: Container[int]) -> Ledger:
    """Set the gains against the losses before them.

    A `confirmed` loss counts as undone if noise can explain what is left of it. Any other stays under suspicion
    while a change that matters is left.
    """
    left = sizes.copy()
    undone_by: dict[int, int] = {}
    reverts = set()
    for gain in np.flatnonzero(sizes < -threshold / 2).tolist():
        losses = [loss for loss in reversed(range(gain)) if left[loss] > 0 and loss not in undone_by]
        slack = np.minimum(_NEARLY_ALL * sizes, threshold + 2 * np.hypot(deviations, deviations[gain]))
        if matches := [loss for loss in losses if abs(left[loss] + left[gain]) <= slack[loss]]:
            losses = [min(matches, key=lambda loss: abs(left[loss] + left[gain]))]
        for loss in losses:
            taken = min(left[loss], -left[gain])
            left[loss] -= taken
            left[gain] += taken
            if taken and left[loss] <= (slack[loss] if loss in confirmed else min(slack[loss], threshold)):
                undone_by[loss] = gain
                if matches:
                    reverts.add(gain)
    # The ends differ. If nothing else accounts for that, then what looked like a full recovery was a partial one.
    largest = int(left.argmax())
    if largest in undone_by:
        reverts.discard(undone_by.pop(largest))
    return Ledger(left, undone_by, frozenset(reverts))


def steepest_stretch(sizes: Floats, toll: float) -> range:
    """The consecutive entries with the largest sum, each paying `toll` so that flat ones at the edges stay out."""
    best, best_sum, start, total = range(0), 0.0, 0, 0.0
    for index, size in enumerate(sizes.tolist()):
        if total <= 0:
            start, total = index, 0.0
        total += size - toll
        if total > best_sum:
            best, best_sum = range(start, index + 1), total
    return best
