"""The cache of finished builds, keyed by source, settings and toolchain."""

import os
import re
import tarfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from perfbisect.errors import RevisionFailed, SettingsError
from perfbisect.lab.builders.base import Builder, Tree, Workspace
from perfbisect.lab.builders.command import UserCommand
from perfbisect.lab.builders.roles import QUANTIZE, Role, find_programs
from perfbisect.lab.builders.toolchain import Toolchain
from perfbisect.lab.cache import key_of
from perfbisect.lab.commands import programs_of
from perfbisect.lab.history import Checkouts
from perfbisect.lab.home import Home
from perfbisect.lab.hosts import machine
from perfbisect.lab.hosts.disk import check_not_full
from perfbisect.lab.hosts.process import Shell
from perfbisect.lab.outside import OutsideFiles
from perfbisect.platforms import CONVENTIONS
from perfbisect.plugins import implementations
from perfbisect.settings import Settings

BUILDERS: list[type[Builder]] = implementations(f"{__package__}.systems", Builder)

_FACTS = 3  # raise it when a build's facts gain a key, so that older entries are not used
_BLAMES_GIT = re.compile(r"^fatal: |submodule|\b0\.0\.0\b", re.MULTILINE)
# Races between make's jobs, downloads and a lack of memory fail a build only sometimes. The objects are kept meanwhile.
_TRIES, _TRIES_OF_AN_END, _TRIES_ONCE_UNSTEADY = 2, 3, 6


@dataclass(frozen=True)
class Wanted:
    benchmark: Role | None
    """None where the user's own command is the benchmark."""
    quantizer: bool
    known: Sequence[Role] = field(default=(), repr=False)
    """The roles of all protocols."""

    @property
    def others(self) -> list[Role]:
        return [QUANTIZE] * self.quantizer

    def has_role(self, name: str) -> bool:
        return any(role.candidates([name]) for role in (*self.known, QUANTIZE))


@dataclass(frozen=True)
class Program:
    path: Path
    options: frozenset[str]
    """What its --help lists. Empty if it has none."""
    identity: str
    subcommand: tuple[str, ...] = ()

    @property
    def command(self) -> tuple[str, ...]:
        return str(self.path), *self.subcommand

    @property
    def name(self) -> str:
        return " ".join([self.path.name, *self.subcommand])


@dataclass(frozen=True)
class Build:
    source: Path
    builder: str
    programs: Mapping[str, Program]
    """By the name of their role."""
    search_paths: Mapping[str, Sequence[Path]]
    """The folders that hold its programs, libraries and modules, by the variable that finds them."""
    inputs: frozenset[str]
    """The repository's files that the build is known to have read."""
    inputs_complete: bool
    """Whether its programs can be expected to depend on no other files."""
    flags: Mapping[str, Sequence[str]]
    """For each of the repository's files that was compiled, the flags that can bear on its speed."""
    seconds: float


@dataclass(frozen=True)
class Archive:
    """A finished build, on its way to another machine."""

    file: Path
    origin: str
    """The folder that it was made in."""
    facts: Mapping[str, Any]


