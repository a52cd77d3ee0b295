"""CSV whose long lines a terminal or a mail program has broken."""

import re
from collections.abc import Iterable, Iterator

from perfbisect.readers.syntax import LONGEST_ROW
from perfbisect.readers.syntax.tables import split

_NAMES = re.compile(r"(?:\w|,(?![\d,]))++")
_NO_SPACE_FOLLOWS = re.compile(r'(?:"[\d.]*+|",|-)$')  # otherwise a short piece was broken at a space


class WrappedCsv:
    """Joins the pieces of a header that begins with one of `first_columns`, and then those of its quoted rows."""

    def __init__(self, first_columns: Iterable[str]) -> None:
        self._start = re.compile(f"(?:{'|'.join(first_columns)}),")
        self._header: list[str] = []
        self._row = ""
        self._width = self._cells = 0  # of a piece, and of a row; both 0 unless the latest header was wrapped

    @property
    def waiting(self) -> bool:
        return bool(self._header or self._cells)

    def feed(self, line: str) -> Iterator[str]:
        """The lines that are whole, now that this one has come."""
        piece = line.strip(" `")
        begins = bool(self._start.match(piece) and _NAMES.fullmatch(piece))
        if self._header and not begins and _NAMES.fullmatch(piece) and len(self._header) * len(piece) < LONGEST_ROW:
            self._header.append(piece)
            return
        if self._header:
            yield (header := "".join(self._header))
            self._width, self._cells = (len(self._header[0]), header.count(",") + 1) if self._header[1:] else (0, 0)
            self._header = []
        if self._row and (begins or not piece or len(self._row) > LONGEST_ROW):
            yield self._row
            self._row = ""
        if begins:
            self._header = [piece]
        elif self._row or (self._cells and piece.startswith('"')):
            self._row += piece
            if piece.endswith('"') and len(split(self._row, ",")) >= self._cells:
                yield self._row
                self._row = ""
            elif len(piece) < self._width and not _NO_SPACE_FOLLOWS.search(self._row[-40:]):
                self._row += " "
        else:
            yield line
