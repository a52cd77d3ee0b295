"""The names of quantisations."""

import difflib
import re

from perfbisect_engine.weights.files import WeightsError

FLOATS = ("F16", "F32")
WRITABLE = (*FLOATS, "BF16", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0")
"""What `convert` writes. The others need llama.cpp's search for scales."""

_ALIASES = ("Q3_K", "Q4_K", "Q5_K")
_RETIRED = ("Q4_2", "Q4_3", "Q4_0_4_4", "Q4_0_4_8", "Q4_0_8_8")
_OF_FORKS = re.compile(r"IQ\d_(K[A-Z]*|BN)|Q6_0|Q8_KV|\w+_R(4|8|16)")  # the families that ik_llama.cpp adds


def check_known(quant: str) -> None:
    if quant in WRITABLE or _OF_FORKS.fullmatch(quant):
        return
    from gguf import LlamaFileType

    current = [kind.name.removeprefix("MOSTLY_") for kind in LlamaFileType if kind.name.startswith("MOSTLY_")]
    if quant not in (known := [*current, *_ALIASES, *_RETIRED]):
        close = difflib.get_close_matches(quant, known, n=1)
        hint = f"Did you mean {close[0]}?" if close else "Usual ones are Q4_0, Q4_K_M, Q8_0 and F16."
        raise WeightsError(f"There is no quantisation called {quant}. {hint}")


def check_writable(quant: str) -> None:
    if quant not in WRITABLE:
        raise WeightsError(f"{quant} needs a quantize program. Without one, choose from {', '.join(WRITABLE)}.")
