"""A model's weights, read from a GGUF file into the layout that the kernels want."""

import os
import weakref
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from perfbisect_engine import bounds, kernels, memory
from perfbisect_engine.shape import Shape
from perfbisect_engine.threads import Pool
from perfbisect_engine.weights.container import RUNNABLE, byte_count, open_model
from perfbisect_engine.weights.files import WeightsError
from perfbisect_engine.weights.reader import Tensor

if TYPE_CHECKING:
    from perfbisect_engine.kernels._steps import Matrix

Vector = NDArray[np.float32]
_VECTOR_TYPES = {"F32": np.float32, "F16": np.float16}
_FILE_TYPES = {14: "Q4_K - Small", 15: "Q4_K - Medium", 16: "Q5_K - Small", 17: "Q5_K - Medium"}
"""The values of `general.file_type` that name a mixture, in llama-bench's words."""


@dataclass(frozen=True)
class Layer:
    attention_norm: Vector
    q: "Matrix"
    k: "Matrix"
    v: "Matrix"
    attention_out: "Matrix"
    feed_forward_norm: Vector
    gate: "Matrix"
    up: "Matrix"
    down: "Matrix"

    @property
    def matrices(self) -> "tuple[Matrix, ...]":
        return self.q, self.k, self.v, self.attention_out, self.gate, self.up, self.down


class Model:
    """Any number of contexts can share it.

    Without a `pool` to load them, the weights stay in the file until `load`, and each pass reads them from there. That
    gives the same results, and is quicker for one pass: the system can take longer to provide memory than to fill it.
    """

    def __init__(self, file: Path, pool: Pool | None, isa: str | None = None) -> None:
        self.file, self.isa = file, kernels.choose(isa)
        self.kernels = kernels.load(self.isa)
        self.header, self._tensors = open_model(file)
        self.shape = shape = Shape.read(self.header)
        self.size = sum(map(byte_count, self._tensors.values()))
        self.parameters = sum(tensor.size for tensor in self._tensors.values())
        self._unused = set(self._tensors)
        self._matrices: list[tuple[Matrix, Tensor, Vector | None]] = []

        self.vocabulary_size = self._find("token_embd.weight").shape[0]
        if self.vocabulary_size > bounds.ARRAY_ITEMS:
            raise WeightsError(f"{file} has a vocabulary of over {bounds.ARRAY_ITEMS} tokens. Use another model.")
        self.embedding = self._matrix("token_embd", self.vocabulary_size, shape.width, exact=True)
        self.layers = [self._layer(f"blk.{index}.") for index in range(shape.layers)]
        self.output_norm = self._vector("output_norm.weight", shape.width)
        tied = "output.weight" not in self._tensors
        self.output = self.embedding if tied else self._matrix("output", self.vocabulary_size, shape.width)
        self.rope_divisors = self._optional_vector("rope_freqs.weight", shape.head_size // 2)
        if self._unused:
            raise WeightsError(f"{file} has a tensor {min(self._unused)!r}, which is not supported. Use another model.")
        self._close_files = weakref.finalize(self, self._place_matrices().close)
        self.is_loaded = False
        if pool:
            self.load(pool)

    def load(self, pool: Pool) -> None:
        steps = [self.kernels.Load(matrix) for matrix, _, _ in self._matrices]
        scratch = memory.float_rows(pool.size, max(step.scratch for step in steps))
        with pool.team() as team:
            if not self.is_loaded:
                self.check_reading(all(self.kernels.Program([step]).run(team, scratch) for step in steps))
            self.is_loaded = True
            self._close_files()

    def check_reading(self, succeeded: bool) -> None:
        """After weights were read: those of another version of the file would not go with the rest."""
        if not succeeded or any(_stamp(file) != stamp for file, stamp in self._stamps.items()):
            raise WeightsError(f"{self.file} has changed, or cannot be read any more. Check it, and open it again.")

    @property
    def description(self) -> str:
        """Such as "llama 135M Q4_0"."""
        sizes = Counter[int]()
        for tensor in self._tensors.values():
            sizes[tensor.kind] += tensor.size
        commonest = RUNNABLE[sizes.most_common(1)[0][0]].name
        quant = _FILE_TYPES.get(self.header.get("general.file_type", int, 0), commonest)
        count = f"{self.parameters / 1e9:.1f}B" if self.parameters >= 1e9 else f"{self.parameters / 1e6:.3g}M"
        return f"{self.shape.architecture} {count} {quant}"

    def _layer(self, prefix: str) -> Layer:
        width, inner = self.shape.width, self.shape.inner
        q_rows, kv_rows = (heads * self.shape.head_size for heads in (self.shape.heads, self.shape.kv_heads))
        return Layer(
            attention_norm=self._vector(prefix + "attn_norm.weight", width),
            q=self._matrix(prefix + "attn_q", q_rows, width),
            k=self._matrix(prefix + "attn_k", kv_rows, width),
            v=self._matrix(prefix + "attn_v", kv_rows, width),
            attention_out=self._matrix(prefix + "attn_output", width, q_rows),
            feed_forward_norm=self._vector(prefix + "ffn_norm.weight", width),
            gate=self._matrix(prefix + "ffn_gate", inner, width),
            up=self._matrix(prefix + "ffn_up", inner, width),
            down=self._matrix(prefix + "ffn_down", width, inner),
        )

    def _matrix(self, name: str, rows: int, columns: int, exact: bool = False) -> "Matrix":
        """Still empty: every shape is checked before the first weight is read."""
        tensor = self._find(f"{name}.weight", (rows, columns))
        matrix = self.kernels.Matrix(tensor.kind, rows, columns, exact)
        self._matrices.append((matrix, tensor, self._optional_vector(f"{name}.bias", rows)))
        return matrix

    def _optional_vector(self, name: str, length: int) -> Vector | None:
        return self._vector(name, length) if name in self._tensors else None

    def _vector(self, name: str, length: int) -> Vector:
        tensor = self._find(name, (length,))
        if (kind := RUNNABLE[tensor.kind].name) not in _VECTOR_TYPES:
            raise WeightsError(f"In {self.file}, {name} is {kind}, where F32 is usual. Convert the model again.")
        values = np.zeros(memory.padded(length), np.float32)
        values[:length] = np.fromfile(tensor.file, _VECTOR_TYPES[kind], length, offset=tensor.offset)
        return values

    def _find(self, name: str, shape: tuple[int, ...] | None = None) -> Tensor:
        tensor = self._tensors.get(name)
        if tensor is None or shape not in (None, tensor.shape):
            problem = f"has the shape {tensor.shape} instead of {shape}" if tensor else "is missing"
            raise WeightsError(f"In {self.file}, {name} {problem}. Download or convert the model again.")
        self._unused.discard(name)
        return tensor

    def _place_matrices(self) -> ExitStack:
        """In one stretch of memory, in the order in which a forward pass reads them. Returns the open files."""
        free = memory.zeros((sum(matrix.size for matrix, _, _ in self._matrices),), np.uint8)
        with ExitStack() as stack:
            parts = {tensor.file for tensor in self._tensors.values()}
            files = {part: stack.enter_context(part.open("rb", buffering=0)).fileno() for part in parts}
            self._stamps = {file: _stamp(file) for file in files.values()}
            for matrix, tensor, bias in self._matrices:
                storage, free = free[: matrix.size], free[matrix.size :]
                matrix.place(files[tensor.file], tensor.offset, byte_count(tensor) // matrix.rows, storage, bias)
            return stack.pop_all()


def _stamp(file: int) -> tuple[int, int]:
    about = os.fstat(file)
    return about.st_size, about.st_mtime_ns
