"""Each step against its twin, on every instruction set that this machine runs."""

import tempfile

import gguf
import numpy as np
import pytest

from engine import twin
from engine.rig import FLOATS, Rig, Type, random_weights, rows_of
from perfbisect_engine import memory
from perfbisect_engine.weights.container import RUNNABLE

KINDS = [pytest.param(Type(kind), id=each.name) for kind, each in RUNNABLE.items()]


@pytest.fixture(scope="module")
def rig(isa) -> Rig:
    return Rig(isa, threads=3)


def normal(*shape: int, seed: int = 1) -> np.ndarray:
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def width_for(kind: Type) -> int:
    return 77 if kind in FLOATS else 3 * RUNNABLE[kind].block


def assert_product(found: np.ndarray, x: np.ndarray, weights: np.ndarray, plus=0) -> None:
    """To within single precision's rounding of the terms."""
    error = abs(found[: len(x), : len(weights)] - (x @ weights.T + plus))
    assert (error <= 2e-6 * (abs(x) @ abs(weights.T) + abs(plus)) + 1e-25).all()


def check_product(rig: Rig, kind: Type, data: np.ndarray, x: np.ndarray, gains=None, with_blas=False, **how) -> None:
    (matrix, weights), (activations, values) = rig.matrix(kind, data, **how), rig.input(x, gains)
    out = memory.float_rows(len(x) + 1, len(weights))
    rig.run([rig.kernels.Project(activations, [matrix], [out])], range(len(x)), with_blas=with_blas)
    assert_product(out, values if with_blas else twin.rounded(values, matrix.form), weights)
    assert not out[-1].any()
    assert not out[:, len(weights) :].any()


@pytest.mark.parametrize("kind", KINDS)
def test_products_of_odd_sizes(rig, kind):
    for rows, tokens in [(1, 1), (33, 2), (5, 3), (131, 5), (31, 9), (200, 17), (3, 129), (70, 131)]:
        check_product(rig, kind, random_weights(kind, rows, width_for(kind)), normal(tokens, width_for(kind)))


@pytest.mark.parametrize("kind", KINDS)
def test_products_of_extreme_values_do_not_saturate(rig, kind):
    width = width_for(kind)
    signs = np.array([np.ones(width), -np.ones(width), np.resize([1, -1], width), np.zeros(width), np.eye(width)[7]])
    for fill in (0x00, 0x7F, 0x80, 0xFF):
        for size in (1e-20, 1, 1e20):
            check_product(rig, kind, random_weights(kind, 19, width, fill=fill), signs, np.full(width, size))


@pytest.mark.parametrize("kind", [Type.F16, Type.BF16])
def test_products_of_exact_16_bit_floats(rig, kind):
    for tokens in (1, 3, 19):
        check_product(rig, kind, random_weights(kind, 45, 300), normal(tokens, 300), exact=True)


@pytest.mark.parametrize("kind", [Type.F16, Type.BF16])
def test_16_bit_sums_neither_overflow_nor_lose_more_than_f16_does(rig, kind):
    """Equal weights give the largest sums, and a lone one the largest integer. The sizes straddle powers of two."""
    sizes = np.array([0, 6e-8, 1 - 2**-8, 1 - 2**-11, 1, 1 + 2**-10, 1.5, 65280])
    shapes = np.vstack([np.ones(64), -np.ones(64), np.eye(64)[3], np.arange(64) < 4, normal(4, 64).clip(-1, 1)])
    data = gguf.quantize(np.kron(sizes[:, None], shapes).astype(np.float32), kind)
    matrix, weights = rig.matrix(kind, data.view(np.uint8))[0], gguf.dequantize(data, kind).astype(float)
    (activations, values), out = rig.input(np.vstack([shapes[:2], normal(3, 64)])), memory.float_rows(5, len(weights))
    rig.run([rig.kernels.Project(activations, [matrix], [out])], range(5))
    sizes_of_terms = np.outer(np.linalg.norm(values, axis=1), np.linalg.norm(weights, axis=1))
    assert (abs(out[:, : len(weights)] - values @ weights.T) <= 2**-13 * sizes_of_terms).all()


@pytest.mark.parametrize("kind", KINDS)
def test_an_input_that_is_no_number_gives_none(rig, kind):
    matrix, _ = rig.matrix(kind, random_weights(kind, 5, width_for(kind)))
    activations, out = rig.input(np.full((1, width_for(kind)), np.nan))[0], memory.float_rows(1, 5)
    rig.run([rig.kernels.Project(activations, [matrix], [out])], [0])
    assert not np.isfinite(out[:, :5]).any()


@pytest.mark.parametrize("kind", KINDS)
def test_products_through_blas(rig, kind):
    pytest.importorskip("scipy")
    check_product(rig, kind, random_weights(kind, 45, width_for(kind)), normal(133, width_for(kind)), with_blas=True)


def test_fused_matrices_of_different_types_with_bias_and_residual(rig):
    activations, values = rig.input(normal(6, 256))
    kinds, sizes = (Type.Q4_K, Type.F16, Type.Q6_K), (70, 9, 40)
    biases, before = [normal(size, seed=2) for size in sizes], [normal(6, size, seed=3) for size in sizes]
    loaded = [rig.matrix(k, random_weights(k, n, 256), b) for k, n, b in zip(kinds, sizes, biases, strict=True)]
    outs = [rows_of(each) for each in before]
    rig.run([rig.kernels.Project(activations, [matrix for matrix, _ in loaded], outs, add=True)], range(6))
    for (matrix, weights), bias, old, out in zip(loaded, biases, before, outs, strict=True):
        assert_product(out, twin.rounded(values, matrix.form), weights, old + bias)


