"""Meson, whose introspection files list the programs."""

import json
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from perfbisect.lab.builders.base import Builder, Tree


class Meson(Builder):
    name = "meson"

    @classmethod
    def detects(cls, tree: Tree) -> bool:
        return "meson.build" in tree.paths

    def configure(self) -> Mapping[str, Path]:
        flags = self.workspace.flags
        release = [] if any("buildtype" in flag for flag in flags) else ["--buildtype=release"]  # twice is an error
        setup = [sys.executable, "-m", "mesonbuild.mesonmain", "setup", self.workspace.output.name]
        self.workspace.run("Meson", [*setup, *release, *flags])
        self._programs = {path.name: path for path in self._targets("executable")}
        return self._programs

    def compile(self, programs: Collection[str]) -> None:
        output = self.workspace.output
        paths = [*map(self._programs.__getitem__, programs), *self._targets("shared module")] if programs else []
        targets = [path.relative_to(output) for path in paths]
        self.workspace.run("the build", ["ninja", "-C", output, "-j", str(self.workspace.jobs), *targets])

    def _targets(self, kind: str) -> list[Path]:
        return [Path(target["filename"][0]) for target in self._info("targets") if target["type"] == kind]

    def definition(self) -> Iterable[Path]:
        return map(Path, self._info("buildsystem_files"))

    def _info(self, name: str) -> Any:
        return json.loads((self.workspace.output / f"meson-info/intro-{name}.json").read_bytes())
