"""Looking at the stored jobs, and tidying up."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from perfbisect.errors import UserError
from perfbisect.lab import pruning
from perfbisect.lab.home import Home
from perfbisect.lab.pruning import Item
from perfbisect.store import JobRow, Store, Totals
from perfbisect.workflows.job import any_running, is_running
from perfbisect.workflows.nightly.records import State
from perfbisect.workflows.record import adapter


@dataclass(frozen=True)
class JobSummary:
    row: JobRow
    totals: Totals
    state: str


def list_jobs(home: Home) -> list[JobSummary]:
    if not home.store.exists():
        return []
    with Store(home.store) as store:
        rows = store.jobs()
        latest = {row.key: row.id for row in reversed(rows)}
        running = {row.id for row in rows if latest[row.key] == row.id and is_running(home, row.key)}
        return [JobSummary(row, store.totals(row.id), _state(row, row.id in running)) for row in rows]


def _state(row: JobRow, running: bool) -> str:
    if running:
        return f"running: {row.progress or 'starting'}"
    if row.result is not None or row.progress.startswith(("failed", "finished")):
        return row.progress
    return f"interrupted: {row.progress or 'before the first run'}"


def clean(home: Home, everything: bool, dry_run: bool) -> dict[str, int]:
    """Delete the caches, and with `everything` the store. Returns the bytes that each held."""
    if any_running(home):
        raise UserError("A job is running and needs the cache. Let it finish or stop it, then clean.")
    contents = pruning.contents(home)
    parts = [home.store.with_name(home.store.name + ending) for ending in ("", "-wal", "-shm")] * everything
    contents[home.store.name] = [Item(0, file, file.stat().st_size) for file in parts if file.exists()]
    if not dry_run:
        pruning.empty(home, chain(*contents.values()))
    return {name: sum(item.size for item in items) for name, items in contents.items() if items}


def keep_within(home: Home, limit: int, kept: Collection[Path] = (), own_lock: str = "") -> int:
    """Prune the cache, unless another job runs. What any nightly compares with stays. Returns the bytes left."""
    with Store(home.store) as store:
        states = map(adapter(State).validate_json, store.nightly.states().values())
    tracks = [track for state in states for track in state.tracks.values()]
    references = (home.cache / name for track in tracks for names in track.cached.values() for name in names)
    return pruning.prune(home, limit, {*kept, *references}, is_busy=lambda: any_running(home, but=own_lock))
