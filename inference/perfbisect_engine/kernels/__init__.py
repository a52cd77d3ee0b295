"""The compiled kernels, and the choice of instruction set."""

import os
from collections.abc import Collection
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Protocol, cast

import numpy as np
from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]
from numpy.typing import NDArray

from perfbisect_engine.errors import EngineError

if TYPE_CHECKING:
    from perfbisect_engine.kernels import _steps

ISA_VARIABLE = "PERFBISECT_ENGINE_ISA"
PLAIN = ("portable", "scalar")
"""They need no particular CPU. The second is built only with MSVC."""
_NEEDS = {
    "avx512": ("AVX512_SKX", "AVX512VNNI"),
    "avx2": ("AVX2", "FMA3", "F16C"),
    "neon": ("ASIMDDP",),
    **dict.fromkeys(PLAIN, ()),
}
"""The fastest first, each with its CPU features under NumPy's names."""


class Kernels(Protocol):
    """_steps.pyx, compiled for one instruction set."""

    ATTENTION_SLOTS: int
    BLOCK_BYTES: int
    CHUNK_TOKENS: int
    ROUNDED_FORMS: int
    Activations: "type[_steps.Activations]"
    Attend: "type[_steps.Attend]"
    Cache: "type[_steps.Cache]"
    Calculate: "type[_steps.Calculate]"
    Embed: "type[_steps.Embed]"
    Gate: "type[_steps.Gate]"
    Load: "type[_steps.Load]"
    Matrix: "type[_steps.Matrix]"
    Normalise: "type[_steps.Normalise]"
    Program: "type[_steps.Program]"
    Project: "type[_steps.Project]"
    Read: "type[_steps.Read]"

    def room_for(self, tokens: int, copies: int) -> int: ...

    def choose_token(
        self,
        logits: NDArray[np.float32],
        banned: Collection[int],
        top_k: int,
        top_p: float,
        min_p: float,
        temperature: float,
        draw: float,
    ) -> int | None: ...


def supported() -> list[str]:
    """The instruction sets that this CPU can run, built or not, the fastest first."""
    return [isa for isa, needs in _NEEDS.items() if all(map(__cpu_features__.get, needs))]


def available() -> list[str]:
    return [isa for isa in supported() if find_spec(f"{__name__}._{isa}")]


def choose(isa: str | None = None) -> str:
    """`isa`, or else the one that the environment names, or else the fastest."""
    if not (usable := available()):
        raise EngineError("The engine's kernels are not built for this CPU. Install the package with pip.")
    isa = isa or os.environ.get(ISA_VARIABLE) or usable[0]
    if isa not in usable:
        raise EngineError(f"The instruction set {isa} cannot run here. Set {ISA_VARIABLE} to {' or '.join(usable)}.")
    return isa


def load(isa: str) -> Kernels:
    return cast(Kernels, import_module(f"{__name__}._{isa}"))
