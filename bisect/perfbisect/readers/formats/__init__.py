"""What each program's lines and records mean. To add a format, write a `Format` in a new module here."""

from perfbisect.plugins import implementations
from perfbisect.readers.formats.base import Format

FORMATS: tuple[type[Format], ...] = tuple(implementations(__name__, Format))
