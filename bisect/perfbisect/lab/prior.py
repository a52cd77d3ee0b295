"""How likely each commit is to have changed the speed, before any of them is built.

This only orders the search. No commit is ruled out, and none is blamed without a measurement.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import ArrayLike, NDArray

from perfbisect.lab.builders.base import BUILD_FILE
from perfbisect.lab.history import Repository, hunks
from perfbisect.lab.profile import IDENTIFIER, source_names

_DOCUMENT = re.compile(r"(.*/)?(docs?/.*|\.github/.*|LICENSE.*|.*\.(md|rst|png|jpe?g|svg))")

# Odds against a commit that changes a known input.
_NO_INPUT = 1e-3  # not zero: a build can read a file without saying so
_DOCUMENTS_ONLY = 0.02  # where the inputs are not known
_CONVERTER = 0.05  # a script that may shape the model file
_PASSING_SOURCE = 0.3  # a source file that neither end has, so neither build could show whether it is read

# A quarter of the mass stays with all inputs alike, so a misleading profile costs two builds.
_ANY_INPUT = 0.25
_SHARES = (0.7, 0.2, 0.1)  # of one function's mass: for commits to the function, to its file, and to build files
_MENTION, _RENAMING = 0.25, 0.02  # in changed lines: a hunk that uses a function, and a line with only new names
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
        # A submodule changes as one path, which is a folder of the inputs.
        read = {*self._inputs, *(str(folder) for path in self._inputs for folder in PurePosixPath(path).parents)}

        def odds(path: str) -> float:
            if path in read or (BUILD_FILE.fullmatch(path) and path not in at_ends):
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
        ends = self._line[0], self._line[-1]
        homes = self._repository.files_with_words({names[0] for names in moved}, ends, self._inputs)
        build_files = set(filter(BUILD_FILE.fullmatch, self._inputs))
        watched = build_files.union(*homes.values())
        touching = [index for index, paths in enumerate(self._changed) if watched.intersection(paths)]
        moved = {names: seconds for names, seconds in moved.items() if names[0] in homes}
        if not sum(moved.values()) or len(touching) > _MOST_DIFFS:
            return weights
        diffs = self._repository.patches([(self._line[i - 1], self._line[i]) for i in touching], watched)
        # For each function, the commits that touch it, its file, and the build files.
        hits = np.zeros((len(moved), len(_SHARES), len(weights)))
        for index in touching:
            diff, paths = diffs.get(self._line[index], ""), set(self._changed[index])
            words = _touched(diff)
            builds = bool(paths & build_files)
            for row, names in zip(hits, moved, strict=True):
                files = homes[names[0]]
                named = builds and any(PurePosixPath(file).name in diff for file in files)
                row[:, index] = math.sqrt(sum(words[name] for name in names)), bool(paths & files or named), builds
        profiled = np.zeros_like(weights)
        for row, seconds in zip(hits, moved.values(), strict=True):
            profiled += seconds * _unit(sum(share * _unit(part) for share, part in zip(_SHARES, row, strict=True)))
        return _ANY_INPUT * _unit(weights) + (1 - _ANY_INPUT) * _unit(profiled)


def _touched(diff: str) -> dict[str, float]:
    """For each name, about how many lines changed in the function of that name, or mention it."""
    lines: dict[str, float] = defaultdict(float)
    for hunk in hunks(diff):
        before, after = (Counter(IDENTIFIER.sub("_", "".join(line.split())) for line in side) for side in hunk.sides)
        reshaped = (before - after).total() + (after - before).total()
        if hunk.function:
            lines[hunk.function] += reshaped + _RENAMING * before.total()
        for name in set(IDENTIFIER.findall(hunk.text)):
            lines[name] += _MENTION if reshaped else _RENAMING
    return lines


def _unit(weights: ArrayLike) -> Weights:
    array = np.asarray(weights, np.float64)
    return array / (array.sum() or 1)


def _moved(before: Mapping[str, float], after: Mapping[str, float]) -> dict[tuple[str, ...], float]:
    """The functions whose time changed most, each by the names that its source can show, with the change."""
    changes: dict[tuple[str, ...], float] = defaultdict(float)
    for sign, profile in ((-1, before), (1, after)):
        for symbol, seconds in profile.items():
            if names := source_names(symbol):
                changes[names] += sign * seconds
    largest = sorted(changes, key=lambda names: -abs(changes[names]))[:_MOST_FUNCTIONS]
    return {names: abs(changes[names]) for names in largest}
