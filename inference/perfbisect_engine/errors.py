"""The one exception that bad input raises."""


class EngineError(Exception):
    """The engine cannot do what was asked. The message names the cause and the next step."""
