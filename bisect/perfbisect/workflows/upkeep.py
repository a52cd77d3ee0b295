"""Looking at the stored jobs, and tidying up."""

from dataclasses import dataclass
from pathlib import Path

from perfbisect.errors import UserError
from perfbisect.lab.home import Home
from perfbisect.platforms import CONVENTIONS
from perfbisect.store import JobRow, Store, Totals
from perfbisect.workflows.job import is_running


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
    if any(is_running(home, lock.stem) for lock in home.locks.glob("*.lock")):
        raise UserError("A job is running and needs the cache. Let it finish or stop it, then clean.")
    paths = sorted(home.cache.glob("*"))
    if everything:
        paths += sorted(home.data.glob(f"{home.store.name}*"))
    sizes = {path.name: _size(path) for path in paths}
    for path in () if dry_run else paths:
        if path.is_dir() and not path.is_symlink():
            CONVENTIONS.remove_tree(path)
        else:
            path.unlink()
    return sizes


def _size(path: Path) -> int:
    return sum(file.lstat().st_size for file in (path, *path.rglob("*")) if not file.is_dir())
