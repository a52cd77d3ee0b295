"""Every setting, with its default and its checks. The command line overrides perfbisect.toml."""

import difflib
import os
import re
from collections.abc import Callable, Collection, Mapping
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from perfbisect.errors import SettingsError
from perfbisect.platforms import SHELL
from perfbisect.toml_file import BACKSLASHES, read_toml, texts_in
from perfbisect.topology import cpu_sets
from perfbisect_engine.cpus import parse_cpus

FILE_NAME = "perfbisect.toml"
_UNUSABLE = re.compile("[\0\ud800-\udfff]")
_LONGEST_CPUS = 8000  # characters; a list of 1,000 CPUs has half as many
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"(\d++(?:\.\d++)?)\s*+(ms|s|m|h|d)\s*+"


def expand_home(path: str) -> str:
    return os.path.expanduser(path)  # noqa: PTH111 (pathlib raises for an unknown user, where a shell leaves the name)


def _duration(value: object) -> object:
    if re.fullmatch(r"[\d.]+", value := str(value)):
        return value
    if not re.fullmatch(f"(?:{_DURATION_PART})+", value.strip()):
        raise ValueError("write a duration such as 2s, 5m or 1h30m")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION_PART, value))


def _share(value: object) -> object:
    """3%, or 0.03. A bare 3 could be either, so it is refused."""
    try:
        if isinstance(value, str) and value.strip().endswith("%"):
            return float(value.strip()[:-1]) / 100
        if float(str(value)) < 1:
            return value
    except ValueError:
        pass
    raise ValueError("write a percentage such as 3%, or a fraction such as 0.03")


def _cpus(value: object) -> object:
    if isinstance(value, str) and re.fullmatch(r"[a-z]+\d*", value):
        if value not in (sets := cpu_sets()):
            raise ValueError(f"write a mask, a list, or one of this machine's sets: {', '.join(sets)}")
        return sorted(sets[value])
    if len(str(value)) > _LONGEST_CPUS:
        raise ValueError("write a shorter list, with ranges such as 0-3")
    return parse_cpus(str(value)) if isinstance(value, str | int) else value


def _size(value: object) -> object:
    """A bare 20 would mean bytes, and so delete nearly every build."""
    if not re.fullmatch(r"0|\d{1,20}(\.\d+)?\s*([kmgt]i?b?|b)", str(value).strip(), re.IGNORECASE):
        raise ValueError("write a size such as 500MB or 20GB")
    return value


def _revision(value: object) -> object:
    if isinstance(value, float):
        raise ValueError("put the revision in quotes, or it is read as a number")
    return str(value) if isinstance(value, int | date) else value


def _words(value: object) -> object:
    """One string is split as a shell would; a list is taken word for word."""
    return SHELL.split(value) if isinstance(value, str) else value


def _names(value: object) -> object:
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list | tuple):
        return value
    return list(dict.fromkeys(name.strip() for item in items for name in str(item).split(",") if name.strip()))


def _environment(value: object) -> object:
    if isinstance(value, Mapping):
        value = [f"{name}={str(text).lower() if isinstance(text, bool) else text}" for name, text in value.items()]
    if not isinstance(value, list | tuple) or not all(re.match(r"[^\s=]+=", str(item)) for item in value):
        raise ValueError("write each variable as NAME=VALUE")
    return dict(item.split("=", 1) for item in value)


Duration = Annotated[float, BeforeValidator(_duration), Field(gt=0, allow_inf_nan=False)]
Words = Annotated[tuple[str, ...], BeforeValidator(_words)]
Size = Annotated[ByteSize, BeforeValidator(_size)]
Count = Annotated[int, Field(gt=0, lt=2**31)]
Length = Annotated[int, Field(ge=0, lt=2**31)]
Text = Annotated[str, Field(min_length=1)]
Place = Annotated[Text, AfterValidator(expand_home)]
File = Annotated[Path, AfterValidator(lambda path: Path(expand_home(str(path))))]
Revision = Annotated[Text, BeforeValidator(_revision)]


