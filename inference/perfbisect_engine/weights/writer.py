"""Writing a GGUF file, with only a few pieces of its tensors in memory at a time."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray

from perfbisect_engine.cpus import most_threads
from perfbisect_engine.weights.files import WeightsError
from perfbisect_engine.weights.quantize import encode, is_finite

_PIECE = 1 << 21  # values
_MOST_THREADS = 8  # each holds a piece, and more would mostly wait for the interpreter's lock or the disk


class Entry(NamedTuple):
    name: str
    shape: tuple[int, ...]
    kind: gguf.GGMLQuantizationType
    values: Callable[[slice], NDArray[Any]]
    """Of some of its rows."""
    together: int = 1
    """How many rows must be read in one piece."""


@contextmanager
def writing(out: Path, architecture: str, quant: str) -> Iterator[gguf.GGUFWriter]:
    with closing(gguf.GGUFWriter(out, architecture)) as writer:
        writer.add_file_type(gguf.LlamaFileType["ALL_F32" if quant == "F32" else f"MOSTLY_{quant}"])
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        yield writer


def write_tensors(writer: gguf.GGUFWriter, entries: Sequence[Entry], each_tensor: Callable[[], None]) -> None:
    """Finish a file whose fields have all been added."""
    for entry in entries:
        in_bytes = gguf.quant_shape_to_byte_shape(entry.shape, entry.kind)
        writer.add_tensor_info(entry.name, in_bytes, np.dtype(np.uint8), prod(in_bytes), entry.kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    assert writer.fout  # opened with the header
    file = writer.fout[0]
    for rows, encoded in _encoded_pieces(entries):
        if not rows.start:
            each_tensor()
            writer.write_padding(file, file.tell())
        file.write(encoded.data)
    if entries:
        writer.write_padding(file, file.tell())


def _encoded_pieces(entries: Sequence[Entry]) -> Iterator[tuple[slice, NDArray[np.uint8]]]:
    """In order, while threads work on those that follow."""
    threads = min(most_threads(), _MOST_THREADS)
    started = deque[Future[tuple[slice, NDArray[np.uint8]]]]()
    with ThreadPoolExecutor(threads) as pool:
        for entry in entries:
            step = max(1, _PIECE // (prod(entry.shape[1:]) * entry.together)) * entry.together
            for start in range(0, entry.shape[0], step):
                started.append(pool.submit(_encoded, entry, slice(start, min(start + step, entry.shape[0]))))
                if len(started) > 2 * threads:
                    yield started.popleft().result()
        yield from (each.result() for each in started)


def _encoded(entry: Entry, rows: slice) -> tuple[slice, NDArray[np.uint8]]:
    if not is_finite(encoded := encode(entry.values(rows), entry.kind), entry.kind):
        raise WeightsError(
            f"{entry.name} holds values that are not numbers, or far too large. Download the model again."
        )
    return rows, encoded
