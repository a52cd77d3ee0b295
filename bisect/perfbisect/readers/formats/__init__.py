"""What each program's lines and records mean. To add a format, write a `Format` in a new module here."""

import pkgutil
from importlib import import_module

from perfbisect.readers.formats.base import Format

for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")

FORMATS: tuple[type[Format], ...] = tuple(Format.__subclasses__())
