"""Choosing the one route by which every revision of a job gets its model file."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from perfbisect.errors import RevisionFailed, UserError
from perfbisect.lab.cache import key_of
from perfbisect.lab.history import Checkouts
from perfbisect.lab.home import Home
from perfbisect.lab.models.files import ModelFile
from perfbisect.lab.models.maker import Maker, Route
from perfbisect.lab.models.revision import Revision
from perfbisect.lab.models.sources import Ready, Say, open_source
from perfbisect.settings import Settings
from perfbisect_engine.weights import quants
from perfbisect_engine.weights.container import checked_parts, is_gguf
from perfbisect_engine.weights.files import WeightsError

_CONVERTERS = {"revision": "each revision's own converter", "builtin": "perfbisect's GGUF writer"}
_QUANTIZERS = {
    "revision": " and quantised to {quant} by each revision's quantiser",
    "converter": ", straight to {quant}",
    "none": ", in the type that it chooses: it does not offer {quant}",
}


class Models:
    """Making one checks --model, --shape and --quant, and raises UserError for a bad one."""

    key: str
    """Identifies the weights, the quantisation and the converter setting, by content."""
    description: str
    wants_quantizer: bool

    def __init__(self, settings: Settings, checkouts: Checkouts, home: Home, say: Say) -> None:
        self._settings, self._patch, self._say = settings, checkouts.patch_digest, say
        self._decisions = home.shelf("model-routes")
        self.route: Route | None = None
        try:
            quants.check_known(settings.quant)
            self._source = source = open_source(settings, home, say)
            if isinstance(source, Ready):
                self.key, self.description, self.wants_quantizer = source.file.digest, source.name, False
                return
            self._maker = Maker(source, settings, checkouts, home, say)
            if settings.model and settings.converter == "builtin":
                self._maker.conversion()  # otherwise a revision's converter may read what ours cannot
        except WeightsError as error:
            raise UserError(str(error)) from None
        self.key = key_of(source.digest, settings.quant, settings.converter)
        self.description = f"{source.name}, {settings.quant}"
        self.wants_quantizer = settings.quant not in quants.FLOATS

    @property
    def fixed_file(self) -> ModelFile | None:
        """The user's ready file, which every revision loads. None where files are converted."""
        return self._source.file if isinstance(self._source, Ready) else None

    @property
    def originals(self) -> tuple[str, str, list[Path]] | None:
        """What --model names, for another machine: a key, the name of the file or folder, and the files."""
        source = self._source
        if isinstance(source, Ready):
            return key_of(source.file.digest, source.name), source.name, checked_parts(source.file.path)
        if not self._settings.model:
            return None
        checkpoint = source.open()
        return key_of(source.digest, source.name), source.name, [*checkpoint.shards, *checkpoint.companions]

    @property
    def expected_bytes(self) -> int:
        """About the size of the file that a revision will load."""
        if isinstance(self._source, Ready):
            return self._source.file.path.stat().st_size
        bits = int((re.findall(r"\d+", self._settings.quant) or [16])[0])  # of a weight, without its block's scale
        return int(self._source.f16_bytes * (bits + 0.5 * (bits <= 8)) / 16)

    def choose_route(self, ends: Sequence[Revision]) -> str:
        """Take the first route that works at all `ends`, and say which. The same ends always get the same route."""
        key = key_of(self.key, self._patch, sorted((end.sha, bool(end.quantizer)) for end in ends))
        if isinstance(self._source, Ready):
            self._decisions.obtain(key, lambda _: self._try_ready(ends))
            ignored = ", so --quant does not apply" if "quant" in self._settings.model_fields_set else ""
            return f"Every revision loads {self._source.name} as it is{ignored}."
        _, decision = self._decisions.obtain(key, lambda _: self._decide(ends))
        self.route = Route(**decision["route"])
        return str(decision["sentence"])

    def file_for(self, revision: Revision) -> ModelFile:
        """Raises RevisionFailed rather than take another route, whose file could show as a change of speed."""
        if self.fixed_file:
            return self.fixed_file
        assert self.route, "choose_route comes first"
        return self._maker.make(self.route, revision)

    def _try_ready(self, ends: Sequence[Revision]) -> dict[str, Any]:
        for end in ends:
            with _at(end, ". If it cannot load this file, give --model the original weights"):
                self._try(end, self.file_for(end))
        return {}

    def _decide(self, ends: Sequence[Revision]) -> dict[str, Any]:
        failures: dict[str, RevisionFailed] = {}
        for route in self._routes(ends):
            try:
                self._prove(route, ends)
            except RevisionFailed as failure:
                failures[route.converter] = failure
                continue
            how = _CONVERTERS[route.converter] + _QUANTIZERS[route.quantizer].format(quant=self._settings.quant)
            why = ""
            if route.converter == "builtin" and failures:
                why = f" The revisions' own converters are not used: {failures['revision'].reason}."
            return {"route": asdict(route), "sentence": f"The model is converted by {how}.{why}"}
        reasons = "; ".join(f"with {_CONVERTERS[name]}, {failure.reason}" for name, failure in failures.items())
        shown = max(reversed(failures.values()), key=lambda failure: failure.log is not None)
        raise RevisionFailed(f"no model file works: {reasons}", shown.log, shown.sha)

    def _routes(self, ends: Sequence[Revision]) -> list[Route]:
        if self.wants_quantizer and all(end.quantizer for end in ends):
            routes = [Route("revision", "revision"), Route("builtin", "revision")]
        else:
            routes = [Route("revision", "converter"), Route("revision", "none"), Route("builtin", "converter")]
        return [route for route in routes if self._settings.converter in (None, route.converter)]

    def _prove(self, route: Route, ends: Sequence[Revision]) -> None:
        """The cheap checks come first at all ends, because converting a large model takes minutes."""
        if route.converter == "revision":
            for end in ends:
                with _at(end):
                    self._maker.converters(route, end)
        files = []
        for end in ends:
            with _at(end):
                files.append(self._maker.make(route, end))
                self._try(end, files[-1])
        ours_is_better = self._settings.converter is None and self._settings.quant != "F16"
        if route.quantizer == "none" and ours_is_better and all(is_gguf(file.path) for file in files):
            raise RevisionFailed(f"they do not write {self._settings.quant}, and not every end has a quantiser")

    def _try(self, end: Revision, file: ModelFile) -> None:
        self._say(f"Trying the model on {end.name}")
        end.try_model(file.path)


@contextmanager
def _at(end: Revision, advice: str = "") -> Iterator[None]:
    try:
        yield
    except RevisionFailed as failure:
        raise RevisionFailed(f"at {end.name}, {failure.reason}{advice}", failure.log, end.sha) from None
