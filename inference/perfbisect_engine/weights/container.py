"""Recognising a converted model, and checking that it is whole."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from perfbisect_engine.weights.files import WeightsError, read
from perfbisect_engine.weights.reader import MAGIC, Header, Tensor, damaged

_FORERUNNERS = (b"lmgg", b"fmgg", b"tjgg")  # ggml, ggmf and ggjt, little-endian
_VERSIONS = (1, 2, 3)


class TensorType(NamedTuple):
    name: str
    block: int
    """How many values take `block_bytes`."""
    block_bytes: int


RUNNABLE = {
    0: TensorType("F32", 1, 4),
    1: TensorType("F16", 1, 2),
    30: TensorType("BF16", 1, 2),
    8: TensorType("Q8_0", 32, 34),
    2: TensorType("Q4_0", 32, 18),
    3: TensorType("Q4_1", 32, 20),
    6: TensorType("Q5_0", 32, 22),
    7: TensorType("Q5_1", 32, 24),
    12: TensorType("Q4_K", 256, 144),
    13: TensorType("Q5_K", 256, 176),
    14: TensorType("Q6_K", 256, 210),
}
"""The types that the kernels read, by GGUF's number. Listed here because importing gguf would delay every start."""


def tensor_type(kind: int) -> TensorType:
    """Of a type that not even the gguf library knows, the size is taken as 0."""
    if kind in RUNNABLE:
        return RUNNABLE[kind]
    from gguf import GGML_QUANT_SIZES

    known = {int(each): TensorType(each.name, *sizes) for each, sizes in GGML_QUANT_SIZES.items()}
    return known.get(kind, TensorType(f"type {kind}", 1, 0))


def byte_count(tensor: Tensor) -> int:
    _, block, block_bytes = tensor_type(tensor.kind)
    return tensor.size // block * block_bytes


def is_gguf(file: Path) -> bool:
    return read(file, len(MAGIC)) == MAGIC


def checked_parts(file: Path) -> list[Path]:
    """The files of a converted model: one, or all those of a split GGUF."""
    return [file] if read(file, len(MAGIC)) in _FORERUNNERS else [header.file for header in _headers(file)]


def open_model(file: Path) -> tuple[Header, dict[str, Tensor]]:
    """The fields, and the tensors of every part, of a file that the engine can read."""
    if os.path.isdir(file):  # noqa: PTH112 (any bad name)
        raise WeightsError(f"{file} is a folder. Name a GGUF file, or make one with `perfbisect-engine convert`.")
    headers = _headers(file)
    for header in headers:
        if header.big_endian or header.version not in _VERSIONS:
            what = "big-endian" if header.big_endian else f"version {header.version}"
            raise WeightsError(f"{header.file} is {what} GGUF, which is not supported. Convert the model again.")
    tensors = {name: tensor for header in headers for name, tensor in header.tensors.items()}
    for name, tensor in tensors.items():
        if tensor.kind not in RUNNABLE:
            raise WeightsError(
                f"In {file}, {name} is {tensor_type(tensor.kind).name}, which is not supported. "
                f"Use a file with only {', '.join(each.name for each in RUNNABLE.values())}."
            )
        if not tensor.shape or not tensor.size or tensor.shape[-1] % RUNNABLE[tensor.kind].block:
            raise damaged(tensor.file)
    # Tensors that overlap would let a small file fill any memory or disk.
    if sum(map(byte_count, tensors.values())) > sum(header.file.stat().st_size for header in headers):
        raise damaged(file)
    return headers[0], tensors


def _headers(file: Path) -> list[Header]:
    parts = [file]
    if split := re.fullmatch(r"(.*)-(\d{5})-of-(\d{5})\.gguf", file.name):
        parts = [file.with_name(f"{split[1]}-{n + 1:05}-of-{split[3]}.gguf") for n in range(int(split[3]))] or parts
    headers = [Header(part) for part in parts]
    for header in headers:
        length = header.file.stat().st_size
        if any(tensor.offset + byte_count(tensor) > length for tensor in header.tensors.values()):
            raise damaged(header.file)
    return headers
