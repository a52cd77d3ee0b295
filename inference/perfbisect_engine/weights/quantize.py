"""Turning floats into the bytes of a GGUF tensor."""

from functools import cache
from typing import Any

import gguf
import ml_dtypes  # also teaches NumPy, and through it safetensors, the BF16 type
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray

_CHUNK = 1 << 18  # values; as float32 they stay within a core's second-level cache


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


def encode(values: NDArray[Any], kind: Type) -> NDArray[np.uint8]:
    """The bytes of each row of F32, F16 or BF16 `values`."""
    if values.dtype == np.float16 and kind == Type.F16:
        return values.view(np.uint8)
    rows = values.reshape(-1, values.shape[-1])
    encoded = np.empty(gguf.quant_shape_to_byte_shape(rows.shape, kind), np.uint8)
    step = max(1, _CHUNK // rows.shape[1])
    for start in range(0, len(rows), step):
        encoded[start : start + step] = _encode_rows(rows[start : start + step], kind).view(np.uint8)
    return encoded


def _encode_rows(rows: NDArray[Any], kind: Type) -> NDArray[Any]:
    if rows.dtype == ml_dtypes.bfloat16 and kind == Type.F16:
        return _f16_of_bf16().take(rows.view(np.uint16))
    return gguf.quantize(rows.astype(np.float32, copy=False), kind)


@cache
def _f16_of_bf16() -> NDArray[np.float16]:
    """A table, because NumPy rounds to F16 in software."""
    with np.errstate(over="ignore", invalid="ignore"):
        return (np.arange(1 << 16, dtype=np.uint32) << 16).view(np.float32).astype(np.float16)
