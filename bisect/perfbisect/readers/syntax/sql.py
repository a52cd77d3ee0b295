"""The rows of one-line SQL INSERT statements."""

import re
from collections.abc import Iterator

from perfbisect.readers.syntax import Record
from perfbisect.readers.syntax.tables import split

_INSERT = re.compile(r"INSERT INTO \w++ *+\(([\w, ]++)\) *+VALUES *+\(((?:'[^']*+'|[^'()])*+)\)")


def inserted_rows(line: str) -> Iterator[Record]:
    for statement in _INSERT.finditer(line):
        names, values = split(statement[1].lower(), ","), split(statement[2], ",", quote="'")
        if len(names) == len(values):
            yield dict(zip(names, values, strict=True))
