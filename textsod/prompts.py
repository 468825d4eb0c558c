"""What the user typed, to a list of labels."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Protocol

from psod_core.errors import InputError
from textsod.colours import COLOURS

Text = str | Iterable[str] | None
MOST_LABELS, LONGEST = 256, 1000  # Characters. The text encoder's own limit is tighter.
_COMMA = re.compile("[,;\r\n\uff0c\uff1b\u3001\u060c]")  # Latin, Chinese, Japanese and Arabic ones
_AND = re.compile(r"(\s(?:and|or|&|\+|und|et|y|e|и)\s|(?<=\w)[和与](?=\w))", re.I)
_WITH = re.compile(r"\b(with|in|wearing|holding|between)\b", re.IGNORECASE)
_ARTICLE = re.compile("^(an?|the|some|all(?: the)?|my) ")


class Lexicon(Protocol):
    """What is known of words."""

    def __contains__(self, phrase: object) -> bool:
        """Whether it is the name of one thing."""

    def describes(self, phrase: str) -> bool:
        """Whether it says what something is like, as "black" does, and names nothing."""


def parse_labels(text: Text, lexicon: Lexicon) -> list[str]:
    """A string is split at commas and "and", and a list's items never are. Blank text has none."""
    if text is None:
        return []
    if isinstance(text, str):
        labels = [label for item in _checked(_COMMA.split(text)) for label in _split(item, lexicon)]
    else:
        labels = _checked(text if isinstance(text, Iterable) else [text])
    return list(dict.fromkeys(_checked(labels)))


def _checked(items: Iterable[object]) -> list[str]:
    labels = []
    for item in items:
        if not isinstance(item, str):
            raise InputError(f"text is a string or a list of strings, not {type(item).__name__}")
        if len(item) > LONGEST:
            raise InputError(f"{item[:40]!a}… is longer than {LONGEST} characters: use fewer words")
        if re.search("[\ud800-\udfff]", item):
            raise InputError(f"{item!a} isn't valid Unicode: check the terminal's encoding")
        labels += [item.strip()] if tidy(item) else []
        if len(labels) > MOST_LABELS:
            raise InputError(f"there are more than {MOST_LABELS} labels: ask for fewer at a time")
    return labels


def _split(item: str, lexicon: Lexicon) -> Iterator[str]:
    """Two things are in "cat and dog", and one in "black and white cat" or "man in hat and tie"."""
    if tidy(item) in lexicon:
        yield item
        return
    label, *rest = _AND.split(re.sub("^(and|or|&) ", "", item, flags=re.IGNORECASE))
    for joint, after in zip(rest[::2], rest[1::2], strict=True):
        if _one_thing(tidy(label), tidy(after), lexicon):
            label += joint + after
        else:
            yield label
            label = after
    yield label


def _one_thing(before: str, after: str, lexicon: Lexicon) -> bool:
    if not before or not after or (_WITH.search(before) and not _WITH.search(after)):
        return True
    if lexicon.describes(before) or lexicon.describes(after):
        return True
    # Adjectives that meet, as in "small black and white cat". "Orange" may be one too.
    last, first = before.split()[-1], after.split()[0]
    return (
        first != after
        and all(w in COLOURS or lexicon.describes(w) for w in (last, first))
        and not _WITH.search(after)
    )


def tidy(label: str) -> str:
    """A label as the text encoder's template takes it: "A  Cup." becomes "cup"."""
    phrase = unicodedata.normalize("NFKC", re.sub("[\ufeff\u200b\0]", "", label))
    phrase = " ".join(phrase.lower().replace("_", " ").split())
    return _ARTICLE.sub("", phrase.strip(" .!?\"'\u2018\u2019\u201c\u201d\u3002"))
