"""`perfbisect sweep`."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING, Any

import click

from perfbisect.cli.jobs import fresh_option, run_job
from perfbisect.cli.options import given_options, setting_options, settings_from
from perfbisect.errors import SettingsError

if TYPE_CHECKING:
    from perfbisect.lab.home import Home
    from perfbisect.progress import Progress
    from perfbisect.settings import Settings
    from perfbisect.workflows.triage.results import Swept
    from perfbisect.workflows.triage.sweep import Grid

_WITH_COMMAS = ("threads", "batch_size", "n_prompt", "n_gen", "quant")
_BY_REPEATING = ("cpus", "build_flags", "bench_flags", "cc")
_MOST_CELLS = 256


@click.command()
@click.argument("revision", required=False)
@click.option("--good", metavar="REV", help="The fast revision of a pair.")
@click.option("--bad", metavar="REV", help="The slow revision of a pair. [HEAD]")
@setting_options(
    without=("--good", "--bad", "--find"),
    repeatable=[f"--{name.replace('_', '-')}" for name in (*_WITH_COMMAS, *_BY_REPEATING)],
)
@fresh_option
def sweep(revision: str | None, fresh: bool, **options: Any) -> None:
    """Find the settings under which a regression exists, or the fastest for one REVISION.

    Every combination of the values given is tried. -t, -b, -p, -n and --quant take comma lists. Repeat --cpus,
    --env, --build-flags, --bench-flags or --cc for each value; a bare --env NAME leaves the variable out.
    With no list at all, it sweeps the threads.

    \b
      perfbisect sweep --good b1951 --bad b1952 -t 1,2,4,8
      perfbisect sweep --good b1951 --bad b1952 --cpus all --cpus performance --cpus 0x1e
      perfbisect sweep b2581 -b 32,512 --env OMP_PROC_BIND --env OMP_PROC_BIND=close
    """
    given = given_options(options)
    if revision and given.keys() & {"good", "bad"}:
        raise SettingsError("Give either one revision, or --good and --bad.")
    fixed, axes = _split(given | ({"bad": revision, "good": None} if revision else {}))
    settings = settings_from(fixed)

    from perfbisect.workflows.matrix import where_it_shows
    from perfbisect.workflows.triage.sweep import sweep, thread_counts

    def work(home: "Home", progress: "Progress") -> "Swept":
        def on(chosen: "Settings") -> "Swept":
            threads = {} if axes or "threads" in fixed else {"threads": list(map(str, thread_counts(chosen)))}
            grid = _grid(fixed | {"group": chosen.group, "budget": chosen.budget}, axes | threads, chosen)
            return sweep(grid, chosen, home, progress, fresh)

        return where_it_shows(on, settings, home, progress, fresh)

    run_job(settings, work)


def _split(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """The options with one value, and the axes. Each variable is an axis of its own, called env.NAME."""
    lists: dict[str, list[str]] = {}
    for name in (*_WITH_COMMAS, *_BY_REPEATING, "env"):
        for value in given.get(name, ()):
            # A comma parts the CPUs of one list, but masks and names cannot be members of a list.
            is_list = name in _WITH_COMMAS or (name == "cpus" and re.fullmatch(r"((0[xX]|[a-z])\w*,? ?)+", value))
            axis = f"env.{value.partition('=')[0]}" if name == "env" else name
            lists.setdefault(axis, []).extend(filter(None, map(str.strip, value.split(","))) if is_list else [value])
    axes = {axis: list(dict.fromkeys(values)) for axis, values in lists.items()}
    single = {axis: axes.pop(axis)[0] for axis, values in list(axes.items()) if len(values) == 1}
    others = {name: value for name, value in given.items() if name not in (*_WITH_COMMAS, *_BY_REPEATING, "env")}
    return _with(others, single), axes


def _with(given: Mapping[str, Any], values: Mapping[str, str]) -> dict[str, Any]:
    variables = [value for axis, value in values.items() if axis.startswith("env.") and "=" in value]
    others = {axis: (value,) if axis.endswith("_flags") else value for axis, value in values.items() if "." not in axis}
    return {**given, **others, "env": (*given.get("env", ()), *variables)}


def _grid(fixed: Mapping[str, Any], axes: Mapping[str, Sequence[str]], shared: "Settings") -> "Grid":
    from perfbisect.workflows.triage.sweep import Grid

    if (count := math.prod(map(len, axes.values()))) > _MOST_CELLS:
        raise SettingsError(f"That makes {count:,} combinations, and the limit is {_MOST_CELLS}. Sweep fewer at once.")
    if count < 2:
        raise SettingsError("There is nothing to sweep. Give some option several values, as in --threads 1,2.")
    cells = [_cell(fixed, dict(zip(axes, each, strict=True))) for each in product(*axes.values())]
    options: dict[str, list[str]] = {}
    for axis, values in axes.items():
        options.setdefault(axis.partition(".")[0], []).extend([",".join(values)] if axis in _WITH_COMMAS else values)
    if "env" in options:
        options["env"] += [f"{name}={text}" for name, text in shared.env.items() if f"env.{name}" not in axes]
    return Grid(options, cells)


def _cell(fixed: Mapping[str, Any], values: Mapping[str, str]) -> tuple[dict[str, Any], "Settings"]:
    """Its value on each axis, and its whole settings."""
    unset = {value for axis, value in values.items() if axis == f"env.{value}"}
    if inherited := sorted(unset & os.environ.keys()):
        raise SettingsError(
            f"{inherited[0]} is set in your shell, so the cell without it would inherit it. Unset it first."
        )
    settings = settings_from(_with(fixed, values))
    settings = settings.model_copy(update={"env": {n: v for n, v in settings.env.items() if n not in unset}})
    parsed = {axis: getattr(settings, axis) for axis in _WITH_COMMAS}
    parsed |= {axis: settings.env.get(axis.removeprefix("env.")) for axis in values if "." in axis}
    return {axis: parsed.get(axis, value) for axis, value in values.items()}, settings
