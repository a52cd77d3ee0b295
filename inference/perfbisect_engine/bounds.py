"""The largest input that the engine takes. Each is far beyond real models, and is checked before it costs anything."""

FILE_BYTES = 128 << 20
"""Of a GGUF header, and of each file beside the original weights."""
ENTRIES = 1 << 16
"""Fields or tensors in a GGUF file, and bytes in the name of one."""
ARRAY_ITEMS = 1 << 21
"""So also tokens in a vocabulary."""
MARKER_BYTES = 4 << 20
"""Of all special tokens together, which are compiled into one regular expression."""
TEXT_BYTES = 16 << 20
"""Of a file of text to continue or score."""

# The kernels multiply these by each other, and by small numbers, in 32 bits.
WIDTH = 1 << 20
HEADS = 1 << 10
HEAD_SIZE = 1 << 10
POSITIONS = (1 << 24) - 1
BATCH = 1 << 16
"""Tokens evaluated together, so also sequences."""
