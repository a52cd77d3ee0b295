"""Running single steps on chosen arrays."""

import tempfile
from contextlib import nullcontext

import gguf
import numpy as np

from engine import twin
from perfbisect_engine import blas, kernels, memory
from perfbisect_engine.forward import Inputs
from perfbisect_engine.threads import Pool

Type = gguf.GGMLQuantizationType
FLOATS = (Type.F32, Type.F16, Type.BF16)
_FACTORS = {Type.Q4_1: [0, 1], Type.Q5_1: [0, 1], Type.Q4_K: [0, 1], Type.Q5_K: [0, 1], Type.Q6_K: [-1]}
"""Which 16-bit words of a block are F16, where that is not just the first."""


def random_weights(kind: Type, rows: int, columns: int, seed: int = 0, fill: int | None = None) -> np.ndarray:
    """A tensor's bytes. Quantised ones are random bits, or all `fill`, apart from their F16 factors."""
    random = np.random.default_rng(seed)
    if kind in FLOATS:
        return gguf.quantize(random.normal(size=(rows, columns)).astype(np.float32), kind).view(np.uint8)
    length, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = random.integers(0, 256, (rows * columns // length, size), np.uint8)
    if fill is not None:
        blocks[:] = fill
    factors = _FACTORS.get(kind, [0])
    blocks.view(np.float16)[:, factors] = random.normal(0, 0.01, (len(blocks), len(factors)))
    return blocks.reshape(rows, -1)


def rows_of(values: np.ndarray) -> np.ndarray:
    rows = memory.float_rows(memory.padded(len(values)), values[0].size)
    rows[: len(values), : values[0].size] = values.reshape(len(values), -1)
    return rows


class Rig:
    def __init__(self, isa: str, threads: int) -> None:
        self.kernels, self.pool = kernels.load(isa), Pool([None] * threads)

    def matrix(self, kind: Type, data: np.ndarray, bias: np.ndarray | None = None, exact: bool = False):
        """The matrix, and its values according to the gguf library, rounded as the matrix holds them."""
        values = gguf.dequantize(data, kind).astype(float)
        matrix = self.kernels.Matrix(kind, *values.shape, exact)
        with tempfile.TemporaryFile(buffering=0) as file:
            file.write(data.tobytes())
            storage, bias = memory.zeros((matrix.size,), np.uint8), None if bias is None else rows_of(bias[None])[0]
            storage[:] = 0xFF  # as in the scratch that a pass from the file uses
            matrix.place(file.fileno(), 0, data.shape[1], storage, bias)
            assert self.run([self.kernels.Load(matrix)], [0])
        return matrix, twin.in_16_bits(values) if matrix.form == twin.SHORTS else values

    def activations(self, tokens: int, width: int):
        """In every form, and a view of the floats."""
        inputs = Inputs(self.kernels, tokens, width)
        return inputs.in_forms(range(twin.FLOATS + 1)), inputs.values[:tokens, :width]

    def input(self, x: np.ndarray, gains: np.ndarray | None = None, epsilon: float = 1e-5):
        """`x` after the norm, which is how activations are made."""
        activations, values = self.activations(*x.shape)
        gains = rows_of(np.ones((1, x.shape[1])) if gains is None else gains[None])[0]
        self.run([self.kernels.Normalise(rows_of(x), gains, x.shape[1], epsilon, activations)], range(len(x)))
        return activations, values

    def run(self, steps, positions, tokens=None, run=None, sequence=0, with_blas=False) -> bool:
        positions = np.array(positions, np.int32)
        tokens = positions if tokens is None else np.array(tokens, np.int32)
        scratch = memory.float_rows(self.pool.size, max(step.scratch for step in steps))
        with self.pool.team() as team, blas.sgemm() if with_blas else nullcontext() as sgemm:
            program = self.kernels.Program(steps)
            return program.run(team, scratch, tokens, positions, run or len(tokens), sequence, sgemm)
