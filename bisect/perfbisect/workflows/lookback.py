"""Where to look for a good end when the user knows none."""

from collections.abc import Iterator, Sequence

_FIRST, _FACTOR = 8, 4  # commits back; a look costs one build, and the range that it adds two more
_RETREATS = 6  # looks between the oldest commit that worked and an older one that did not


class LookBack:
    """Yields ever older ancestors. If the oldest cannot be measured, it homes in on the oldest that can."""

    def __init__(self, ancestors: Sequence[str]) -> None:
        """`ancestors` start with the bad end."""
        self._ancestors = ancestors
        self._failures: set[int] = set()
        self._distance = 0

    def failed(self) -> None:
        """The commit last yielded cannot be measured."""
        self._failures.add(self._distance)

    @property
    def reached_the_root(self) -> bool:
        return len(self._ancestors) - 1 not in self._failures

    def __iter__(self) -> Iterator[str]:
        worked, root = 0, len(self._ancestors) - 1
        while self._distance < root:
            self._distance = min(max(self._distance * _FACTOR, _FIRST), root)
            yield self._ancestors[self._distance]
            worked = worked if self._distance in self._failures else self._distance
        for _ in range(_RETREATS):
            failing = min((distance for distance in self._failures if distance > worked), default=worked)
            if failing - worked < 2:
                return
            self._distance = (worked + failing) // 2
            yield self._ancestors[self._distance]
            worked = worked if self._distance in self._failures else self._distance
