"""From revisions and settings to sides that can be timed."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from perfbisect.errors import SettingsError
from perfbisect.lab.benchmarks import Workload, benchmarks_for
from perfbisect.lab.history import Amendments, Commit, Repository
from perfbisect.lab.home import Home
from perfbisect.lab.kit import Kit
from perfbisect.lab.lab import EndFailed
from perfbisect.progress import Progress, listed
from perfbisect.settings import Settings, option
from perfbisect.workflows import failures
from perfbisect.workflows.job import find_commit

WORKING_TREE = "."


@dataclass(frozen=True)
class Variant:
    """A revision with its amendments, under its own settings."""

    label: str
    revision: str
    settings: Settings
    reverts: Sequence[str] = ()
    patches: Sequence[Path] = ()

    def build_from(self, repository: Repository, progress: Progress) -> tuple[str, Commit]:
        """The label with names that will mean the same later and elsewhere, and the commit to build."""
        amendments, is_tree = Amendments(repository), self.revision == WORKING_TREE
        base = commit = find_commit(repository, "HEAD" if is_tree else self.revision, progress)
        if is_tree:
            commit = amendments.working_tree(commit, self.settings.json_file)
        pinned = self.label if is_tree and commit != base else self.label.replace(self.revision, base.lasting_name, 1)
        for name in self.reverts:
            undone = find_commit(repository, name, progress, "--revert", base.sha)
            commit = amendments.reverted(commit, undone)
            place = rf"(--revert(?:=|\s+)['\"]?){re.escape(name)}(?=['\"\s]|$)"
            pinned = re.sub(place, rf"\g<1>{undone.lasting_name}", pinned)
        for file in self.patches:
            commit = amendments.patched(commit, file)
        if commit != base:
            changed = repository.changed_paths([base.sha, commit.sha])[commit.sha]
            progress.event(
                f"{self.label} is built as {commit.name},"
                f" which differs from {base.name} in {listed(changed) or 'nothing'}"
            )
        return pinned, commit


def open_repository(settings: Settings, home: Home, progress: Progress) -> Repository:
    progress.step("Reading the history")
    return Repository.open(settings.repo, home.shelf("repositories")).writable(home.shelf("repositories"))


def check_obeyed(kits: Sequence[Kit]) -> None:
    """A setting that differs but never reaches the program would pass for one that has no effect."""
    for name in (*Workload.__dataclass_fields__, "quant"):
        if len({getattr(kit.settings, name, None) for kit in kits}) == 1:
            continue
        for kit in kits:
            if name == "quant" and not (kit.models and kit.models.fixed_file is None):
                raise SettingsError("--quant changes nothing here: it needs original or generated weights as --model.")
            if name != "quant" and not benchmarks_for(kit.settings)[0].obeys(name):
                raise SettingsError(f"--bench does not use {option(name)}. Write {{{name}}} where it belongs.")


@contextmanager
def explained_failure(kit: Kit, labels: dict[str, str] | None = None) -> Iterator[None]:
    """`labels` name commits as the user did."""
    try:
        yield
    except EndFailed as failed:
        raise failures.end_failed(failed, kit, label=(labels or {}).get(failed.sha)) from None
