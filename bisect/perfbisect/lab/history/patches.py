"""The user's patch files."""

import re
from pathlib import Path

from perfbisect.files import read_whole
from perfbisect.readers import decode

_LARGEST = 64 << 20  # bytes


def read_patch(file: Path) -> str:
    """Undo what terminals, editors and Windows do to a diff. Its lines keep their bytes, in whatever encoding."""
    data = read_whole(file, _LARGEST, "--patch")
    text = decode(data) if b"\0" in data[:8000] else data.decode("utf-8-sig", "surrogateescape")
    if re.search(r"^\x1b\[[\d;]*m@@ ", text, re.MULTILINE):
        text = re.sub(r"\x1b\[[\d;]*m", "", text)
    if re.search(r"^@@ .*\r$", text, re.MULTILINE) and re.search(r"^\+\+\+ .*\r$", text, re.MULTILINE):
        text = text.replace("\r\n", "\n")
    return text.removesuffix("\n") + "\n"
