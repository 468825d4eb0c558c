"""Frozen dataclasses as records: parsing them from plain values, and naming them by content."""

import hashlib
import json
from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter, ValidationError

from psod_core.errors import InputError


def digest(content: str | bytes) -> str:
    """SHA-256, in hex."""
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def fingerprint(*encoders: Any) -> str:
    """Identifies the features of some encoder configs. A pinned one may move, as to a folder."""
    fields = [asdict(encoder) for encoder in encoders]
    for encoder in fields:
        if encoder["source"]["revision"]:
            del encoder["source"]["repo"]
    return digest(json.dumps(fields, sort_keys=True))[:16]


def parse[T](kind: type[T], values: Any, source: object, error: type[InputError] = InputError) -> T:
    """Build a config from plain values, naming the first key that is unknown or of a wrong type."""
    try:
        return TypeAdapter(kind).validate_python(values, extra="forbid")
    except ValidationError as invalid:
        first = invalid.errors()[0]
        key = ".".join(map(str, first["loc"]))
        advice = f"correct `{key}` ({first['msg']})" if key else first["msg"]
        raise error(f"{source}: {advice}") from invalid
