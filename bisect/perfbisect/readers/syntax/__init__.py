"""Lines -> records, whatever they mean. Any line may belong to something else, such as a log."""

from collections.abc import Mapping

Record = Mapping[str, str]
"""A JSON object, an SQL row or a table row: the text of each value, under its name in lower case."""
