"""Taking a few of each name, so that common names don't crowd out rare ones."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator


def numbered[T](
    items: Iterable[T], name: Callable[[T], Hashable], most: int | None = None
) -> Iterator[tuple[int, T]]:
    """The first `most` items of each name, each with its number among those, from 1."""
    seen: Counter[Hashable] = Counter()
    for item in items:
        seen[key := name(item)] += 1
        if most is None or seen[key] <= most:
            yield seen[key], item


def in_turns[T](
    items: Iterable[T], name: Callable[[T], Hashable], most: int | None = None
) -> list[T]:
    """Those items, with every name's first before any name's second."""
    return [item for _, item in sorted(numbered(items, name, most), key=lambda pair: pair[0])]