@pytest.mark.parametrize("kind", KINDS)
def test_embedding(rig, kind):
    matrix, weights = rig.matrix(kind, random_weights(kind, 67, width_for(kind)), exact=True)
    tokens, out = [66, 0, 31, 32, 17], memory.float_rows(5, width_for(kind))
    rig.run([rig.kernels.Embed(matrix, out)], range(5), tokens)
    np.testing.assert_allclose(out[:, : width_for(kind)], weights[tokens], rtol=1e-6, atol=1e-6)


def test_every_finite_f16_is_read_exactly(rig):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)].reshape(62, -1)
    out = memory.float_rows(*halves.shape)
    rig.run([rig.kernels.Embed(rig.matrix(Type.F16, halves.view(np.uint8), exact=True)[0], out)], range(62))
    assert (out[:, : halves.shape[1]] == halves).all()


@pytest.mark.parametrize("width", [1, 31, 32, 100])
@pytest.mark.parametrize("size", [0, 1e-20, 1, 1e15])
def test_norm(rig, width, size):
    x, gains = normal(5, width) * np.float32(size), normal(width, seed=2)
    np.testing.assert_allclose(rig.input(x, gains)[1], twin.normalise(x, gains, 1e-5), rtol=2e-6)


@pytest.mark.parametrize("size", [0, 1e-3, 1, 30, 1e6])
def test_swiglu(rig, size):
    activations, values = rig.input(normal(11, 1), np.array([size]))
    (gate, gates), (up, ups) = (rig.matrix(Type.F32, random_weights(Type.F32, 45, 1, seed)) for seed in (1, 2))
    out, found = rig.activations(11, 45)
    rig.run([rig.kernels.Gate(activations, gate, up, out)], range(11))
    np.testing.assert_allclose(found, twin.swiglu(values @ gates.T, values @ ups.T), rtol=1e-5, atol=1e-16 * size**2)


class Attention:
    """Attend, over a cache for two sequences."""

    def __init__(
        self, rig: Rig, heads: int, kv_heads: int, size: int, capacity: int, adjacent=True, turning=True
    ) -> None:
        capacity = memory.padded(capacity)
        storage = memory.zeros((2, kv_heads, 2, capacity * memory.padded(size)), np.float16)
        storage[:] = 6e4  # what an earlier text left behind
        self.rig, self.adjacent, self.angles = rig, adjacent, normal(capacity, size // 2).astype(float) * turning
        turns = rows_of(np.hstack([np.cos(self.angles), np.sin(self.angles)]))
        self.cache = rig.kernels.Cache(heads, kv_heads, size, capacity, storage, turns, adjacent)

    def run(self, q, k, v, positions, **batch) -> np.ndarray:
        kernels, (count, heads, size) = self.rig.kernels, q.shape
        partial = memory.float_rows(max(count, kernels.ATTENTION_SLOTS), heads * (memory.padded(size) + memory.LINE))
        (q, k, v), (out, found) = map(rows_of, (q, k, v)), self.rig.activations(count, heads * size)
        self.rig.run([kernels.Attend(q, k, v, self.cache, partial, out)], positions, **batch)
        return found

    def expected(self, q, k, v) -> np.ndarray:
        return twin.attend(*(twin.rotate(x, self.angles[: len(x)], self.adjacent) for x in (q, k)), v)


@pytest.mark.parametrize(
    ("heads", "kv_heads", "size", "adjacent"),
    [(1, 1, 2, True), (3, 1, 18, False), (4, 2, 64, True), (2, 2, 100, False), (9, 1, 32, True)],
)
def test_attention_in_batches_of_odd_sizes(rig, heads, kv_heads, size, adjacent):
    attention = Attention(rig, heads, kv_heads, size, 96, adjacent)
    q, k, v = (normal(96, count, size, seed=seed) for seed, count in enumerate((heads, kv_heads, kv_heads)))
    batches = np.split(np.arange(96), [1, 3, 32, 33, 70, 95])
    found = np.vstack([attention.run(q[at], k[at], v[at], at, sequence=1) for at in batches])
    np.testing.assert_allclose(found, attention.expected(q, k, v), atol=1e-3)


def test_attention_over_spans_of_a_long_and_a_short_sequence(rig):
    attention, lengths = Attention(rig, 2, 1, 16, 1100), (1100, 2)
    texts = [[normal(n, heads, 16, seed=n + i) for i, heads in enumerate((2, 1, 1))] for n in lengths]
    for sequence, text in enumerate(texts):
        attention.run(*(x[:-1] for x in text), range(lengths[sequence] - 1), sequence=sequence)
    last = (np.stack([long[-1], short[-1]]) for long, short in zip(*texts, strict=True))
    found = attention.run(*last, [length - 1 for length in lengths], run=1)
    np.testing.assert_allclose(found, [attention.expected(*text)[-1] for text in texts], atol=1e-3)


@pytest.mark.parametrize("size", [0, 1e-7, 300, 1e7])
def test_attention_with_extreme_values(rig, size):
    attention = Attention(rig, 2, 1, 8, 40, turning=False)
    q, k, v = (normal(40, heads, 8, seed=seed) * np.float32(size) for seed, heads in enumerate((2, 1, 1)))
    found, expected = attention.run(q, k, v, range(40)), attention.expected(q, k, v)
    np.testing.assert_allclose(found, expected, atol=1e-3 * min(size, 65504))


def test_a_file_that_shrinks_gives_an_error(rig):
    matrix = rig.kernels.Matrix(Type.F32, 64, 32)
    with tempfile.TemporaryFile() as file:
        matrix.place(file.fileno(), 0, 128, memory.zeros((matrix.size,), np.uint8), None)
        assert not rig.run([rig.kernels.Load(matrix)], [0])
