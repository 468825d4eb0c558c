"""A bounded store of encoded photos, for the programs that keep them between requests."""

from collections.abc import Callable
from threading import Lock

from cachetools import TTLCache

PIXELS, SECONDS = 400_000_000, 3600


class Shelf[T]:
    """Keeps `count` things, or fewer if their photos are large. The longest unused goes first."""

    def __init__(self, count: int, pixels: Callable[[T], int]) -> None:
        self._lock = Lock()
        self._things: TTLCache[str, T] = TTLCache(
            PIXELS,
            SECONDS,
            getsizeof=lambda thing: min(max(pixels(thing), PIXELS // count), PIXELS),
        )

    def put(self, key: str, thing: T) -> None:
        """Store it, or replace what had this key."""
        with self._lock:
            self._things[key] = thing

    def get(self, key: str) -> T | None:
        """Using a thing keeps it for longer."""
        with self._lock:
            if (thing := self._things.get(key)) is not None:
                self._things[key] = thing
            return thing

    def drop(self, key: str) -> bool:
        """Whether it was there."""
        with self._lock:
            self._things.expire()
            return self._things.pop(key, None) is not None