class Builds:
    def __init__(
        self,
        settings: Settings,
        checkouts: Checkouts,
        home: Home,
        toolchain: Toolchain,
        outside: OutsideFiles,
        ends: Sequence[str],
        say: Callable[[str], None],
    ) -> None:
        if settings.builder not in (None, *(names := [builder.name for builder in BUILDERS])):
            raise SettingsError(f"--builder is {settings.builder!r}: write one of {', '.join(names)}.")
        self._ends, self._say, self._is_unsteady = ends, say, False
        self._settings, self._checkouts, self._shelf = settings, checkouts, home.shelf("builds")
        self.toolchain, self._outside = toolchain, outside
        self._named = {CONVENTIONS.program_name(Path(word)) for word in programs_of(settings.bench or "")}
        self._detect = cache(self._find_builders)
        # Another builder gives other flags, so one that both ends have is kept all the way.
        at_ends = [self._detect(end) for end in ends]
        self._preferred = [builder for builder in at_ends[0] if all(builder in found for found in at_ends)]
        for builder in map(self._builder, ends):
            self.toolchain.require(builder.tool, builder.needs_compiler)
        flags = settings.build or settings.build_flags, outside.digests
        preferred = [builder.name for builder in self._preferred]
        self.recipe = key_of(toolchain.kind, flags)
        """Machines that agree on it can use each other's builds."""
        self.key = key_of(_FACTS, self.toolchain.key, preferred, flags, checkouts.key)

    def kept(self, sha: str, wanted: Wanted) -> Build | None:
        key = self._key(sha, wanted)
        facts = self._shelf.find(key)
        return None if facts is None else _from_facts(self._shelf.root / key, facts)

    def kept_commits(self) -> set[str]:
        """The commits that have a build under some settings."""
        return {entry.name.partition("-")[0] for entry in self._shelf.root.glob("*-*")}

    def obtain(self, sha: str, wanted: Wanted, shell: Shell) -> Build:
        """Each try begins with a new checkout."""
        failed = 0
        while True:
            try:
                made = self._shelf.obtain(self._key(sha, wanted), lambda folder: self._make(sha, wanted, shell, folder))
            except RevisionFailed as failure:
                check_not_full(self._shelf.root, failure.reason)
                tries = _TRIES_ONCE_UNSTEADY if self._is_unsteady else _TRIES_OF_AN_END if sha in self._ends else _TRIES
                if (failed := failed + 1) >= tries or not failure.log or shell.spare_time:
                    raise
            else:
                if failed and not self._is_unsteady:
                    self._is_unsteady = True
                    self._say(f"The build of {sha[:9]} failed and then worked, so from now on builds get more tries")
                return _from_facts(*made)

    def pack(self, sha: str, wanted: Wanted, stem: Path, same_paths: bool) -> Archive | None:
        """None if the build works only where it was made, and the other machines have other paths."""
        key = self._key(sha, wanted)
        folder, facts = self._shelf.root / key, self._shelf.find(key)
        if facts is None or not (facts["inputs_complete"] or same_paths):
            return None
        stem.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(file := stem.with_suffix(".tgz"), "w:gz", compresslevel=1) as archive:
            for part in filter(Path.is_dir, folder.iterdir()):
                archive.add(part, part.name)
        return Archive(file, str(folder), facts)

    def unpack(self, sha: str, wanted: Wanted, archive: Archive) -> None:
        """A build that would not work here is left, and so is made again."""

        def extract(folder: Path) -> dict[str, Any]:
            with tarfile.open(archive.file) as opened:
                opened.extraction_filter = lambda member, _: member  # it is our own, and a venv has absolute links
                opened.extractall(folder)
            return dict(archive.facts)

        key = self._key(sha, wanted)
        if archive.facts["inputs_complete"] or archive.origin == str(self._shelf.root / key):
            self._shelf.obtain(key, extract)

    def _key(self, sha: str, wanted: Wanted) -> str:
        named = () if wanted.benchmark or self._settings.build else sorted(self._named)
        return f"{sha}-{key_of(self.key, wanted, named)[:12]}"

    def _find_builders(self, sha: str) -> list[type[Builder]]:
        if self._settings.build:
            return [UserCommand]
        files = self._checkouts.repository.files(sha)
        tree = Tree(files, lambda path: self._checkouts.repository.read(files[path]))
        found = {builder.name: builder for builder in BUILDERS if builder.detects(tree)}
        if self._settings.builder:
            return [builder for name, builder in found.items() if name == self._settings.builder]
        ranked = sorted(found.values(), key=lambda kind: not kind.leads(tree, found.keys() - {kind.name}, self._named))
        return ranked or ([UserCommand] if self._settings.bench else [])

    def _builder(self, sha: str) -> type[Builder]:
        found = self._detect(sha)
        if not found and self._settings.builder:
            raise RevisionFailed(f"it has no build files for --builder {self._settings.builder}")
        if not found:
            raise RevisionFailed(
                f"it has no build files for {', '.join(each.name for each in BUILDERS)}; give --build and --bench"
            )
        return next((builder for builder in self._preferred if builder in found), found[0])

    def _make(self, sha: str, wanted: Wanted, shell: Shell, folder: Path) -> dict[str, Any]:
        """Build without the real history where the project allows it: a version stamp makes every binary differ."""
        builder = self._builder(sha)
        full = builder.needs_git or wanted.benchmark is None
        shell.log.unlink(missing_ok=True)
        try:
            return self._make_with(builder, sha, wanted, shell, folder, full)
        except RevisionFailed as failure:
            log = failure.log.read_text("utf-8", errors="replace") if failure.log else ""
            names_submodule = any(Path(path).name in log for path in self._checkouts.repository.submodules(sha))
            if full or not (names_submodule or _BLAMES_GIT.search(log)):
                raise
        CONVENTIONS.remove_tree(folder / "src")
        shell.log.unlink()
        return self._make_with(builder, sha, wanted, shell, folder, full=True)

    def _make_with(
        self, kind: type[Builder], sha: str, wanted: Wanted, shell: Shell, folder: Path, full: bool
    ) -> dict[str, Any]:
        start, source, inputs = time.monotonic(), folder / "src", folder / "inputs.txt"
        inputs.write_bytes(b"")
        self._checkouts.write(sha, source, full)
        flags = (self._settings.build,) if self._settings.build else self._settings.build_flags
        building = replace(shell, env=self.toolchain.environment(source, inputs))
        builder = kind(Workspace(source, building, flags, machine.most_threads(), wanted.has_role))
        with self._outside.watched() if self._settings.build else nullcontext():  # other builds overlap
            available = builder.configure()
        if wanted.benchmark is None:
            builder.compile(named := self._named & available.keys())
            builder.gather_libraries(available[name] for name in named or available)
        found = find_programs(builder, available, wanted.benchmark, wanted.others, shell)
        notes = [os.fsdecode(line).split("\0") for line in inputs.read_bytes().splitlines()]
        read = {Path(note[0]) for note in notes}.union(builder.definition())
        inputs.unlink()
        tracked = self._checkouts.repository.files(sha)
        identities = builder.identify({each.path for each in found.values()}) if wanted.benchmark else None
        builder.tidy()
        return {
            "builder": kind.name,
            "programs": {
                role.name: {
                    "path": str(each.path.relative_to(folder)),
                    "subcommand": each.subcommand,
                    "options": sorted(each.options),
                    "identity": identities[each.path] if identities else folder.name,
                }
                for role, each in found.items()
            },
            "search_paths": {
                variable: sorted(str(place.relative_to(folder)) for place in places)
                for variable, places in builder.search_paths(available.values()).items()
            },
            "inputs": sorted({_in_repository(name, source) for name in read if name.is_relative_to(source)}),
            "flags": {
                name: list(filter(None, words))
                for path, *words in notes
                if words and (name := _in_repository(Path(path), source)) in tracked
            },
            "inputs_complete": identities is not None and kind.needs_compiler and bool(notes),
            "seconds": time.monotonic() - start,
        }


def _in_repository(file: Path, source: Path) -> str:
    """Its name as git spells it."""
    return Path(os.path.relpath(file, source)).as_posix()


def _from_facts(folder: Path, facts: Mapping[str, Any]) -> Build:
    programs = {
        role: Program(folder / each["path"], frozenset(each["options"]), each["identity"], tuple(each["subcommand"]))
        for role, each in facts["programs"].items()
    }
    search_paths = {variable: [folder / name for name in names] for variable, names in facts["search_paths"].items()}
    inputs = frozenset(facts["inputs"]), facts["inputs_complete"]
    return Build(folder / "src", facts["builder"], programs, search_paths, *inputs, facts["flags"], facts["seconds"])
