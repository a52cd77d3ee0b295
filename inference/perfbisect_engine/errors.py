"""The one exception that bad input raises."""

import re

_KEPT = 500  # characters at each end of a long message


class EngineError(Exception):
    """The engine cannot do what was asked. The message names the cause and the next step."""

    def __init__(self, message: str) -> None:
        """A message can quote a damaged file, which must not flood the terminal or steer it."""
        message = re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda control: repr(control[0])[1:-1], message)
        super().__init__(message if len(message) <= 2 * _KEPT + 3 else f"{message[:_KEPT]}...{message[-_KEPT:]}")
