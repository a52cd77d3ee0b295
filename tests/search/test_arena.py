"""A few trials of every cell of the arena, through its own referee."""

import runpy
from pathlib import Path

import pytest

ARENA = Path(__file__).parents[1] / "benchmarks" / "arena"


@pytest.mark.parametrize("noise", ["calm", "busy", "drifting"])
def test_the_player_is_right(noise, monkeypatch):
    monkeypatch.syspath_prepend(ARENA)
    referee, player = (runpy.run_path(str(ARENA / name)) for name in ("referee.py", "player.py"))
    series = referee["load_noise"](ARENA / "noise" / f"{noise}.csv")
    for scenario in referee["SCENARIOS"]:
        assert referee["play"](player["play"], scenario, series, range(2))["right"] == 1, scenario
