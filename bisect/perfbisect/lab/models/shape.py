"""The shape of the model that is generated when the user names none."""

from perfbisect_engine.weights import layout
from perfbisect_engine.weights.config import Config

_Q4_0_BYTES = 18 / 32  # for each weight
_OVER_CACHE = 1.25  # enough that a token's weights push the previous token's out
_LEAST_BYTES = 32 << 20  # where the cache is small or unknown; below this a run is mostly start-up
_MOST_BYTES = 512 << 20  # virtual machines report the whole socket's cache, of which they get a part
_WIDTHS = (512, 1024, 2048)
_MOST_LAYERS = 25  # ggjt-era llama.cpp sizes its buffers by the number of layers, and takes 26 for a 3B model
_HEAD_SIZE = 128  # Llama's, which the oldest converters assume
_ROW = 256  # the block of the K-quants
_TOKENS_PER_WIDTH = 16  # keeps the output matrix, which quantisers treat apart, to a small share as in real models


def default_shape(cache_bytes: int) -> Config:
    """The smallest model that at Q4_0 does not fit in the CPU's cache, so that tg is bound by memory as in real use."""
    wanted = min(max(_OVER_CACHE * cache_bytes, _LEAST_BYTES), _MOST_BYTES)
    shapes = (_shape(width, layers) for width in _WIDTHS for layers in range(1, _MOST_LAYERS + 1))
    return next(shape for shape in shapes if bytes_per_token(shape) >= wanted)


def bytes_per_token(shape: Config) -> float:
    """At Q4_0. Only one row of the embedding is read."""
    return (layout.parameters(shape) - shape.vocab_size * shape.hidden_size) * _Q4_0_BYTES


def _shape(width: int, layers: int) -> Config:
    # The ggjt format has no grouped attention, and derives the feed-forward size by this rule of Llama's.
    return Config(
        vocab_size=_TOKENS_PER_WIDTH * width,
        hidden_size=width,
        intermediate_size=-(-(8 * width // 3) // _ROW) * _ROW,
        num_hidden_layers=layers,
        num_attention_heads=width // _HEAD_SIZE,
        max_position_embeddings=4096,
        rms_norm_eps=1e-5,
    )
