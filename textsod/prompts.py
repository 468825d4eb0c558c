"""What the user typed, to a list of labels."""

import re
import unicodedata
from collections.abc import Iterable

from psod_core.errors import InputError

Text = str | Iterable[str] | None


def parse_labels(text: Text) -> list[str]:
    """A string is split at commas, and a list's items never are. Blank text gives no labels."""
    if text is None:
        return []
    if isinstance(text, str):
        text = re.split("[,\uff0c\u3001\u060c]", text)  # Latin, Chinese, Japanese and Arabic commas
    items = list(text) if isinstance(text, Iterable) else [text]
    for item in items:
        if not isinstance(item, str):
            raise InputError(f"text is a string or a list of strings, not {type(item).__name__}")
        if re.search("[\ud800-\udfff]", item):
            raise InputError(f"{item!a} isn't valid Unicode: check the terminal's encoding")
    return list(dict.fromkeys(item.strip() for item in items if tidy(item)))


def tidy(label: str) -> str:
    """A label as the text encoder's template takes it: "A  Cup." becomes "cup"."""
    phrase = " ".join(unicodedata.normalize("NFKC", label).lower().replace("_", " ").split())
    return re.sub("^(an?|the) ", "", phrase.strip(" .!?\"'\u201c\u201d\u3002"))
