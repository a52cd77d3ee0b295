"""CMake, whose file API lists the programs."""

import json
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from perfbisect.errors import UserError
from perfbisect.lab.builders.base import Builder, Tree, by_name
from perfbisect.platforms import CONVENTIONS

_API = Path(".cmake/api/v1")
_SETTINGS = ("-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_BUILD_RPATH_USE_ORIGIN=ON", "--no-warn-unused-cli")


class CMake(Builder):
    name = tool = "cmake"
    rank = 10

    @classmethod
    def detects(cls, tree: Tree) -> bool:
        return "CMakeLists.txt" in tree.paths

    def configure(self) -> Mapping[str, Path]:
        output = self.workspace.output
        if {'"', ";"} & set(str(output)):  # it would cut the path there, and write to what is left
            raise UserError(f'CMake cannot work in {output}. Set PERFBISECT_HOME to a path without " and ;.')
        (output / _API / "query").mkdir(parents=True)
        for query in ("codemodel-v2", "cmakeFiles-v1"):
            (output / _API / "query" / query).touch()
        self.workspace.run("CMake", ["cmake", "-S", ".", "-B", output, *_SETTINGS, *self.workspace.flags])
        configurations = self._reply("codemodel-v2-*.json")["configurations"]
        release = next((each for each in configurations if each["name"] == "Release"), configurations[0])
        targets = [self._reply(target["jsonFile"]) for target in release["targets"]]
        self._plugins = [target["name"] for target in targets if target["type"] == "MODULE_LIBRARY"]
        # A program's file may be named differently from its target, and the file's name tells its role.
        self._targets = {
            output / target["artifacts"][0]["path"]: target["name"]
            for target in targets
            if target["type"] == "EXECUTABLE"
        }
        return by_name(self._targets)

    def compile(self, programs: Collection[str]) -> None:
        names = [name for path, name in self._targets.items() if CONVENTIONS.program_name(path) in programs]
        targets = ["--target", *names, *self._plugins] if names else []
        output, jobs = self.workspace.output, str(self.workspace.jobs)
        self.workspace.run("the build", ["cmake", "--build", output, "--config", "Release", "-j", jobs, *targets])

    def definition(self) -> Iterable[Path]:
        return (self.workspace.source / file["path"] for file in self._reply("cmakeFiles-v1-*.json")["inputs"])

    def _reply(self, name: str) -> Any:
        folder = self.workspace.output / _API / "reply"
        return json.loads(max(folder.glob(name), default=folder / name).read_bytes())
