"""A CPU inference engine for llama-family models. It never imports the driver.

engine = Engine("model.gguf")
for text in engine.generate("Once upon a time", 32, Sampler(temperature=0)):
    print(text, end="")
"""

from importlib import import_module
from typing import TYPE_CHECKING

from perfbisect_engine.errors import EngineError

if TYPE_CHECKING:
    from perfbisect_engine.engine import Engine
    from perfbisect_engine.sampling import Sampler

__all__ = ["Engine", "EngineError", "Sampler"]
_HOMES = {"Engine": "engine", "Sampler": "sampling"}


def __getattr__(name: str) -> object:
    """Imported on first use, so that the driver and `--help` do not wait for NumPy."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
