"""The environment of a benchmark, in which the revision's own code is found before any other copy."""

import os
import re
from pathlib import Path

from perfbisect.errors import SettingsError
from perfbisect.lab.builders import Build
from perfbisect.lab.commands import command_words, installed_programs, named_files, programs_of
from perfbisect.settings import Settings

SEARCH_PATHS = ("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "PYTHONPATH")
"""Each of these outranks what a program was built or installed with."""
# What steers the thread pools, allocators, BLAS libraries, GPUs and engines that benchmarks commonly use.
_STEERS_SPEED = re.compile(
    r"(G?OMP|KMP|MKL|OPENBLAS|BLIS|VECLIB|RAYON|MALLOC|GGML|LLAMA|CUDA|HIP|HSA|ROCR|PERFBISECT_ENGINE)_\w+"
    r"|LD_PRELOAD|GLIBC_TUNABLES|DYLD_INSERT_LIBRARIES"
)


def inherited(settings: Settings) -> list[object]:
    """What the benchmark takes from this machine besides its settings: variables, and interpreters or other tools."""
    named = re.findall(r"[$%]\{?([A-Za-z_]\w*)", settings.bench or "")
    names = {name for name in os.environ if name in named or _STEERS_SPEED.fullmatch(name)} - {"PWD", "OLDPWD"}
    return [
        *((name, os.environ[name]) for name in sorted(names - settings.env.keys())),
        *installed_programs(settings.bench),
    ]


class Surroundings:
    def __init__(self, settings: Settings, work_tree: Path | None) -> None:
        self._given, self._work_tree = settings.env, work_tree
        command = settings.bench or ""
        for program in named_files(programs_of(command)):
            if self._in_tree(program.resolve()) and b"\0" in program.read_bytes()[:1024]:
                raise SettingsError(
                    f"--bench runs {program}, which is the same program at every revision."
                    " Name it relative to the top of the repository, so that each revision's own is run."
                )
        # Python looks beside a script first, which here would be in the user's tree and not in the revision's.
        scripts = (file for file in named_files(command_words(command)) if file.suffix == ".py" and self._in_tree(file))
        self._script_folders = [str(script.parent) for script in scripts]

    def variables(self, build: Build) -> dict[str, str]:
        variables = dict(self._given)
        for name in ("PATH", *SEARCH_PATHS):
            entries = (variables.get(name) or os.environ.get(name, "")).split(os.pathsep)
            entries = [*self._script_folders * (name == "PYTHONPATH"), *filter(None, entries)]
            inside = [Path(entry) for entry in entries if name != "PATH" and self._in_tree(Path(entry))]
            counterparts = [build.source / entry.relative_to(self._work_tree or "") for entry in inside]
            if entries:
                variables[name] = os.pathsep.join(
                    map(str, [*build.search_paths.get(name, ()), *counterparts, *entries])
                )
        return variables | ({"PYTHONSAFEPATH": "1"} if self._script_folders else {})

    def _in_tree(self, path: Path) -> bool:
        return self._work_tree is not None and path.is_relative_to(self._work_tree)
