"""Reading a file that the user named."""

from pathlib import Path

from perfbisect.errors import UserError


def read_whole(file: Path, limit: int, what: str, refusal: type[UserError] = UserError) -> bytes:
    """`what` is its kind: "a patch". It may be a pipe, whose size shows only by reading."""
    try:
        with file.open("rb") as stream:
            data = stream.read(limit + 1)
    except (OSError, ValueError) as error:
        raise refusal(f"Cannot read {file}: {getattr(error, 'strerror', error)}. Check the path of {what}.") from None
    if len(data) > limit:
        size = f"{limit >> 20} MB" if limit >> 20 else f"{limit >> 10} KB"
        raise refusal(f"{file} is larger than {size}, the limit for {what}. Check that it is the right file.")
    return data
