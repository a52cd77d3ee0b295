import random

import pytest

from perfbisect.stats.stalls import Stalls


def watch(seed, chances):
    """Take runs for as long as a comparison would."""
    rng, stalls, runs = random.Random(seed), Stalls(suspect=1), 0
    while runs < 20 or stalls.in_doubt:
        side, runs = rng.getrandbits(1), runs + 1
        stalls.add(side, rng.gauss(0, 0.01) - 0.7 * (rng.random() < chances[side]))
    return stalls.one_sided


@pytest.mark.parametrize("chance", [0.05, 0.25])
def test_the_machines_own_stalls_are_hardly_ever_blamed_on_a_program(chance):
    assert sum(watch(seed, (chance, chance)) for seed in range(1000)) <= 10


def test_a_program_that_stalls_in_one_run_of_four_is_mostly_noticed():
    assert sum(watch(seed, (0, 0.25)) for seed in range(200)) >= 160
