"""The posterior over where a sequence of levels steps, and by how much."""

from dataclasses import dataclass

import numpy as np

from perfbisect.stats._gibbs import sample
from perfbisect.stats.levels import Floats, Indices, Levels

MULTIPLES = np.array([0.5, 1.0, 1.5])  # of the resolution: a change that exists, matters, and plainly matters

_SWEEPS = 80  # enough to tell a probability of 0.9 from one of 0.99
_UPDATES = 8000  # bounds the time that a line with hundreds of gaps takes
_LEAST_SHARE = 0.01  # however narrow or unsuspected a gap is, a few runs can show a step in it
_PRIOR_HISTORIES = 0.5  # the weight of the prior on how often a history changes speed, against this history
_TIE = 100  # places with one program agree to within the resolution divided by this


@dataclass(frozen=True)
class Steps:
    """For each gap between neighbours: the change of log rate, and how likely it is to exceed given sizes."""

    mean: Floats
    deviation: Floats
    falls: Floats
    """A row for each of `MULTIPLES`."""
    rises: Floats


def infer_steps(levels: Levels, programs: Indices, shares: Floats, resolution: float) -> Steps:
    """Weigh the explanations of `levels`.

    `programs` gives the program at each place along the line, and `shares` each gap's share of the prior suspicion.
    A change matters from `resolution` on.
    """
    places = len(programs)
    first = np.unique(programs, return_index=True)[1]
    before = np.tri(places, places, -1)  # level = before @ steps; the last step is a dummy that completes a pair
    precision = before[first].T @ levels.precision @ before[first]
    if len(first) < places:
        ties = before - before[first[programs]]
        precision += ties.T @ ties * (_TIE / resolution) ** 2

    # A gap holds only the jitter of code layout, or a small change, a typical regression, or a severalfold one.
    deviations = np.array([resolution / 7, resolution * 0.7, max(0.1, 3 * resolution), max(0.6, 9 * resolution)])
    odds = np.outer(np.append(shares, 0) + _LEAST_SHARE, [0, 0.7, 0.7, 0.15])
    # Some histories are busier than others: with a gamma prior on the rate, each change makes others likelier.
    crowding = (1 + np.arange(places)) / (_PRIOR_HISTORIES + odds.sum())
    odds[:, 0] = 1
    covariance = np.linalg.inv(precision + np.eye(places) / deviations[2] ** 2)
    mean = covariance @ (before[first].T @ levels.potential)
    cuts = resolution * np.concatenate([-MULTIPLES, MULTIPLES])
    moments, sweeps = np.zeros((2 + len(cuts), places)), min(_SWEEPS, max(_UPDATES // places, _SWEEPS // 4))
    sample(mean, covariance, np.full(places, 2, np.intp), deviations**2, odds, crowding, cuts, sweeps, moments)
    (mean, square), falls, no_rises = np.split(moments[:, :-1], [2, 2 + len(MULTIPLES)])
    return Steps(mean, np.sqrt(np.maximum(square - mean**2, 0)), np.clip(falls, 0, 1), np.clip(1 - no_rises, 0, 1))
