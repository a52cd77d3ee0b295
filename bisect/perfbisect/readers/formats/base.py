"""The interface of a format."""

from collections.abc import Iterable
from typing import ClassVar

from perfbisect.readers.measurement import Measurement
from perfbisect.readers.syntax import Record


class Format:
    """Override `line`, `record` or both. One instance sees one text, in order, so it may keep state.

    Lines arrive mended, but may still have a prefix: search them, do not anchor. Give what the text says,
    zero or nan included; the scanner drops what is no rate.
    """

    name: ClassVar[str]
    """For the message that lists the known formats."""

    columns: ClassVar[tuple[str, ...]] = ()
    """Regexes, in lower case, for the headings of the columns that hold this format's speeds."""

    fields: ClassVar[tuple[str, ...]] = ()
    """The same for the names of such fields in JSON and SQL."""

    first_columns: ClassVar[tuple[str, ...]] = ()
    """The same for the heading with which its CSV begins, if the lines of that are long enough to get wrapped."""

    cues: ClassVar[tuple[str, ...]] = ()
    """`line` gets only the lines that match one of these. All four kinds follow the rules of `blocks.Cues`."""

    waiting = False
    """While this is set, `line` gets every line. A blank one follows the end of the text."""

    def line(self, line: str) -> Iterable[Measurement]:
        return ()

    def record(self, record: Record) -> Iterable[Measurement]:
        return ()
