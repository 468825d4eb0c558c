"""The English words in a label that choose among like things: side, size, colour and dress."""

import re
from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

from textsod.colours import COLOURS
from textsod.phrases import singulars
from textsod.prompts import tidy

Rule = Literal[
    "left", "right", "top", "bottom", "middle", "biggest", "smallest", "tallest", "shortest"
]
WORDS: dict[Rule, str] = {
    "left": "left(?:[- ]?most|[- ]hand)?",
    "right": "right(?:[- ]?most|[- ]hand)?",
    "top": "top(?:most)?|upper(?:most)?|highest",
    "bottom": "bottom(?:most)?|lowest",
    "middle": "middle|cent(?:re|er|ral)",
    "biggest": "bigge(?:r|st)|large(?:r|st)|big|large",
    "smallest": "smalle(?:r|st)|tiniest|small",
    "tallest": "talle(?:r|st)",
    "shortest": "shorte(?:r|st)",
}
_PLACE = "(?:on|to|at|in) (?:the )?(?:far )?(?:{})(?: side)?(?: of the (?:photo|picture|image))?"
_DRESS = re.compile(r"(.+?) (?:dressed in|wearing|in|with) (.+)")


@dataclass(frozen=True)
class Qualifier:
    """A label as a thing, and what picks among its instances: a rule, or else its looks."""

    thing: str
    phrase: str
    rule: Rule | None = None
    colour: str | None = None
    plural: bool = False
    dress: bool = False


def qualifier(label: str, nouns: Container[str]) -> Qualifier | None:
    """None for a label that has no such words, or that is one of `nouns`, as "top hat" is."""
    if (phrase := tidy(label)) in nouns:
        return None
    if re.match("(big|large|small) ", phrase) and not label.lower().lstrip().startswith("the "):
        return None  # "The small dog" is one of several, but "a small dog" is a kind.
    for rule, words in WORDS.items():
        for pattern in (f"(.+) {_PLACE.format(words)}", f"(?:far )?(?:{words}) (.+)"):
            if match := re.fullmatch(pattern, phrase):
                return Qualifier(match[1], phrase, rule, plural=_is_plural(match[1], nouns))
    first, _, rest = phrase.partition(" ")
    if match := _DRESS.fullmatch(phrase):
        colours = [word for word in match[2].split() if word in COLOURS]
        colour = colours[0] if len(colours) == 1 else None
        return Qualifier(match[1], phrase, colour=colour, dress=True)
    if first in COLOURS and rest and not {"and", *COLOURS} & set(rest.split()):
        return Qualifier(rest, phrase, colour=first)
    return None


def _is_plural(thing: str, nouns: Container[str]) -> bool:
    last = thing.split()[-1]
    regular = last not in nouns and any(singular in nouns for singular in singulars(last))
    return regular or last in ("people", "men", "women", "children")
