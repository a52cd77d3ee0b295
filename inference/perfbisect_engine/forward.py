"""The forward pass, as a list of steps. All workers run each step together, and meet at a barrier after it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from perfbisect_engine import memory
from perfbisect_engine.kernels import Kernels
from perfbisect_engine.model import Layer, Model

if TYPE_CHECKING:
    from perfbisect_engine.kernels._steps import Activations, Cache, Step


def activations(kernels: Kernels, tokens: int, width: int, for_floats: bool, for_quants: bool) -> "Activations":
    tokens = memory.padded(tokens, kernels.TILE_TOKENS)
    blocks = memory.zeros((tokens, memory.padded(width) // memory.BLOCK, kernels.BLOCK_BYTES), np.uint8)
    return kernels.Activations(width, memory.float_rows(tokens, width), blocks, for_floats, for_quants)


class Forward:
    """Owns the buffers for a batch, which every layer reuses, and the KV cache.

    `body` takes all the tokens of a batch as far as later tokens need them: through the last layer's attention.
    `head` takes the first rows of `x` from there to `logits`, so only the tokens whose logits are wanted pay for it.
    """

    def __init__(self, model: Model, batch: int, capacity: int, sequences: int) -> None:
        self._model, self._kernels, shape = model, model.kernels, model.shape
        q_width, kv_width = shape.heads * shape.head_size, shape.kv_heads * shape.head_size
        head_room, capacity = memory.padded(shape.head_size), memory.padded(capacity)
        matrices = [model.output, *(matrix for layer in model.layers for matrix in layer.matrices)]
        forms = any(not matrix.quantised for matrix in matrices), any(matrix.quantised for matrix in matrices)

        # The first token writes all over the cache, so with huge pages it would wait until the whole was cleared.
        cache_shape = shape.layers, sequences, shape.kv_heads, 2, capacity * head_room
        cache = memory.zeros(cache_shape, np.float16, huge_pages=False)
        self._caches = [self._kernels.Cache(shape.heads, shape.kv_heads, shape.head_size, capacity, c) for c in cache]
        self._turns = shape.rope.turns(shape.head_size, capacity, model.rope_divisors)
        self.x = memory.float_rows(batch, shape.width)  # the residual stream
        self._q, self._k, self._v = (memory.float_rows(batch, width) for width in (q_width, kv_width, kv_width))
        slots = max(batch, self._kernels.ATTENTION_SLOTS)
        self._partial = memory.float_rows(slots, shape.heads * (head_room + memory.LINE))
        self._normed, self._attended, self._gated = (
            activations(self._kernels, batch, width, *forms) for width in (shape.width, q_width, shape.inner)
        )
        self.logits = memory.float_rows(batch, model.vocabulary_size)
        self.body, self.head = list(self._body()), list(self._head())

    def _body(self) -> "Iterator[Step]":
        yield self._kernels.Embed(self._model.embedding, self.x)
        for layer, cache in zip(self._model.layers, self._caches, strict=True):
            yield from self._attention(layer, cache)
            if layer is not self._model.layers[-1]:
                yield from self._feed_forward(layer)

    def _head(self) -> "Iterator[Step]":
        model, kernels = self._model, self._kernels
        yield from self._feed_forward(model.layers[-1])
        yield kernels.Normalise(self.x, model.output_norm, model.shape.width, model.shape.epsilon, self._normed)
        yield kernels.Project(self._normed, [model.output], [self.logits])  # [tokens, vocabulary]

    def _attention(self, layer: Layer, cache: "Cache") -> "Iterator[Step]":
        kernels, shape, q, k, v = self._kernels, self._model.shape, self._q, self._k, self._v
        yield kernels.Normalise(self.x, layer.attention_norm, shape.width, shape.epsilon, self._normed)
        yield kernels.Project(self._normed, [layer.q, layer.k, layer.v], [q, k, v])  # [tokens, heads * head size]
        yield kernels.Remember(q, k, v, self._turns, shape.rope.adjacent, cache)
        yield kernels.Attend(q, cache, self._partial, self._attended)
        yield kernels.Project(self._attended, [layer.attention_out], [self.x], add=True)  # [tokens, width]

    def _feed_forward(self, layer: Layer) -> "Iterator[Step]":
        kernels, shape = self._kernels, self._model.shape
        yield kernels.Normalise(self.x, layer.feed_forward_norm, shape.width, shape.epsilon, self._normed)
        yield kernels.Gate(self._normed, layer.gate, layer.up, self._gated)  # [tokens, inner]
        yield kernels.Project(self._gated, [layer.down], [self.x], add=True)  # [tokens, width]
