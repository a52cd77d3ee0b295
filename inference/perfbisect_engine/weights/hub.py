"""Original weights by their Hugging Face id."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import (
    errors,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.utils.tqdm import disable_progress_bars

from perfbisect_engine.weights.checkpoint import COMPANIONS, CONFIG, INDEX, Checkpoint
from perfbisect_engine.weights.files import WeightsError


class NoAccess(WeightsError):
    """The hub does not have the model, or does not give it to this user."""


def cached(model_id: str) -> Checkpoint | None:
    """A complete copy in the user's Hugging Face cache. It needs no network, and does not change under a job."""
    with contextlib.suppress(WeightsError, errors.HFValidationError):
        if isinstance(config := try_to_load_from_cache(model_id, CONFIG), str):
            checkpoint = Checkpoint(Path(config).parent)
            return checkpoint if checkpoint.has_tokenizer else None
    return None


def download(model_id: str, check_config: Callable[[Path], object]) -> Checkpoint:
    """`check_config` can refuse the model before its gigabytes are fetched."""
    disable_progress_bars()  # they would tear the caller's display
    try:
        get_hf_file_metadata(hf_hub_url(model_id, CONFIG))  # fails at once offline, where a download retries for 20 s
        config = Path(hf_hub_download(model_id, CONFIG))
        check_config(config)
        # The weights come last, so that a copy which has them is complete.
        for patterns in ([*COMPANIONS, INDEX], ["model*.safetensors"]):
            snapshot_download(model_id, revision=config.parent.name, allow_patterns=patterns)
    except WeightsError:
        raise
    except Exception as error:  # the hub's client passes on the errors of whichever HTTP library it uses
        raise _explained(model_id, error) from None
    return Checkpoint(config.parent)


def _explained(model_id: str, error: Exception) -> WeightsError:
    response = getattr(error, "response", None)
    if isinstance(error, errors.GatedRepoError):
        return NoAccess(f"{model_id} is gated. Accept its terms on huggingface.co and run `hf auth login`.")
    if isinstance(error, errors.EntryNotFoundError) and not isinstance(error, errors.LocalEntryNotFoundError):
        return WeightsError(
            f"Hugging Face has no {CONFIG} for {model_id}. Name a model's original weights, or download a GGUF file."
        )
    refused = getattr(response, "status_code", None) in (401, 403, 404)
    if refused or isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return NoAccess(
            f"{model_id} is not a path here, and Hugging Face has no such model or denies access to it. "
            "Check the spelling, or run `hf auth login`."
        )
    reason = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
    return WeightsError(
        f"{model_id} is not a path here, and cannot be downloaded from Hugging Face ({reason}). "
        "Check the connection, or name a local folder."
    )
