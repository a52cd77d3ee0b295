from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from perfbisect_engine.kernels._team import Team

_Floats: TypeAlias = NDArray[np.float32]
_Bytes: TypeAlias = NDArray[np.uint8]
_Ints: TypeAlias = NDArray[np.int32]

class Matrix:
    rows: int
    columns: int
    size: int
    form: int
    operand_bits: int
    def __init__(self, kind: int, rows: int, columns: int, exact: bool = False) -> None: ...
    def place(self, file: int, offset: int, row_bytes: int, storage: _Bytes, bias: _Floats | None) -> None: ...

class Activations:
    def __init__(self, width: int, values: _Floats, blocks: _Bytes, forms: Iterable[int], copied: bool) -> None: ...

class Cache:
    def __init__(
        self,
        heads: int,
        kv_heads: int,
        head_size: int,
        capacity: int,
        storage: NDArray[Any],
        turns: _Floats,
        adjacent: bool,
    ) -> None: ...

class Step:
    scratch: int

class Load(Step):
    def __init__(self, matrix: Matrix) -> None: ...

class Embed(Step):
    def __init__(self, table: Matrix, out: _Floats) -> None: ...

class Normalise(Step):
    def __init__(self, x: _Floats, gains: _Floats, width: int, epsilon: float, out: Activations) -> None: ...

class Project(Step):
    def __init__(
        self, x: Activations, matrices: Sequence[Matrix], outs: Sequence[_Floats], add: bool = False
    ) -> None: ...

class Gate(Step):
    def __init__(self, x: Activations, gate: Matrix, up: Matrix, out: Activations) -> None: ...

class Attend(Step):
    def __init__(
        self, q: _Floats, k: _Floats, v: _Floats, cache: Cache, partial: _Floats, out: Activations
    ) -> None: ...

class Calculate(Step):
    multiply_adds: int
    def __init__(self, quantised: bool, rounds: int) -> None: ...

class Read(Step):
    def __init__(self, array: NDArray[Any]) -> None: ...

class Program:
    def __init__(self, steps: Iterable[Step]) -> None: ...
    def run(
        self,
        team: Team,
        scratch: _Floats,
        tokens: _Ints = ...,
        positions: _Ints = ...,
        run: int = 1,
        sequence: int = 0,
        sgemm: object = None,
        from_file: bool = False,
    ) -> bool: ...
