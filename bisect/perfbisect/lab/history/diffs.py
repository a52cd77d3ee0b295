"""The hunks of a diff."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

_PIECE = re.compile(r"^--- (.*)\n\+\+\+ (.*)\n(?=@@)|^@@ .*\n(?:(?:[ +\\].*|-.*|)\n)*", re.MULTILINE)
_DEFINED = re.compile(r"\b(\w++)\s*+(?:<[^()]{0,200}>)?\(|\b(?:class|struct|impl) (\w+)")


@dataclass(frozen=True)
class Hunk:
    path: str
    text: str
    """From its @@ line on."""

    @property
    def function(self) -> str | None:
        """The function or class that it starts in, as far as git can tell."""
        return self.defined_by(self.text.partition("\n")[0][2:].partition("@@ ")[2])

    @staticmethod
    def defined_by(line: str) -> str | None:
        """Like git, this takes a line that is not indented for the start of a definition. It also knows methods."""
        starts = re.match(r"[A-Za-z_]|\s+(async def|c?p?def|(pub )?fn) ", line)
        match = _DEFINED.search(line) if starts and not line.rstrip().endswith(";") else None
        return match and (match[1] or match[2])

    @property
    def sides(self) -> tuple[list[str], list[str]]:
        """The lines removed, and the lines added."""
        lines = self.text.split("\n")
        removed, added = ([line[1:] for line in lines if line.startswith(sign)] for sign in "-+")
        return removed, added


def hunks(diff: str) -> Iterator[Hunk]:
    path = ""
    for piece in _PIECE.finditer(diff + "\n" * (not diff.endswith("\n"))):
        if piece[1] is None:
            yield Hunk(path, piece[0].rstrip("\n"))
        else:
            path = _path(piece[1] if piece[2] == "/dev/null" else piece[2])


def _path(heading: str) -> str:
    """Git quotes a name that holds a quote, a backslash or a control character, as C and Python do."""
    name = heading.rstrip("\t")
    return (ast.literal_eval(name) if name.startswith('"') else name).partition("/")[2]
