"""One pass over a text that offers the lines with a cue, and each record in them, to the formats."""

from collections.abc import Callable, Iterable, Iterator

from perfbisect.readers.blocks import CHUNK, Cues, blocks
from perfbisect.readers.formats import FORMATS
from perfbisect.readers.measurement import Measurement, Unreadable, is_rate
from perfbisect.readers.refusals import Diagnosis
from perfbisect.readers.runs import Runs
from perfbisect.readers.syntax import Record
from perfbisect.readers.syntax.json_objects import JsonObjects
from perfbisect.readers.syntax.sql import Inserts
from perfbisect.readers.syntax.tables import Tables
from perfbisect.readers.syntax.wrapped_csv import WrappedCsv
from perfbisect.readers.text import decode_chunks, mend

_COLUMNS = [column for kind in FORMATS for column in kind.columns]
_FIELDS = [field for kind in FORMATS for field in kind.fields]
_FIRST_COLUMNS = [column for kind in FORMATS for column in kind.first_columns]
_CUES = Cues(
    {kind: kind.cues for kind in FORMATS}
    | {Tables: _COLUMNS, JsonObjects: [*JsonObjects.cues, *_FIELDS], Inserts: Inserts.cues, Runs: Runs.cues}
    | {WrappedCsv: [f"{column}," for column in _FIRST_COLUMNS]}
)
_NOBODY: frozenset[object] = frozenset()
_TABLES: frozenset[object] = frozenset([Tables])


def read(text: str) -> list[Measurement]:
    """The measurements in `text`, in order of appearance. Raises `Unreadable` if there is none or one is ambiguous."""
    return list(_Scanner().scan(text[start : start + CHUNK] for start in range(0, len(text), CHUNK)))


def scan_bytes(chunks: Iterable[bytes], unusable: Callable[[str], None] | None = None) -> Iterator[Measurement]:
    """As `read`, for a file of any size and shape, in bounded memory. `CHUNK` bytes at a time is fastest.

    `unusable` is told the metric of each timing that is left out because it is zero, inf or nan.
    """
    return _Scanner(unusable).scan(decode_chunks(chunks))


class _Scanner:
    def __init__(self, unusable: Callable[[str], None] | None = None) -> None:
        self._unusable = unusable
        self._formats = [kind() for kind in FORMATS]
        self._runs = Runs()
        self._objects = JsonObjects()
        self._inserts = Inserts(_FIELDS)
        self._tables = Tables(_COLUMNS)
        self._wrapped = WrappedCsv(_FIRST_COLUMNS)
        self._diagnosis = Diagnosis()
        self._waiting = False  # a table, object or timing may go on in a line without a cue

    def scan(self, chunks: Iterable[str]) -> Iterator[Measurement]:
        lines_before = 0
        for block in blocks(chunks):
            for start, end, readers in self._lines(block):
                try:
                    yield from self._feed_piece(mend(block[start:end]), readers)
                except Unreadable as error:
                    position = lines_before + block.count("\n", 0, start) + 1
                    raise Unreadable(f"line {position}: {error}") from None
            lines_before += block.count("\n")
            self._diagnosis.see(block)
        yield from self._runs.release()
        self._diagnosis.conclude()

    def _lines(self, block: str) -> Iterator[tuple[int, int, frozenset[object]]]:
        cued, start = _CUES.find(block), 0
        for end in sorted({*cued, len(block)}):
            while self._waiting and (between := block.find("\n", start, end)) >= 0:
                yield start, between, _NOBODY
                start = between + 1
            if end in cued or (self._waiting and start < end):
                yield block.rfind("\n", 0, end) + 1, end, cued.get(end, _NOBODY)
            start = end + 1

    def _feed_piece(self, piece: str, readers: frozenset[object]) -> list[Measurement]:
        if not (self._wrapped.waiting or WrappedCsv in readers):
            return self._feed(piece, readers)
        lines = self._wrapped.feed(piece)
        found = [each for line in lines for each in self._feed(line, readers if line is piece else _TABLES)]
        self._waiting |= self._wrapped.waiting
        return found

    def _feed(self, line: str, readers: frozenset[object]) -> list[Measurement]:
        records = self._records(line, readers)
        is_header = not records and Tables in readers and not self._inserts.waiting and self._tables.take_header(line)
        if self._tables.waiting and not is_header:
            records += self._tables.feed(line)
        found = [timing for record in records for kind in self._formats for timing in kind.record(record)]
        # A row that was read under its header must not be read again as a bare line.
        is_read = bool(found)
        self._waiting = self._tables.waiting or self._objects.waiting or self._inserts.waiting
        for kind in self._formats:
            if not is_read and (kind.waiting or type(kind) in readers):
                found += kind.line(line)
            self._waiting |= kind.waiting
        if not (found or is_header or Runs in readers):
            return []
        usable = [timing for timing in found if is_rate(timing.rate)]
        if self._unusable and len(usable) < len(found):
            for metric in (timing.metric for timing in found if not is_rate(timing.rate)):
                self._unusable(metric)
        self._diagnosis.timings += len(found)
        self._diagnosis.rates += len(usable)
        return self._runs.feed(line if Runs in readers else None, usable, is_header)

    def _records(self, line: str, readers: frozenset[object]) -> list[Record]:
        """Those of JSON and SQL."""
        records: list[Record] = []
        if self._objects.waiting or JsonObjects in readers:
            records += self._objects.feed(line)
        if self._inserts.waiting or Inserts in readers:
            records += self._inserts.feed(line)
        return records
