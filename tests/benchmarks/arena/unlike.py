"""Write noise unlike the recorded kinds, as files for the referee's --noise."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np

RUNS = 4200  # more than a search may spend, so no search sees the series wrap twice
SHAPE = RUNS, 2
TIME = np.arange(RUNS)[:, None]


def throttling(rng: np.random.Generator) -> np.ndarray:
    """A quarter of the speed is lost for 5 runs in every 12, which is close to one build and one run."""
    return np.log(0.75) * (TIME % 12 < 5) + rng.normal(0, 0.015, SHAPE)


def alternating(rng: np.random.Generator) -> np.ndarray:
    """Every other run is 10% slower: the undoing of strictly alternating pairs."""
    return np.log(0.9) * (TIME % 2) + rng.normal(0, 0.01, SHAPE)


def two_valued(rng: np.random.Generator) -> np.ndarray:
    """Each process lands on a fast core or on one 20% slower."""
    return np.log(0.8) * (rng.random((RUNS, 1)) < 0.5) + rng.normal(0, 0.003, SHAPE)


def warm_up(rng: np.random.Generator) -> np.ndarray:
    """The machine starts 30% slow and recovers over about a hundred runs, again and again."""
    return np.log(0.7) * np.exp(-(TIME % 300) / 50) + rng.normal(0, 0.015, SHAPE)


def scatter(rng: np.random.Generator) -> np.ndarray:
    """Independent runs with a standard deviation of 30%."""
    return rng.normal(0, 0.3, SHAPE)


KINDS: tuple[Callable[[np.random.Generator], np.ndarray], ...] = (throttling, alternating, two_valued, warm_up, scatter)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for kind in KINDS:
        rates = 100 * np.exp(kind(np.random.default_rng(args.seed)))
        np.savetxt(args.folder / f"{kind.__name__}.csv", rates, "%.3f", ",", header="pp,tg", comments="")


if __name__ == "__main__":
    main()
