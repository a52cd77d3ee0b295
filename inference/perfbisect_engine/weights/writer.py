"""Writing a GGUF file, with one tensor in memory at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray

from perfbisect_engine.weights.quantize import encode


class Entry(NamedTuple):
    name: str
    shape: tuple[int, ...]
    kind: gguf.GGMLQuantizationType
    values: Callable[[], NDArray[Any]]


@contextmanager
def writing(out: Path, architecture: str, quant: str) -> Iterator[gguf.GGUFWriter]:
    with closing(gguf.GGUFWriter(out, architecture)) as writer:
        writer.add_file_type(gguf.LlamaFileType["ALL_F32" if quant == "F32" else f"MOSTLY_{quant}"])
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        yield writer


def write_tensors(writer: gguf.GGUFWriter, entries: Sequence[Entry], each_tensor: Callable[[], None]) -> None:
    """Finish a file whose fields have all been added."""
    for name, shape, kind, _ in entries:
        in_bytes = gguf.quant_shape_to_byte_shape(shape, kind)
        writer.add_tensor_info(name, in_bytes, np.dtype(np.uint8), prod(in_bytes), kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for entry in entries:
        each_tensor()
        writer.write_tensor_data(encode(entry.values(), entry.kind))
