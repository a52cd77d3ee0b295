"""`convert` and `quantize`."""

import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path

import click

from perfbisect_engine.cli.compatibility import WholeFlags
from perfbisect_engine.cli.options import FILE
from perfbisect_engine.errors import EngineError
from perfbisect_engine.weights.quants import WRITABLE

_QUANT = click.Choice(WRITABLE, case_sensitive=False)


@click.command(cls=WholeFlags)
@click.argument("source")
@click.argument("out", type=FILE)
@click.option("--quant", "--outtype", type=_QUANT, default="F16", help="The type of the weights.")
@click.option("--conservative", is_flag=True, help="Leave out what llama.cpp of 2023 and early 2024 refuses.")
def convert(source: str, out: Path, quant: str, conservative: bool) -> None:
    """Turn original weights into a GGUF file.

    SOURCE is a folder of safetensors, or a Hugging Face id such as HuggingFaceTB/SmolLM2-135M-Instruct.
    """
    from perfbisect_engine.weights.checkpoint import Checkpoint
    from perfbisect_engine.weights.config import Config
    from perfbisect_engine.weights.convert import Conversion

    def write(draft: Path) -> None:
        if Path(source).is_dir():
            checkpoint = Checkpoint(Path(source))
        elif Path(source).exists():
            raise EngineError(f"{source} is a file. Name the folder of the weights, or use `quantize` on a GGUF file.")
        elif source.startswith(("/", ".", "~")):
            raise EngineError(f"There is no folder {source}. Check the path.")
        else:
            from perfbisect_engine.weights import hub

            if not (found := hub.cached(source)):
                click.echo(f"Downloading {source}", err=True)
            checkpoint = found or hub.download(source, Config.load)
        Conversion(checkpoint, conservative).write(draft, quant)

    _create(out, write)


@click.command(cls=WholeFlags)
@click.argument("source", type=FILE)
@click.argument("out", type=FILE)
@click.argument("quant", type=_QUANT)
def quantize(source: Path, out: Path, quant: str) -> None:
    """Round the weights of an F32, F16 or BF16 GGUF file to a smaller type."""
    from perfbisect_engine.weights.requantize import requantize

    if out.exists() and source.exists() and out.samefile(source):
        raise EngineError(f"{out} is the file that is being read. Give the new one another name.")
    _create(out, lambda draft: requantize(source, draft, quant))


def _create(out: Path, write: Callable[[Path], None]) -> None:
    """`out` appears whole or not at all."""
    if out.exists() and not out.is_file():
        raise EngineError(f"{out} is not a regular file. Name the GGUF file to write.")
    draft = out.with_name(f".{out.name}.{os.getpid()}.part")
    usual = signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))  # so that the draft is removed
    try:
        try:
            draft.touch()  # before any download
            write(draft)
            draft.replace(out)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise EngineError(f"Cannot write {out}: {error.strerror or error}. Check the folder and its disk.") from None
    finally:
        signal.signal(signal.SIGTERM, usual)
    click.echo(f"Wrote {out} ({out.stat().st_size / 2**20:.1f} MiB)", err=True)
