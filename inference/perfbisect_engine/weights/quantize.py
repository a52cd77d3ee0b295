"""Turning floats into the bytes of a GGUF tensor."""

from functools import cache
from typing import Any

import gguf
import ml_dtypes  # also teaches NumPy, and through it safetensors, the BF16 type
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

FLOAT_TYPES = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
_CHUNK = 1 << 16  # values; as float32 they and the quantiser's copies stay within a core's second-level cache


def type_for(shape: tuple[int, ...], quant: str, is_output: bool = False) -> Type:
    """Vectors stay F32, as ggml requires. Rows that hold no whole number of blocks become F16.

    The output matrix keeps 8 bits, because no later layer averages its errors out.
    """
    if len(shape) == 1:
        return Type.F32
    block, _ = gguf.GGML_QUANT_SIZES[Type[quant]]
    if shape[-1] % block:
        return Type.F16
    return Type.Q8_0 if is_output and block > 1 else Type[quant]


@np.errstate(all="ignore")  # `is_finite` reports what matters of it
def encode(values: NDArray[Any], kind: Type) -> NDArray[np.uint8]:
    """The bytes of each row of F32, F16 or BF16 `values`."""
    if values.dtype == FLOAT_TYPES.get(kind.name):
        return values.view(np.uint8)
    rows = values.reshape(-1, values.shape[-1])
    encoded = np.empty(gguf.quant_shape_to_byte_shape(rows.shape, kind), np.uint8)
    step = max(1, _CHUNK // rows.shape[1])
    for start in range(0, len(rows), step):
        encoded[start : start + step] = _encode_rows(rows[start : start + step], kind).view(np.uint8)
    return encoded


def is_finite(encoded: NDArray[np.uint8], kind: Type) -> bool:
    """Whether each block's scale, which comes first, is a number. Floats are copied unchecked."""
    block, size = gguf.GGML_QUANT_SIZES[kind]
    return block == 1 or bool(np.isfinite(encoded.reshape(-1, size).view(np.float16)[:, 0]).all())


def _encode_rows(rows: NDArray[Any], kind: Type) -> NDArray[Any]:
    if rows.dtype == ml_dtypes.bfloat16 and kind == Type.F16:
        return _f16_of_bf16().take(rows.view(np.uint16))
    if rows.dtype == np.float16:
        rows = _f32_of_f16().take(rows.view(np.uint16))
    if kind.name in FLOAT_TYPES:
        return gguf.quantize(rows.astype(np.float32, copy=False), kind)
    blocks = rows.astype(np.float32, copy=False).reshape(-1, gguf.GGML_QUANT_SIZES[kind][0])
    # gguf.quantize would take 16 rows at a time, and hold the interpreter's lock for much of it.
    encoded: NDArray[np.uint8] = getattr(gguf.quants, kind.name).quantize_blocks(blocks)
    return encoded.reshape(len(rows), -1)


@cache
def _f32_of_f16() -> NDArray[np.float32]:
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


@cache
def _f16_of_bf16() -> NDArray[np.float16]:
    """A table, because NumPy rounds to F16 in software."""
    with np.errstate(over="ignore", invalid="ignore"):
        return (np.arange(1 << 16, dtype=np.uint32) << 16).view(np.float32).astype(np.float16)
