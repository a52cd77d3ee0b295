"""Opening the files of a model, with a message for each usual way in which they are wrong."""

import json
from pathlib import Path
from typing import Any

from perfbisect_engine import bounds
from perfbisect_engine.errors import EngineError

_LFS_POINTER = b"version https://git-lfs"


class WeightsError(EngineError):
    """A model cannot be used. The message names the cause and the next step."""


def read(file: Path, count: int = -1) -> bytes:
    """The bytes of `file`, or its first `count`."""
    try:
        if file.exists() and not (file.is_file() or file.is_dir()):  # opening a pipe would wait for a writer
            raise WeightsError(f"{file} is a pipe or a device. Name a regular file.")
        if count < 0 and file.stat().st_size > bounds.FILE_BYTES:
            raise WeightsError(
                f"{file} is over the limit of {bounds.FILE_BYTES >> 20} MiB. Check that it is the right file."
            )
        with file.open("rb") as stream:
            if stream.peek().startswith(_LFS_POINTER):
                raise WeightsError(f"{file} is a Git LFS pointer, not the file itself. Run `git lfs pull` there.")
            return stream.read(count)
    except OSError as error:
        raise WeightsError(f"Cannot read {file}: {error.strerror}. Check the path.") from None


def read_json(file: Path) -> dict[str, Any]:
    data = read(file)
    try:
        try:
            value = json.loads(data)  # knows UTF-8, -16 and -32, with or without a byte order mark
        except UnicodeDecodeError:
            from charset_normalizer import from_bytes

            value = json.loads(str(from_bytes(data).best()))
    except (RecursionError, ValueError) as error:
        raise WeightsError(f"{file} is not valid JSON ({error}). Correct it, or download it again.") from None
    if not isinstance(value, dict):
        raise WeightsError(f"{file} does not hold a JSON object. Use the file as the model's publisher wrote it.")
    return value
