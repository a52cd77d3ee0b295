"""Where the store and the caches lie."""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from platformdirs import user_cache_path, user_data_path

from perfbisect.errors import UserError
from perfbisect.lab.cache import Entry, Shelf
from perfbisect.lab.hosts.disk import is_writable
from perfbisect.settings import expand_home

REPOSITORIES = ("repositories", "depots", "demo")
"""The kinds of cached thing that git goes on writing to, and that pruning leaves alone."""
DISPOSABLE = (
    *("builds", "compilers", "objects", "profiles", "yardstick", "logs", "reports"),
    *("models", "model-weights", "model-environments", "model-work", "relayed", "parcels", "incoming"),
)
"""The kinds that pruning deletes."""
NOTES = ("model-digests", "model-recipes", "model-routes", "first-runs", "chosen-groups", "outputs")
"""The kinds that take a few bytes each, and keep a resumed job to its earlier choices."""


@dataclass(frozen=True)
class Home:
    data: Path
    """What cannot be made again: the store."""
    cache: Path
    opened: float = field(default_factory=time.time, compare=False)
    """What has been used since then may be needed again by this command."""

    @classmethod
    def locate(cls) -> Self:
        if moved := os.environ.get("PERFBISECT_HOME"):
            root = Path(expand_home(moved)).resolve()
            return cls(root, root / "perfbisect-cache")
        # Without the levels that Windows would add, since it limits the length of a path.
        cache = user_cache_path("perfbisect", appauthor=False, opinion=False)
        return cls(user_data_path("perfbisect", appauthor=False), cache / "perfbisect-cache")

    @property
    def store(self) -> Path:
        return self.data / "perfbisect.sqlite"

    @property
    def locks(self) -> Path:
        return self.data / "perfbisect-locks"

    @property
    def logs(self) -> Path:
        return self.cache / "logs"

    def report(self, name: str) -> Path:
        return self.cache / "reports" / f"report-{name}.html"

    def shelf(self, kind: str) -> Shelf:
        assert kind in (*REPOSITORIES, *DISPOSABLE, *NOTES), "`clean` must know it"
        return Shelf(self.cache / kind, sealed=kind not in REPOSITORIES)

    def entry_of(self, file: Path) -> Entry | None:
        """The cache entry that holds `file`, if one does."""
        if not file.is_relative_to(self.cache) or file.relative_to(self.cache).parts[0] not in DISPOSABLE:
            return None
        return Entry(self.cache.joinpath(*file.relative_to(self.cache).parts[:2]))

    def check_writable(self) -> None:
        for folder in (self.data, self.cache):
            if not is_writable(folder):
                raise UserError(f"{folder} cannot be written. Allow that, or set PERFBISECT_HOME to another folder.")
