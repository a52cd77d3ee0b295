"""How likely each commit is to have changed the speed, before any of them is built.

This only orders the search. No commit is ruled out, and none is blamed without a measurement.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray

from perfbisect.lab.history import Repository

_DOCUMENT = re.compile(r"(.*/)?(docs?/.*|\.github/.*|LICENSE.*|.*\.(md|rst|png|jpe?g|svg))")
_BUILD_FILE = re.compile(r"(.*/)?(CMakeLists\.txt|.*\.cmake|meson\.\w+|meson_options\.txt|\w*[Mm]akefile|.*\.mk)")
_IDENTIFIER = re.compile(r"[A-Za-z_]\w*")

# Odds against a commit that changes a known input.
_NO_INPUT = 1e-3  # not zero: a build can read a file without saying so
_DOCUMENTS_ONLY = 0.02  # where the inputs are not known
_CONVERTER = 0.05  # a script that may shape the model file
_PASSING_SOURCE = 0.3  # a source file that neither end has, so neither build could show whether it is read

# How the profile shares the mass out. A quarter stays with all inputs alike, so a misleading profile costs two builds.
_ANY_INPUT, _BY_FUNCTION, _BY_FILE, _BY_BUILD_FILE = 0.25, 0.5, 0.15, 0.1
_MOST_FUNCTIONS = 12
_MOST_DIFFS = 5000  # commits; beyond this, reading the diffs takes longer than the builds that it saves

Weights = NDArray[np.float64]


class Prior:
    def __init__(self, repository: Repository, line: Sequence[str], inputs: Collection[str]) -> None:
        self._repository, self._line, self._inputs = repository, line, inputs
        changed = repository.changed_paths(line)
        self._changed = [[], *(changed[sha] for sha in line[1:])]

    def by_inputs(self, inputs_complete: bool, converts: bool) -> Weights:
        at_ends = self._repository.files(self._line[0]).keys() | self._repository.files(self._line[-1]).keys()
        source_suffixes = {PurePosixPath(path).suffix for path in self._inputs}

        def odds(path: str) -> float:
            if path in self._inputs or (_BUILD_FILE.fullmatch(path) and path not in at_ends):
                return 1
            if not inputs_complete:
                return _DOCUMENTS_ONLY if _DOCUMENT.fullmatch(path) else 1
            if converts and path.endswith(".py"):
                return _CONVERTER
            return _PASSING_SOURCE if path not in at_ends and PurePosixPath(path).suffix in source_suffixes else 0

        known = {path: odds(path) for path in set().union(*self._changed)}
        floor = _NO_INPUT if inputs_complete else _DOCUMENTS_ONLY
        return np.array([max([floor, *(known[path] for path in paths)]) for paths in self._changed])

    def with_profiles(self, weights: Weights, before: Mapping[str, float], after: Mapping[str, float]) -> Weights:
        """Favour the commits that touch the functions whose self time differs between the ends."""
        moved = _moved(before, after)
        homes = {names: self._files_with(names) for names in moved}
        build_files = set(filter(_BUILD_FILE.fullmatch, self._inputs))
        watched = build_files.union(*homes.values())
        touching = [index for index, paths in enumerate(self._changed) if watched.intersection(paths)]
        if not any(homes.values()) or len(touching) > _MOST_DIFFS:
            return weights
        diffs = self._repository.patches(((self._line[i - 1], self._line[i]) for i in touching), watched)
        by_function, by_file, by_build_file = np.zeros((3, len(weights)))
        for index in touching:
            diff, paths = diffs.get(self._line[index], ""), set(self._changed[index])
            # A hunk's header names the function that it lies in.
            words = set(_IDENTIFIER.findall(diff))
            by_build_file[index] = bool(paths & build_files)
            for names, share in moved.items():
                by_function[index] += share * bool(words.intersection(names))
                named = by_build_file[index] and any(PurePosixPath(file).name in diff for file in homes[names])
                by_file[index] += share * bool(paths & homes[names] or named)
        parts = (
            (_ANY_INPUT, weights),
            (_BY_FUNCTION, by_function),
            (_BY_FILE, by_file),
            (_BY_BUILD_FILE, by_build_file),
        )
        return sum((share * part / part.sum() for share, part in parts if part.any()), np.zeros_like(weights))

    def _files_with(self, names: Sequence[str]) -> set[str]:
        ends = self._line[0], self._line[-1]
        return self._repository.files_with_word(names[0], ends) & set(self._inputs)


def _moved(before: Mapping[str, float], after: Mapping[str, float]) -> dict[tuple[str, ...], float]:
    """The functions whose time changed most, each by the names that its source can show, with the change."""
    changes: dict[tuple[str, ...], float] = defaultdict(float)
    for sign, profile in ((-1, before), (1, after)):
        for symbol, seconds in profile.items():
            if names := _source_names(symbol):
                changes[names] += sign * seconds
    largest = sorted(changes, key=lambda names: -abs(changes[names]))[:_MOST_FUNCTIONS]
    return {names: abs(changes[names]) for names in largest}


def _source_names(symbol: str) -> tuple[str, ...]:
    """("Tile", "run") for `(anonymous namespace)::Tile<8, float>::run(int) [clone .isra.0]`."""
    plain = symbol
    while (shorter := re.sub(r"<[^<>]*>|\([^()]*\)|\[[^\[\]]*\]", "", plain)) != plain:
        plain = shorter
    parts = plain.partition(".")[0].strip().rpartition(" ")[2].split("::")
    return tuple(part for part in parts[-2:] if _IDENTIFIER.fullmatch(part))
