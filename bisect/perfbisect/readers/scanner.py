"""One pass over a text that offers each line, and each record in it, to every format."""

from collections.abc import Iterable, Iterator

from perfbisect.readers import text as texts
from perfbisect.readers.formats import FORMATS
from perfbisect.readers.measurement import Measurement, Unreadable, is_rate
from perfbisect.readers.preamble import Preamble
from perfbisect.readers.syntax.json_objects import JsonObjects
from perfbisect.readers.syntax.sql import inserted_rows
from perfbisect.readers.syntax.tables import Tables


def read(text: str) -> list[Measurement]:
    """The measurements in `text`, in order of appearance. Raises `Unreadable` if there is none or one is ambiguous."""
    return list(scan(texts.lines(text)))


def scan(lines: Iterable[str]) -> Iterator[Measurement]:
    """As `read`, but lazy and in bounded memory: `lines` can be a file opened with universal newlines."""
    scanner = _Scanner()
    blank, timed, measured = True, False, False
    for position, line in enumerate(lines, 1):
        blank = blank and not line.strip()
        try:
            timings = scanner.feed(texts.mend(line.rstrip("\r\n")))
        except Unreadable as error:
            raise Unreadable(f"line {position}: {error}") from None
        for timing in timings:
            timed = True
            if is_rate(timing.rate):
                measured = True
                yield timing
    if blank:
        raise Unreadable("no timings: the text is empty")
    if not timed:
        raise Unreadable(f"no timings in a known format ({', '.join(kind.name for kind in FORMATS)})")
    if not measured:
        raise Unreadable("no usable timings: each is zero, inf, nan or incomplete")


class _Scanner:
    def __init__(self) -> None:
        self._formats = [kind() for kind in FORMATS]
        self._preamble = Preamble()
        self._objects = JsonObjects()
        self._tables = Tables([column for kind in FORMATS for column in kind.columns])

    def feed(self, line: str) -> list[Measurement]:
        self._preamble.feed(line)
        records = [*self._objects.feed(line), *self._tables.feed(line), *inserted_rows(line)]
        found = [timing for record in records for kind in self._formats for timing in kind.record(record)]
        # A row that was read under its header must not be read again as a bare line.
        found = found or [timing for kind in self._formats for timing in kind.line(line)]
        return [self._preamble.complete(timing) for timing in found]
