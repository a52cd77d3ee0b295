"""Where to look for a good end when the user knows none."""

from collections.abc import Iterator, Sequence
from typing import Literal

_FIRST, _FACTOR = 8, 4  # commits back; a look costs one build, and the range that it adds two more
_RETREATS = 6  # looks between two that turned out differently

Look = Literal["same", "worse", "failed"]
"""An ancestor against the bad end. One that is better ends the looking."""


class LookBack:
    """Yields ever older ancestors. Then it looks where better ones may have been stepped over.

    That is before the first that is even worse than the bad end, and before the old ones that cannot be measured.
    """

    def __init__(self, ancestors: Sequence[str]) -> None:
        """`ancestors` start with the bad end."""
        self._ancestors = ancestors
        self._looks: dict[int, Look] = {0: "same"}
        self._distance = 0

    def saw(self, look: Look) -> None:
        """How the commit last yielded turned out."""
        self._looks[self._distance] = look

    @property
    def measured(self) -> list[int]:
        return sorted(distance for distance, look in self._looks.items() if distance and look != "failed")

    @property
    def reached_the_root(self) -> bool:
        return len(self._ancestors) - 1 in self.measured

    def __iter__(self) -> Iterator[str]:
        root = len(self._ancestors) - 1
        while self._distance < root:
            self._distance = min(max(self._distance * _FACTOR, _FIRST), root)
            yield self._ancestors[self._distance]
        for kind in ("worse", "failed"):
            for _ in range(_RETREATS):
                beyond = max(self.measured, default=0) if kind == "failed" else 0
                far = min((each for each, look in self._looks.items() if look == kind and each > beyond), default=0)
                near = max((each for each in self._looks if each < far), default=0)
                if far - near < 2:
                    break
                self._distance = (near + far) // 2
                yield self._ancestors[self._distance]
