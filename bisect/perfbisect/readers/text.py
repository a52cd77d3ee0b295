"""Bytes -> text, and the repair of what terminals, loggers, mail and wrong code pages do to a line."""

import math
import re
from collections.abc import Iterator

from charset_normalizer import from_bytes

# Timings are ASCII, but a model's output around them can be any bytes. Latin-1 takes those and, unlike the
# multi-byte code pages, never swallows the character that follows.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "latin_1"]

_LINE = re.compile(r"([^\r\n]*+)(?:\r*+\n|\r++|\Z)")
_INVISIBLE = re.compile(
    r"""
      (?: \x1b | ␛ | \^\[ | \#033 ) \[ [0-?]*+ [ -/]*+ [@-~]   # colour or cursor, also as pagers and syslog spell it
    | \x1b \] [^\x07\x1b]*+ (?: \x07 | \x1b\\ )                # title or link
    | \x1b \( B
    | [\x01-\x08\x0b\x0c\x0e-\x1f\x7f\u200b\ufeff]
    """,
    re.VERBOSE,
)
_LOOKALIKES = str.maketrans("\u00a0\u2009\u202f│┃“”", '   ||""')
_PLUS_MINUS = re.compile(r"(?<=\d) *+(?:[^\x00-\x7f’]{1,6}+|\+/?-|\?{1,2}|&plusmn;|&\#177;) *+(?=\d)")
_PREFIX = re.compile(
    r"""
    (?: \ *+
        (?: >                                                   # quotation
          | \[ [\w\ .:,+-]++ \] (?![,}\]])                      # [stdout], [12:00:01]
          | (?: \d{4}-\d\d-\d\d[T\ ] )? \d\d:\d\d:\d\d (?:[.,]\d++)? (?:Z|[-+]\d\d:?\d\d)? (?![^\ ])
          | [A-Z][a-z]{2}\ ++\d\d?\ \d\d:\d\d:\d\d\ \S++\ [^\s:]++:   # syslog and journalctl
          | \d++\.\d\d\.\d{3}\.\d{3}\ [DIWE]\b                  # llama.cpp's --log-timestamps
          | [a-z][\w.-]*[-_]\d++\ ++\|                           # docker compose
        )
    )++
    """,
    re.VERBOSE,
)


def decode(data: bytes) -> str:
    """The text of a saved log or of a program's output, however little it looks like a language."""
    # Scoring a single character makes the first encoding that fits win: to the scorer, a table looks like noise.
    candidates = from_bytes(
        data, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    return str(candidates.best())


def split_lines(text: str) -> Iterator[str]:
    """The lines of `text`, whichever of LF, CRLF and CR ends them."""
    return (line[1] for line in _LINE.finditer(text) if line[0])


def visible(line: str) -> str:
    """`line` without terminal escapes and control characters."""
    return _INVISIBLE.sub("", line.replace("\0", ""))  # NULs: UTF-16 that was appended to another encoding


def mend(line: str) -> str:
    """`line` as the program printed it, as far as that can be told."""
    line = visible(line)
    if not line.isascii():
        line = line.translate(_LOOKALIKES)
    if prefix := _PREFIX.match(line):
        line = line[prefix.end() :]
    return _PLUS_MINUS.sub(" ± ", line)
