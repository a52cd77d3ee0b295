"""`convert` and `quantize`."""

import contextlib
import glob
import os
import platform
import signal
import sys
import zlib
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
    from perfbisect_engine.weights.checkpoint import INDEX, Checkpoint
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
        _check_apart(out, *checkpoint.shards, *checkpoint.companions, checkpoint.folder / INDEX)
        Conversion(checkpoint, conservative).write(draft, quant)

    _create(out, write)


@click.command(cls=WholeFlags)
@click.argument("source", type=FILE)
@click.argument("out", type=FILE)
@click.argument("quant", type=_QUANT)
def quantize(source: Path, out: Path, quant: str) -> None:
    """Round the weights of an F32, F16 or BF16 GGUF file to a smaller type."""
    from perfbisect_engine.weights.container import checked_parts
    from perfbisect_engine.weights.requantize import requantize

    _check_apart(out, *checked_parts(source))
    _create(out, lambda draft: requantize(source, draft, quant))


def _check_apart(out: Path, *sources: Path) -> None:
    with contextlib.suppress(OSError):  # of a file that is not there
        if any(map(out.samefile, sources)):
            raise EngineError(f"{out} is a file that is being read. Give the new one another name.")


def _create(out: Path, write: Callable[[Path], None]) -> None:
    """`out` appears whole or not at all."""
    if os.path.exists(out) and not out.is_file():  # noqa: PTH110 (any bad name)
        raise EngineError(f"{out} is not a regular file. Name the GGUF file to write.")
    draft = out.with_name(f"{_draft_prefix(out)}{os.getpid()}.part")
    usual = signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))  # so that the draft is removed
    try:
        try:
            _remove_abandoned_drafts(out)
            draft.touch()  # before any download
            write(draft)
            with draft.open("r+b") as written:
                os.fsync(written)  # or a power cut could leave the name without the bytes
            draft.replace(out)
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()
    except OSError as error:
        raise EngineError(f"Cannot write {out}: {error.strerror or error}. Check the folder and its disk.") from None
    finally:
        signal.signal(signal.SIGTERM, usual)
    click.echo(f"Wrote {out} ({out.stat().st_size / 2**20:.1f} MiB)", err=True)


def _draft_prefix(out: Path) -> str:
    """Machines and containers that share a folder cannot see each other's processes."""
    return f".{out.name}.{zlib.crc32(os.fsencode(platform.node())):08x}-"


def _remove_abandoned_drafts(out: Path) -> None:
    """A process that was killed leaves one, hidden and perhaps of gigabytes."""
    import psutil

    for draft in out.parent.glob(f"{glob.escape(_draft_prefix(out))}*.part"):
        process = draft.name.removeprefix(_draft_prefix(out)).removesuffix(".part")
        with contextlib.suppress(OSError, OverflowError):
            if process.isdecimal() and not psutil.pid_exists(int(process)):
                draft.unlink()
