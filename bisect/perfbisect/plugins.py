"""Finds the implementations in a package, so that a new one is a new file and no list has to name it."""

import inspect
import pkgutil
from importlib import import_module
from typing import Any


def implementations(package: str, base: type) -> list[Any]:
    """The subclasses of `base` that the package's modules define, by their `rank` if they have one."""
    names = (found.name for found in pkgutil.iter_modules(import_module(package).__path__, f"{package}."))
    kinds: list[Any] = [
        kind
        for name in names
        for _, kind in inspect.getmembers(import_module(name), inspect.isclass)
        if kind.__module__ == name and issubclass(kind, base) and kind is not base
    ]
    return sorted(kinds, key=lambda kind: getattr(kind, "rank", 0))
