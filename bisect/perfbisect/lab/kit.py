"""What the settings decide before any revision is built."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from string import Template
from typing import Self

from perfbisect.lab.benchmarks import benchmarks_for
from perfbisect.lab.builders.toolchain import Toolchain
from perfbisect.lab.cluster.groups import Group, only_group
from perfbisect.lab.commands import command_words
from perfbisect.lab.history import Checkouts, Repository
from perfbisect.lab.home import Home
from perfbisect.lab.hosts import machine
from perfbisect.lab.hosts.machine import Machine
from perfbisect.lab.models import Models
from perfbisect.lab.outside import OutsideFiles
from perfbisect.lab.surroundings import SEARCH_PATHS, inherited
from perfbisect.progress import Progress
from perfbisect.settings import ONLY_WHERE_OR_WHEN, Settings

_KNOWN_BY_CONTENT = {"repo", "patch", "model", "shape"}


@dataclass(frozen=True)
class Kit:
    settings: Settings
    home: Home
    checkouts: Checkouts
    toolchain: Toolchain | Group
    """With --cluster, the group of workers that has it."""
    models: Models | None
    """None where the benchmark takes no model."""
    build_files: OutsideFiles
    bench_files: OutsideFiles
    progress: Progress

    @classmethod
    def assemble(
        cls, settings: Settings, home: Home, repository: Repository, shas: Collection[str], progress: Progress
    ) -> Self:
        """The build files of `shas` tell which environment variables matter."""
        home.check_writable()
        if settings.cpus and not settings.cluster:
            machine.check_cpus(settings.cpus)
        own_commands = bool(settings.build or settings.bench)
        checkouts = Checkouts(repository, home.shelf("repositories"), settings.patch, shas, own_commands)
        toolchain = (
            only_group(settings.cluster, settings.group, progress.step)
            if settings.cluster
            else Toolchain(settings, home, repository, shas)
        )
        models = Models(settings, checkouts, home, progress.step) if benchmarks_for(settings)[0].needs_model else None
        building = [*command_words(settings.build or ""), *settings.build_flags]
        running = [*command_words(settings.bench or ""), *settings.bench_flags, *settings.env.values()]
        running = [Template(word).safe_substitute(settings.env) for word in running]
        # Only the machine that runs a command can tell what it reads from what it writes.
        build_files, bench_files = (
            OutsideFiles(words, home, progress.step, only_scripts=bool(settings.cluster))
            for words in (building, running)
        )
        return cls(settings, home, checkouts, toolchain, models, build_files, bench_files, progress)

    @classmethod
    def assemble_each(
        cls,
        each: Sequence[Settings],
        home: Home,
        repository: Repository,
        shas: Collection[str],
        progress: Progress,
    ) -> list[Self]:
        """Equal settings get one and the same kit."""
        kits: list[Self] = []
        for settings in each:
            equal = next((kit for kit in kits if kit.settings == settings), None)
            kits.append(equal or cls.assemble(settings, home, repository, shas, progress))
        return kits

    @property
    def group(self) -> Group | None:
        return self.toolchain if isinstance(self.toolchain, Group) else None

    @property
    def machine(self) -> Machine:
        """The one on which programs run."""
        return self.group.profile.machine if self.group else machine.describe()

    @property
    def outside_digests(self) -> list[str]:
        return [*self.build_files.digests, *self.bench_files.digests]

    @property
    def traits(self) -> tuple[object, ...]:
        """All but the revision that bears on a measurement. Runs are reused only while these stay the same."""
        settings = self.settings
        here = [os.environ.get(name) for name in SEARCH_PATHS], self.machine.facts, sorted(machine.allowed_cpus())
        return (
            settings.model_dump(exclude=ONLY_WHERE_OR_WHEN | _KNOWN_BY_CONTENT),
            self.outside_digests,
            self.checkouts.key,
            self.models and self.models.key,
            self.toolchain.key,
            *(() if self.group else (*here, *inherited(settings))),
        )
