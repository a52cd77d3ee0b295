"""The header of a GGUF file: its fields, and where its tensors lie.

The gguf library's reader takes seconds over a vocabulary, and refuses version 1 and the tensor types of forks.
"""

import mmap
import struct
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, TypeVar

from perfbisect_engine import bounds
from perfbisect_engine.weights.files import WeightsError, read

MAGIC = b"GGUF"
STRING, ARRAY = 8, 9  # GGUF's numbers for the types of fields
_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_DEFAULT_ALIGNMENT = 32
_MOST_DIMENSIONS = 4

T = TypeVar("T")


@dataclass(frozen=True)
class Tensor:
    file: Path
    offset: int
    kind: int
    """GGUF's number for its type."""
    shape: tuple[int, ...]
    """As NumPy has it, with the length of a row last."""

    @property
    def size(self) -> int:
        return prod(self.shape)


@dataclass(frozen=True)
class Field:
    kind: int
    item_kind: int | None
    """Of an array."""
    start: int


def damaged(file: Path) -> WeightsError:
    return WeightsError(f"{file} is truncated or damaged. Download or convert it again.")


class Header:
    """A field is decoded only when it is asked for, so a vocabulary costs little to those who do not need it."""

    def __init__(self, file: Path) -> None:
        if read(file, len(MAGIC)) != MAGIC:
            raise WeightsError(f"{file} is not a GGUF file. Name one, or convert the model's safetensors weights.")
        self.file = file
        try:
            length = min(file.stat().st_size, bounds.FILE_BYTES)
            with file.open("rb") as stream, mmap.mmap(stream.fileno(), length, access=mmap.ACCESS_READ) as data:
                self._parse(data)
        except (struct.error, KeyError, OverflowError, ValueError):
            raise damaged(file) from None
        except OSError as error:
            raise WeightsError(f"Cannot read {file}: {error.strerror}. It must be a regular file.") from None

    def value(self, key: str) -> Any:
        """Text comes as bytes, since not every token is valid UTF-8."""
        return _Cursor(self._bytes, self.fields[key].start, self.version, self.big_endian).value(self.fields[key])

    def get(self, key: str, kind: type[T], default: T | None = None) -> T:
        """A single value. Without a default, the field must be there."""
        if key not in self.fields and default is not None:
            return default
        value = self.value(key) if key in self.fields else None
        if isinstance(value, bytes):
            value = value.decode(errors="replace")
        if not isinstance(value, kind):
            raise self.unusable(key)
        return value

    def items(self, key: str, kind: type[T]) -> list[T]:
        """An array, which is empty if the field is absent."""
        values = self.value(key) if key in self.fields else []
        if not isinstance(values, list) or (values and not isinstance(values[0], kind)):
            raise self.unusable(key)
        return values

    def unusable(self, key: str) -> WeightsError:
        problem = "has an unusable value" if key in self.fields else "is missing"
        return WeightsError(f"In {self.file}, {key} {problem}. Download or convert the model again.")

    def _parse(self, data: mmap.mmap) -> None:
        self.big_endian = data[4:6] == b"\0\0"  # the version is a small number
        (self.version,) = struct.unpack_from(">I" if self.big_endian else "<I", data, len(MAGIC))
        cursor = _Cursor(data, len(MAGIC) + 4, self.version, self.big_endian)
        tensor_count, field_count = cursor.count(bounds.ENTRIES), cursor.count(bounds.ENTRIES)
        self.fields = {cursor.name(): cursor.field() for _ in range(field_count)}
        self._bytes = data[: cursor.at]
        places = {cursor.name(): cursor.tensor() for _ in range(tensor_count)}
        alignment = self.get("general.alignment", int, _DEFAULT_ALIGNMENT)
        if alignment <= 0 or cursor.at > len(data):
            raise ValueError
        start = cursor.at + -cursor.at % alignment
        self.tensors = {name: Tensor(self.file, start + at, kind, shape) for name, (shape, kind, at) in places.items()}


class _Cursor:
    """Every step checks against the bounds and the end of the data, so a wild count fails at once."""

    def __init__(self, data: bytes | mmap.mmap, at: int, version: int, big_endian: bool) -> None:
        self._data, self.at, self._order = data, at, ">" if big_endian else "<"
        self._count_code = "I" if version == 1 else "Q"

    def count(self, most: int = bounds.ARRAY_ITEMS) -> int:
        if (count := int(self._numbers(self._count_code, 1)[0])) > most:
            raise ValueError
        return count

    def name(self) -> str:
        length = self.count(bounds.ENTRIES)
        return bytes(self._numbers("s", length)[0]).decode(errors="replace")

    def field(self) -> Field:
        """Step over a value."""
        (kind,) = self._numbers("I", 1)
        item_kind = self._numbers("I", 1)[0] if kind == ARRAY else None
        start = self.at
        each, count = (kind, 1) if item_kind is None else (item_kind, self.count())
        if each == STRING:
            self._skip_strings(count)
        else:
            self.at += count * struct.calcsize(_SCALARS[each])
        return Field(kind, item_kind, start)

    def value(self, field: Field) -> Any:
        each, count = (field.kind, 1) if field.item_kind is None else (field.item_kind, self.count())
        values = self._strings(count) if each == STRING else self._numbers(_SCALARS[each], count)
        return values[0] if field.item_kind is None else values

    def tensor(self) -> tuple[tuple[int, ...], int, int]:
        (dimensions,) = self._numbers("I", 1)
        if dimensions > _MOST_DIMENSIONS:
            raise ValueError
        shape = tuple(reversed(self._numbers(self._count_code, dimensions)))
        return shape, self._numbers("I", 1)[0], self._numbers("Q", 1)[0]

    def _numbers(self, code: str, count: int) -> list[Any]:
        layout = struct.Struct(f"{self._order}{count}{code}")
        self.at += layout.size
        return list(layout.unpack_from(self._data, self.at - layout.size))

    def _strings(self, count: int) -> list[bytes]:
        length, data, at = struct.Struct(self._order + self._count_code), self._data, self.at
        strings = []
        for _ in range(count):
            start = at + length.size
            at = start + length.unpack_from(data, at)[0]
            strings.append(data[start:at])
        if at > len(data):
            raise ValueError
        self.at = at
        return strings

    def _skip_strings(self, count: int) -> None:
        length, data, at = struct.Struct(self._order + self._count_code), self._data, self.at
        unpack, size = length.unpack_from, length.size  # this loop is most of the time that opening a model takes
        for _ in range(count):
            at += size + unpack(data, at)[0]
        self.at = at
