"""The command that gives a result again."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any

from perfbisect.platforms import SHELL
from perfbisect.redaction import HIDDEN, redact, redact_variable
from perfbisect.settings import ONLY_WHERE_OR_WHEN, Settings, option

Options = Mapping[str, Sequence[str]]
"""For each setting, its values as a user would type them."""


@dataclass(frozen=True)
class Request:
    command: str = "start"
    arguments: Sequence[str] = ()
    options: Options = field(default_factory=dict)

    @classmethod
    def of(cls, command: str, settings: Settings, *arguments: str, **more: Sequence[str]) -> "Request":
        """With every setting that is not at its default, wherever it was given."""
        chosen = settings.model_dump(exclude=ONLY_WHERE_OR_WHEN, exclude_defaults=True)
        options = {**more} | {name: _typed(name, value) for name, value in chosen.items() if name not in more}
        return cls(command, arguments, options).redacted()

    def redacted(self) -> "Request":
        given = [each.partition("=") for each in self.options.get("env", ())]  # a sweep repeats names
        variables = {name: value for name, _, value in given}
        safe = partial(redact, commands=[*self.arguments, *chain(*self.options.values())], variables=variables)
        options = {name: list(map(safe, values)) for name, values in self.options.items() if values}
        if variables:
            options["env"] = [
                name + sign + (value and safe(redact_variable(name, value))) for name, sign, value in given
            ]
        return Request(self.command, list(map(safe, self.arguments)), options)

    def __str__(self) -> str:
        return SHELL.join(["perfbisect", self.command, *self.arguments, *option_words(self.options)])

    @property
    def has_blanks(self) -> bool:
        """Whether a secret, a name or a home path was taken out, so that it will not run as it stands."""
        return bool(re.search(rf"[= ]{re.escape(HIDDEN)}|(?<![^\W_])(USER|HOST)(?![^\W_])|(?<!\w)~/", str(self)))


def option_words(options: Options) -> Iterator[str]:
    for name, values in options.items():
        for value in values:
            yield from [f"{option(name)}={value}"] if value[:1] in "-" else [option(name), value]


def _typed(name: str, value: Any) -> list[str]:
    if name == "env":
        return [f"{variable}={text}" for variable, text in value.items()]
    if name == "metric":
        return list(value)
    if name == "cpus":
        return [",".join(map(str, value))]
    if name == "min_effect":
        return [f"{value * 100:g}%"]
    return [SHELL.join(value) if isinstance(value, tuple) else str(value)]
