"""Writing that an interruption can't leave half done."""

import uuid
from pathlib import Path


def is_stream(path: Path) -> bool:
    """Whether it is a device or a pipe."""
    return path.is_char_device() or path.is_fifo()


def write_atomically(path: Path, content: bytes) -> None:
    """Afterwards `path` holds all of `content`, or whatever it held before."""
    # A device or a pipe has to stay what it is, and an object store's writes are atomic already.
    if is_stream(path) or not isinstance(path, Path):
        path.write_bytes(content)
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        unfinished.write_bytes(content)
        unfinished.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        unfinished.unlink(missing_ok=True)
