"""Timing text -> measurements, without I/O.

`blocks` picks the lines worth reading, `text` mends them, `syntax` finds the records of JSON, SQL and tables in
them, and each module of `formats` says what one program's lines and records mean. `runs` adds the context that
`preamble` reads. `scanner` joins them all.
"""

from perfbisect.readers.blocks import CHUNK
from perfbisect.readers.context import Context, Difference, differences
from perfbisect.readers.measurement import Measurement, Unreadable
from perfbisect.readers.pattern import Pattern
from perfbisect.readers.scanner import read, scan_bytes
from perfbisect.readers.text import decode

__all__ = [
    "CHUNK",
    "Context",
    "Difference",
    "Measurement",
    "Pattern",
    "Unreadable",
    "decode",
    "differences",
    "read",
    "scan_bytes",
]
