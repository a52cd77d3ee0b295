"""What a Python script is made of, found by reading it: files of its project, and packages from elsewhere."""

import ast
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

_SEARCHED_DEPTH = 2  # of folders that may be put on sys.path, such as gguf-py or python/src
_DYNAMIC_IMPORTS = (b"import_module", b"__import__")


@dataclass
class Script:
    """Paths are relative to the project's root."""

    path: Path
    files: dict[Path, bytes] = field(default_factory=dict)
    """The script, the local modules that it may import, and the files that these name."""
    roots: list[Path] = field(default_factory=list)
    """The folders in which those modules are found."""
    packages: set[str] = field(default_factory=set)
    """The outside modules without which it cannot start."""
    strings: dict[Path, frozenset[str]] = field(default_factory=dict)
    """The string literals of each module."""


class Project:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = {file.relative_to(root) for file in root.rglob("*") if file.is_file()}
        self._by_name = defaultdict(list)
        for file in sorted(self.files):
            if file.suffix != ".md":  # converters name README.md, meaning the model's
                self._by_name[file.name].append(file)
        folders = {folder for file in self.files if file.suffix == ".py" for folder in file.parents}
        self._folders = sorted((f for f in folders if len(f.parts) <= _SEARCHED_DEPTH), key=lambda f: (len(f.parts), f))

    def script(self, path: Path) -> Script:
        script = Script(path)
        seen = set()
        pending = [(path, True)]
        while pending:
            if (step := pending.pop()) not in seen:
                seen.add(step)
                pending += self._read(script, *step)
        return script

    def _read(self, script: Script, file: Path, at_start: bool) -> Iterator[tuple[Path, bool]]:
        """Add `file`. Yields the files that it leads to, and whether each is sure to be loaded at the start."""
        source = script.files[file] = (self.root / file).read_bytes()
        if file.suffix != ".py":
            return
        script.strings[file], imports = _outline(source)
        for text in script.strings[file]:
            yield from ((named, False) for named in self._by_name.get(text.rpartition("/")[2], ()))
        if any(word in source for word in _DYNAMIC_IMPORTS):
            yield from ((f, False) for f in self.files if f.suffix == ".py" and f.parent == file.parent)
        for level, parts, is_top in imports:
            sure = at_start and is_top
            if level:
                root = file.parents[level - 1] if level <= len(file.parents) else None
            elif parts[0] in sys.stdlib_module_names and script.path.with_name(f"{parts[0]}.py") not in self.files:
                continue
            elif (root := self._root_of(parts, script, file)) is None:
                script.packages |= {parts[0]} if sure else set()
            elif root not in script.roots:
                script.roots.append(root)
            if root is not None:
                yield from ((module, sure) for module in self._modules(root, parts))

    def _root_of(self, parts: list[str], script: Script, importer: Path) -> Path | None:
        """The folder on sys.path that holds this module, if it is the project's own."""
        for root in (script.path.parent, Path(), *script.roots):
            if self._modules(root, parts):
                return root
        named = {part for text in script.strings[importer] for part in text.split("/")}
        for root in self._folders:
            if root / parts[0] / "__init__.py" in self.files or (root.name in named and self._modules(root, parts)):
                return root
        return None

    def _modules(self, root: Path, parts: list[str]) -> list[Path]:
        """The files that importing a.b.c runs."""
        stems = [root.joinpath(*parts[: end + 1]) for end in range(len(parts))]
        return [file for stem in stems for file in (stem / "__init__.py", Path(f"{stem}.py")) if file in self.files]


@lru_cache(1024)  # most modules are the same at every revision
def _outline(source: bytes) -> tuple[frozenset[str], list[tuple[int, list[str], bool]]]:
    """A module's string literals, and what it imports, each with whether that happens at its top level."""
    tree = _parse(source)
    nodes = list(ast.walk(tree))
    strings = frozenset(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return strings, [(level, parts, node in tree.body) for node in nodes for level, parts in _imported(node)]


def _parse(source: bytes) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.Module([], [])  # running it gives the better message


def _imported(node: ast.AST) -> list[tuple[int, list[str]]]:
    """The number of leading dots and the dotted name of each module that a statement may import."""
    if isinstance(node, ast.Import):
        return [(0, alias.name.split(".")) for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        base = node.module.split(".") if node.module else []
        return [(node.level, [*base, alias.name]) for alias in node.names]
    return []