class _Table(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        alias_generator=lambda name: name.replace("_", "-"),
        populate_by_name=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _usable(cls, value: object, about: ValidationInfo) -> object:
        """What no program or no JSON can be given, and what pydantic would take for a number."""
        if isinstance(value, bool) and cls.model_fields[str(about.field_name)].annotation is not bool:
            raise ValueError("write a value, since this is no switch")
        if about.field_name != "nightly" and _UNUSABLE.search("".join(texts_in(value))):
            raise ValueError("write it in valid UTF-8 and without NUL; a symbolic link can stand for such a path")
        return value


class Nightly(_Table):
    branch: Revision | None = None
    site: Place | None = None
    baseline: Revision | None = None
    fetch: bool = True
    machine: Text | None = None
    notify: Text | None = None
    accepted: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()
    cache_limit: Size | None = None
    yardstick: bool = True
    workloads: dict[Text, dict[str, Any]] = {}
    """By name, the settings in which each differs from the others."""


class Settings(_Table):
    repo: Place = "."
    good: Revision | None = None
    bad: Revision = "HEAD"
    find: Literal["slowdown", "speedup"] = "slowdown"

    build: Text | None = None
    builder: Text | None = None
    build_flags: Words = ()
    cc: Place | None = None
    cxx: Place | None = None
    patch: File | None = None

    model: Place | None = None
    shape: File | None = None
    quant: Annotated[Text, BeforeValidator(lambda name: str(name).upper())] = "Q4_0"
    converter: Literal["revision", "builtin"] | None = None

    bench: Text | None = None
    protocol: Text | None = None
    bench_flags: Words = ()
    pattern: Text | None = None
    metric: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()
    n_prompt: Length = 512
    n_gen: Length = 128
    batch_size: Count = 512
    threads: Count | None = None
    cpus: Annotated[tuple[int, ...], BeforeValidator(_cpus), Field(min_length=1)] | None = None
    env: Annotated[dict[str, str], BeforeValidator(_environment)] = {}

    min_effect: Annotated[float, BeforeValidator(_share), Field(gt=0, lt=1)] = 0.03
    confidence: Annotated[float, BeforeValidator(_share), Field(gt=0.5, lt=1)] = 0.99
    budget: Duration = 7200
    timeout: Duration | None = None
    cache_limit: Size = ByteSize(20 * 10**9)
    cluster: Text | None = None
    group: Text | None = None
    json_file: Annotated[Place | None, Field(alias="json")] = None

    nightly: Nightly = Nightly()

    @model_validator(mode="before")
    @classmethod
    def _no_local_names(cls, given: Any) -> Any:
        if (
            isinstance(given, dict)
            and given.get("cluster")
            and str(given.get("cpus", "0"))[:1].isalpha()
            and given["cpus"]
        ):
            raise ValueError("With --cluster, give --cpus a mask or a list: a name would mean this machine's CPUs")
        return given

    @model_validator(mode="after")
    def _agree(self) -> Self:
        for first, second in EXCLUSIVE:
            if getattr(self, first) and getattr(self, second):
                raise ValueError(f"{option(first)} and {option(second)} exclude each other: give one of them")
        if self.group and not self.cluster:
            raise ValueError("--group chooses among the workers of a --cluster, and there is none")
        if self.n_prompt == self.n_gen == 0:
            raise ValueError("--n-prompt and --n-gen are both 0, which leaves nothing to measure")
        for metric, length in (("pp", "n_prompt"), ("tg", "n_gen")):
            if metric in self.metric and not getattr(self, length):
                raise ValueError(f"--metric {metric} needs {option(length)} above 0")
        return self


EXCLUSIVE = (
    ("model", "shape"),
    ("build", "builder"),
    ("build", "build_flags"),
    ("bench", "protocol"),
    ("bench", "bench_flags"),
)
_PATH_SETTINGS = ("repo", "patch", "model", "shape")
_NOT_OF_A_WORKLOAD = ("repo", "good", "bad", "find", "budget", "cache_limit", "json_file", "nightly")
ONLY_WHERE_OR_WHEN = {"good", "bad", "budget", "cache_limit", "json_file", "nightly", "cluster", "group"}
"""The settings that have no bearing on what a run measures."""
DEFAULT_WORKLOAD = "default"


def option(name: str) -> str:
    return "--" + name.replace("_", "-")


def find_file(repo: str) -> Path | None:
    """perfbisect.toml at the top of the repository, else in the current folder."""
    start = Path(expand_home(repo)).absolute()
    tops = [folder for folder in (start, *start.parents) if os.path.isdir(start) and (folder / ".git").exists()]  # noqa: PTH112
    for file in (folder / FILE_NAME for folder in (*tops[:1], Path.cwd())):
        if file.is_file():
            return file
        if (misnamed := file.with_name(f"{FILE_NAME}.txt")).is_file():  # Notepad adds that, and Explorer hides it
            raise SettingsError(f"{misnamed} ends in .txt. Rename it to {FILE_NAME}.")
    return None


def load(given: Mapping[str, Any], file: Path | None) -> Settings:
    """The settings of `file`, overridden by those `given` on the command line."""

    def where(*path: str) -> str:
        on_command_line = path[-1] in (given.get("nightly", {}) if path[1:] else given)
        return option(path[-1]) if on_command_line else f"{option('.'.join(path))[2:]} in {file}"

    return _combine(_read(file) if file else {}, given, where)


def workloads(settings: Settings) -> dict[str, Settings]:
    """The settings of each nightly workload. Its own outrank the shared ones."""
    shared = {name: getattr(settings, name) for name in settings.model_fields_set - {"nightly", "json_file"}}
    shared = {name: value for name, value in shared.items() if value is not None}
    found = {}
    for name, own in (settings.nightly.workloads or {DEFAULT_WORKLOAD: {}}).items():
        replaced = {one for pair in EXCLUSIVE for one, other in (pair, pair[::-1]) if other in own}
        kept = {key: value for key, value in shared.items() if key not in replaced}
        try:
            found[name] = _combine(kept, own, lambda key, *_: option(key)[2:])
        except SettingsError as error:
            raise SettingsError(f"In the workload {name!r}, {error}") from None
    return found


def _combine(under: Mapping[str, Any], over: Mapping[str, Any], where: Callable[..., str]) -> Settings:
    """`where` tells the user where a setting was given, from its path through the tables."""
    values = {**under, **over}
    if all(isinstance(each.get("nightly"), Mapping) for each in (under, over)):
        values["nightly"] = {**under["nightly"], **over["nightly"]}
    try:
        settings = Settings.model_validate(values)
        if "env" in under:
            return settings.model_copy(update={"env": Settings(env=under["env"]).env | settings.env})
        return settings
    except ValidationError as invalid:
        error = invalid.errors()[0]
        reason = error["msg"].removeprefix("Value error, ")
        if not error["loc"]:
            raise SettingsError(f"{reason}.") from None
        path = [str(part).replace("-", "_") for part in error["loc"][: 1 + (error["loc"][0] == "nightly")]]
        # Which part of a mistyped variable is its secret cannot be told.
        value = "wrong" if path == ["env"] else repr(error["input"])
        raise SettingsError(f"{where(*path)} is {value}: {reason[0].lower()}{reason[1:]}.") from None


def _read(file: Path) -> dict[str, Any]:
    values = _table(read_toml(file), Settings, str(file), file.parent)
    if isinstance(output := values.get("json"), str) and output != "-":
        values["json"] = str(file.parent / expand_home(output))
    if "nightly" in values:
        values["nightly"] = _nightly_table(values["nightly"], file)
    return values


def _nightly_table(table: object, file: Path) -> dict[str, Any]:
    values = _table(table, Nightly, f"[nightly] in {file}", file.parent)
    if isinstance(site := values.get("site"), str) and site:
        values["site"] = str(file.parent / expand_home(site))
    if not isinstance(named := values.get("workloads", {}), dict):
        raise SettingsError(f"In {file}, write each workload as a table: [nightly.workloads.NAME].")
    values["workloads"] = {
        name: _table(own, Settings, f"[nightly.workloads.{name}] in {file}", file.parent, _NOT_OF_A_WORKLOAD)
        for name, own in named.items()
    }
    return values


def _table(table: object, kind: type[_Table], title: str, folder: Path, barred: Collection[str] = ()) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise SettingsError(f"{title} must be a table of settings, under a heading in brackets.")
    known = [str(field.alias) for name, field in kind.model_fields.items() if name not in barred]
    for name in table:
        if name.replace("_", "-") not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"The settings are: {', '.join(known)}."
            if kind is not Settings and name.replace("-", "_") in Settings.model_fields:
                hint = "It belongs above the first table."
            elif name.replace("-", "_") in Nightly.model_fields:
                hint = "It belongs under [nightly]."
            raise SettingsError(f"{title} has no setting called {name!r}. {hint}")
    values = {name.replace("-", "_"): value for name, value in table.items()}
    # A path in the file is relative to the file. What is not there may be a URL or a Hugging Face id.
    for name in _PATH_SETTINGS:
        if isinstance(value := values.get(name), str) and re.search(r"[\0-\x1f]", value):
            raise SettingsError(f"{name} in {title} holds a control character. {BACKSLASHES}")
        if isinstance(value, str) and os.path.exists(path := folder / expand_home(value)):  # noqa: PTH110
            values[name] = str(path)
    return values
