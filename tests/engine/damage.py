"""Seeded ways to spoil a file."""

import json
import struct
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

_EDGES = sorted({max(0, (1 << bits) + step) for bits in (0, 1, 3, 5, 8, 16, 24, 31, 32, 63) for step in (-1, 0, 1)})
_REALS = [0.0, -1.0, 1e-45, 1e-320, 0.5, 3e38, 1e300, float("inf"), float("nan")]
_TEXTS = ["", " ", "a b", "\0", "\ud800", "../x", "x" * 5000, "yarn", "linear", "llama3", "qwen2", "BPE", "I8", "F32"]
_VALUES = [None, True, -1, 10**30, 10**400, [], {}, [[]], [None], {"": {}}, *_EDGES, *_REALS, *_TEXTS]
_NUMBERS = [
    *(struct.pack("<Q", edge).rstrip(b"\0").ljust(4, b"\0") for edge in _EDGES),
    *(struct.pack("<I", kind) for kind in range(15)),  # the types of fields and tensors
    *(struct.pack("<f", real) for real in _REALS if real != 1e300),
    b"\xff" * 8,
]


def spoil_bytes(random: Random, data: bytes, landmarks: Sequence[int] = (0,)) -> bytes:
    """Mostly overwrites numbers shortly after `landmarks`, since other changes seldom get past the first check."""
    content = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 4])):
        near = random.choice(landmarks) + random.choice([0, 4, 4, 8, 12, 20, 24, random.randrange(-8, 40)])
        at = max(0, near) if random.random() < 0.8 else random.randrange(len(content) + 1)
        new = random.choice(_NUMBERS) if random.random() < 0.7 else random.randbytes(random.randint(1, 4))
        content[at : at + random.choices([len(new), 0, 99, len(content)], [30, 1, 1, 1])[0]] = new
    return bytes(content)


def spoil_json(random: Random, data: bytes) -> bytes:
    """Replaces, drops or renames one value at any depth, or else spoils the text."""
    if random.random() < 0.1:
        return random.choice([spoil_bytes(random, data), b"[" * 100_000, b'{"a":' * 900 + b"1" + b"}" * 900])
    root = {"": json.loads(data)}
    parent, key = random.choice(list(_places(root)))
    if parent is root or random.random() < 0.8:
        parent[key] = random.choice(_VALUES)
    elif isinstance(parent, dict) and random.random() < 0.5:
        parent[str(random.choice(_VALUES))] = parent.pop(key)
    else:
        del parent[key]
    return json.dumps(root[""]).encode()


def spoil_safetensors(random: Random, data: bytes) -> bytes:
    if random.random() < 0.5:
        return spoil_bytes(random, data, [0, *range(len(data) // 2, len(data), 100)])
    end = 8 + struct.unpack_from("<Q", data)[0]
    header = spoil_json(random, data[8:end])
    return struct.pack("<Q", len(header)) + header + data[end:]


def _places(node: Any) -> Iterator[tuple[Any, Any]]:
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from _places(node[key])
