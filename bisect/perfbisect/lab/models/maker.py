"""Making a revision's model file by a given route."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from perfbisect.errors import RevisionFailed, UserError
from perfbisect.lab.cache import digest_of, key_of
from perfbisect.lab.history import Checkouts
from perfbisect.lab.home import Home
from perfbisect.lab.hosts.process import Cancelled
from perfbisect.lab.models.converters import Converter, find_converters
from perfbisect.lab.models.environments import Environments
from perfbisect.lab.models.files import Files, ModelFile
from perfbisect.lab.models.revision import Revision, quantize
from perfbisect.lab.models.sources import Say, Weights
from perfbisect.settings import Settings
from perfbisect_engine import weights as engine_weights
from perfbisect_engine.weights.checkpoint import CONFIG
from perfbisect_engine.weights.files import WeightsError, read_json

if TYPE_CHECKING:
    from perfbisect_engine.weights.convert import Conversion

_DRAFT_TYPE = "F16"  # every quantiser reads it
_SPACE = {"F32": 2.0, "F16": 1.0, "BF16": 1.0}  # relative to F16
_QUANTISED_SPACE = 0.55  # of the largest, Q8_0


@dataclass(frozen=True)
class Route:
    converter: Literal["revision", "builtin"]
    quantizer: Literal["revision", "converter", "none"]
    """Who applies --quant. Each chooses other types for some tensors, so a job keeps to one."""


class Maker:
    def __init__(self, weights: Weights, settings: Settings, checkouts: Checkouts, home: Home, say: Say) -> None:
        self._weights, self._quant, self._checkouts, self._say = weights, settings.quant, checkouts, say
        self._files = Files(home)
        self._allow_heavy = settings.converter == "revision"
        self._environments = Environments(home.shelf("model-environments"), self._allow_heavy)
        self._scratch = home.shelf("model-work").root
        self._found: dict[str, list[Converter]] = {}
        self._failed: dict[str, RevisionFailed] = {}  # by recipe; not on disk, since the cause may pass

    def make(self, route: Route, revision: Revision) -> ModelFile:
        if route.quantizer == "revision" and not revision.quantizer:
            raise RevisionFailed("it has no quantiser, and another's file would not be comparable")
        if route.converter == "builtin":
            return self._builtin(route, revision)
        job = (self._weights.digest, self._quant, route, self._allow_heavy, self._checkouts.patch_digest)
        shortcut = key_of(job, revision.sha, revision.quantizer_id)  # spares a resumed job the checkout
        if not (file := self._files.find(shortcut)):
            file = self._own(route, revision)
            self._files.remember(shortcut, file.digest)
        return file

    def converters(self, route: Route, revision: Revision) -> list[Converter]:
        """Those of the revision's converters that are worth running; at least one."""
        if revision.sha not in self._found:
            model_type = str(read_json(self._weights.open().folder / CONFIG).get("model_type"))
            self._scratch.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
                self._checkouts.write(revision.sha, Path(folder))
                self._found[revision.sha] = find_converters(Path(folder), model_type)
        usable, failures = [], []
        for converter in self._found[revision.sha]:
            try:
                self._environments.check(converter.script.packages, converter.pins)
                if route.quantizer == "converter" and not converter.type_option(self._quant):
                    raise RevisionFailed(f"it does not offer {self._quant}")
                usable.append(converter)
            except RevisionFailed as failure:
                failures.append(converter.cannot_run(failure))
        if not usable:
            raise failures[0] if failures else RevisionFailed("it has no converter")
        return usable

    def conversion(self) -> "Conversion":
        """Our own writer. Raises WeightsError if it cannot read these weights."""
        from perfbisect_engine.weights.convert import Conversion

        return Conversion(self._weights.open())

    def _own(self, route: Route, revision: Revision) -> ModelFile:
        converters = self.converters(route, revision)
        failures = []
        for converter in converters:

            def convert(out: Path, quant: str, converter: Converter = converter) -> None:
                self._say(f"Converting the model with {converter.name} of {revision.name}")
                converter.run(self._weights.open(), out, quant, self._environments, revision.shell)

            try:
                file = self._produce(converter.key, convert, route, revision)
                if converter is not converters[-1]:
                    revision.try_model(file.path)
                return file
            except RevisionFailed as failure:
                failures.append(failure)
        first = failures[0]
        if not self._allow_heavy and (heavy := next((c for c in self._found[revision.sha] if c.heavy), None)):
            raise RevisionFailed(f"{first.reason} ({heavy.name} is tried only with --converter revision)", first.log)
        raise first

    def _builtin(self, route: Route, revision: Revision) -> ModelFile:
        def convert(out: Path, quant: str) -> None:
            def stop_if_cancelled() -> None:
                if revision.shell.cancel.is_set():
                    raise Cancelled

            self._say(f"Converting the model to {quant}")
            try:
                self.conversion().write(out, quant, stop_if_cancelled)
            except WeightsError as error:
                raise RevisionFailed(str(error).rstrip(".")) from None
            except OSError as error:
                raise UserError(f"Cannot write the model to {out.parent}: {error}. Check that disk.") from None

        return self._produce(
            digest_of(sorted(Path(engine_weights.__file__).parent.glob("*.py"))), convert, route, revision
        )

    def _produce(self, key: str, convert: Callable[[Path, str], None], route: Route, revision: Revision) -> ModelFile:
        """Convert once for each converter `key`, and quantise once for each result and quantiser."""
        quant = self._quant if route.quantizer == "converter" else _DRAFT_TYPE
        converted = key_of(self._weights.digest, key, quant)
        if route.quantizer != "revision":
            return self._obtain(converted, lambda out: convert(out, quant), quant)

        def quantised(draft: str | None) -> str:
            return key_of(draft, revision.quantizer_id or revision.sha, self._quant)

        def run_quantizer(out: Path) -> None:
            self._say(f"Quantising the model to {self._quant} with {revision.name}")
            quantize(revision, draft.path, out, self._quant)

        if file := self._files.find(quantised(self._files.digest(converted))):
            return file
        with self._files.lock:
            draft = self._obtain(converted, lambda out: convert(out, quant), quant, draft=True)
            return self._obtain(quantised(draft.digest), run_quantizer, self._quant)

    def _obtain(self, recipe: str, make: Callable[[Path], None], quant: str, draft: bool = False) -> ModelFile:
        if recipe in self._failed:
            raise self._failed[recipe]
        space = int(self._weights.f16_bytes * _SPACE.get(quant, _QUANTISED_SPACE))
        try:
            return self._files.obtain(recipe, make, space, draft)
        except RevisionFailed as failure:
            self._failed[recipe] = failure
            raise
