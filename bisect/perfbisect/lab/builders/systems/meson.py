"""Meson, whose introspection files list the programs."""

import json
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from perfbisect.lab.builders.base import Builder, Tree, by_name
from perfbisect.platforms import CONVENTIONS

_MESON = (sys.executable, "-m", "mesonbuild.mesonmain")


class Meson(Builder):
    name = "meson"
    rank = 20

    @classmethod
    def detects(cls, tree: Tree) -> bool:
        return "meson.build" in tree.paths

    def configure(self) -> Mapping[str, Path]:
        flags = self.workspace.flags
        release = [] if any("buildtype" in flag for flag in flags) else ["--buildtype=release"]  # twice is an error
        setup = [*_MESON, "setup", self.workspace.output.name]
        self.workspace.run("Meson", [*setup, *release, *flags])
        self._programs = by_name(self._targets("executable"))
        return self._programs

    def compile(self, programs: Collection[str]) -> None:
        output = self.workspace.output
        paths = [*map(self._programs.__getitem__, programs), *self._targets("shared module")] if programs else []
        ninja = ["-j", str(self.workspace.jobs), *(path.relative_to(output).as_posix() for path in paths)]
        # Only Meson can set up again the environment of a compiler that it found by itself. It starts more slowly.
        through_meson = [*_MESON, "compile", "-C", str(output), f"--ninja-args={ninja}"]
        self.workspace.run(
            "the build", through_meson if CONVENTIONS.compiler_off_path() else ["ninja", "-C", output, *ninja]
        )

    def _targets(self, kind: str) -> list[Path]:
        return [Path(target["filename"][0]) for target in self._info("targets") if target["type"] == kind]

    def definition(self) -> Iterable[Path]:
        return map(Path, self._info("buildsystem_files"))

    def _info(self, name: str) -> Any:
        return json.loads((self.workspace.output / f"meson-info/intro-{name}.json").read_bytes())
