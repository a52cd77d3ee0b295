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

    def line(self, line: str) -> Iterable[Measurement]:
        return ()

    def record(self, record: Record) -> Iterable[Measurement]:
        return ()
