"""A Python package, installed into a virtual environment of its own and never as an editable one."""

import sys
from collections.abc import Collection, Mapping
from importlib.metadata import distributions
from pathlib import Path

from uv import find_uv_bin

from perfbisect.lab.builders.base import Builder, Tree
from perfbisect.lab.cache import key_of

_BACKENDS_THAT_DRIVE_A_BUILD_SYSTEM = (b"mesonpy", b"scikit_build", b"scikit-build")


class Python(Builder):
    name = "python"
    needs_compiler = False
    needs_git = True  # versions commonly come from `git describe`

    @classmethod
    def detects(cls, tree: Tree) -> bool:
        project = tree.read("pyproject.toml") if "pyproject.toml" in tree.paths else b""
        return "setup.py" in tree.paths or b"[project]" in project or b"[build-system]" in project

    @classmethod
    def leads(cls, tree: Tree) -> bool:
        """Whether the package is the product, and not some scripts beside a native project."""
        project = tree.read("pyproject.toml") if "pyproject.toml" in tree.paths else b""
        if any(backend in project for backend in _BACKENDS_THAT_DRIVE_A_BUILD_SYSTEM):
            return True
        return not any(path.endswith((".c", ".cc", ".cpp", ".cxx")) for path in tree.paths)

    @property
    def _venv(self) -> Path:
        return self.workspace.source.parent / "venv"

    def configure(self) -> Mapping[str, Path]:
        uv, venv = find_uv_bin(), self._venv
        self.workspace.run("uv", [uv, "venv", "--no-project", "--python", sys.executable, venv])
        install = [uv, "pip", "install", "--python", str(venv), "--compile-bytecode", *self.workspace.flags, "."]
        self.workspace.run("the build", install)
        return {file.name: file for file in (venv / "bin").iterdir()}

    def compile(self, programs: Collection[str]) -> None:
        """Installing built everything."""

    def seal(self, programs: Collection[Path]) -> Mapping[Path, str]:
        # The installer's own hashes, without the files that hold only the version or this folder's path.
        packages = distributions(path=[str(folder) for folder in self._venv.glob("lib/*/site-packages")])
        installed = sorted(
            (file.name if ".dist-info" in str(file) else str(file), file.hash.value)
            for package in packages
            for file in package.files or ()
            if file.hash
            and (file.name == "entry_points.txt" or not (".dist-info" in str(file) or file.parts[0] == ".."))
        )
        for file in list(self.workspace.files()):
            file.unlink()
        own_path = bytes(self._venv)
        return {program: key_of(installed, program.read_bytes().replace(own_path, b"")) for program in programs}
