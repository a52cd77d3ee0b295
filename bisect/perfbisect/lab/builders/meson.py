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
        self.workspace.run("Meson", [sys.executable, "-m", "mesonbuild.mesonmain", "setup", "build", *release, *flags])
        paths = (Path(target["filename"][0]) for target in self._info("targets") if target["type"] == "executable")
        self._programs = {path.name: path for path in paths}
        return self._programs

    def compile(self, programs: Collection[str]) -> None:
        targets = [self._programs[name].relative_to(self.workspace.output) for name in programs]
        self.workspace.run("the build", ["ninja", "-C", "build", "-j", str(self.workspace.jobs), *targets])

    def definition(self) -> Iterable[Path]:
        return map(Path, self._info("buildsystem_files"))

    def _info(self, name: str) -> Any:
        return json.loads((self.workspace.output / f"meson-info/intro-{name}.json").read_bytes())
