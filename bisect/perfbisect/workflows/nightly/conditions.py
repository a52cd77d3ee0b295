"""What a night was measured under."""

from perfbisect.lab.cache import key_of
from perfbisect.lab.kit import Kit
from perfbisect.settings import ONLY_WHERE_OR_WHEN

TOOLS, SETTINGS = "build tools", "settings"
_NO_BEARING = ONLY_WHERE_OR_WHEN | {"repo", "find", "timeout", "min_effect", "confidence"}
_KNOWN_BY_CONTENT = {"model", "shape", "patch", "cc", "cxx"}


def conditions(kit: Kit) -> dict[str, str]:
    """All but the commit that bears on a rate. The last two are digests."""
    settings = kit.settings
    chosen = settings.model_dump(exclude=_NO_BEARING | _KNOWN_BY_CONTENT, exclude_defaults=True)
    return kit.machine.facts | {
        "compiler": kit.toolchain.description or "none",
        TOOLS: kit.toolchain.key,
        SETTINGS: key_of(chosen, kit.outside_digests, kit.checkouts.patch_digest, kit.models and kit.models.key),
    }
