"""Recognising a converted model, and checking that it is whole.

The gguf library's reader takes seconds over a vocabulary, and refuses version 1 and the tensor types of forks.
"""

import mmap
import re
import struct
from math import prod
from pathlib import Path

from perfbisect_engine.weights.files import WeightsError, read

_GGUF = b"GGUF"
_FORERUNNERS = (b"lmgg", b"fmgg", b"tjgg")  # ggml, ggmf and ggjt, little-endian
_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))  # by GGUF's type number
_STRING, _ARRAY = 8, 9


def is_gguf(file: Path) -> bool:
    return read(file, len(_GGUF)) == _GGUF


def checked_parts(file: Path) -> list[Path]:
    """The files of a converted model: one, or all those of a split GGUF."""
    if read(file, len(_GGUF)) in _FORERUNNERS:
        return [file]
    parts = [file]
    if split := re.fullmatch(r"(.*)-(\d{5})-of-(\d{5})\.gguf", file.name):
        parts = [file.with_name(f"{split[1]}-{n + 1:05}-of-{split[3]}.gguf") for n in range(int(split[3]))] or parts
    for part in parts:
        if not is_gguf(part):
            raise WeightsError(f"{part} is not a GGUF file. Name one, or a folder of safetensors weights.")
        _check_length(part)
    return parts


def _check_length(file: Path) -> None:
    with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            whole = _Header(data).end_of_tensors() <= len(data)
        except (struct.error, KeyError, OverflowError, ZeroDivisionError, RecursionError):
            whole = False
    if not whole:
        raise WeightsError(f"{file} is truncated or damaged. Download or convert it again.")


class _Header:
    def __init__(self, data: mmap.mmap) -> None:
        self._data, self._at = data, len(_GGUF)
        self._order = ">" if data[4:6] == b"\0\0" else "<"  # the version is a small number
        self._count = "I" if self._number("I") == 1 else "Q"

    def end_of_tensors(self) -> int:
        from gguf import GGML_QUANT_SIZES, GGUF_DEFAULT_ALIGNMENT

        blocks = {int(kind): sizes for kind, sizes in GGML_QUANT_SIZES.items()}
        tensors, fields = self._number(self._count), self._number(self._count)
        alignment, end = GGUF_DEFAULT_ALIGNMENT, 0
        for _ in range(fields):
            key, kind = self._string(), self._number("I")
            if key == b"general.alignment":
                alignment = self._number("I")
            else:
                self._skip(kind, 1)
        for _ in range(tensors):
            self._string()
            size = prod(self._number(self._count) for _ in range(self._number("I")))
            length, block_bytes = blocks.get(self._number("I"), (1, 0))  # of an unknown type, only the start is known
            end = max(end, self._number("Q") + size // length * block_bytes)
        return self._at + (-self._at % alignment + end if tensors else 0)

    def _number(self, code: str) -> int:
        (value,) = struct.unpack_from(self._order + code, self._data, self._at)
        self._at += struct.calcsize(code)
        return int(value)

    def _string(self) -> bytes:
        length = self._number(self._count)
        self._at += length
        return self._data[self._at - length : self._at]

    def _skip(self, kind: int, count: int) -> None:
        if kind not in (_STRING, _ARRAY):
            self._at += count * struct.calcsize(_SCALARS[kind])
            return
        for _ in range(count):
            if kind == _STRING:
                self._string()
            else:
                self._skip(self._number("I"), self._number(self._count))
