"""The names in the training data: how else each is said, and which is a kind of which."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass

from textsod.datasets.folders import WORDNET_ID
from textsod.prompts import tidy
from textsod.training.recipe import Wording
from textsod.training.text.wordnet import WordNet, imagenet_lemmas

SYNONYMS = 3


@dataclass(frozen=True)
class Concept:
    """One thing that a prompt can mean."""

    phrases: tuple[str, ...]  # Its usual name comes first.
    senses: frozenset[str]
    ancestry: frozenset[str]  # Its main sense, and all that this is a kind of.

    def is_a(self, other: "Concept") -> bool:
        """True of a beagle and a dog, and of two names for one thing."""
        return bool(self.ancestry & other.senses)


def build_vocabulary(names: Iterable[str], wording: Wording) -> dict[str, Concept]:
    """A concept for each name and kind. Without WordNet, each name stands alone."""
    wordnet = WordNet(wording.wordnet) if wording.wordnet else None
    held_out: set[str] = set()
    if wording.held_out:
        with wording.held_out.open(encoding="utf-8-sig", newline="") as file:
            rows = [[tidy(cell) for cell in row] for row in csv.reader(file) if row]
        held_out = {cell for row in rows for cell in row} - {row[0] for row in rows}
    given = wording.senses | wording.kinds
    unnamed = {wordnet.sense(key) for key in wording.saliency_only} if wordnet else set()

    vocabulary = {}
    for name in sorted({*names, *wording.kinds}):
        is_id = WORDNET_ID.fullmatch(name)
        phrases = imagenet_lemmas(name)[:1] if is_id else [name]
        senses, ancestry = [name], {name}
        if wordnet and phrases:
            found = wordnet.senses(phrases[0])
            if is_id:  # Offsets shift a little between builds of WordNet.
                found = sorted(found, key=lambda synset: abs(int(synset) - int(name[1:])))
            if found := [wordnet.sense(key) for key in given.get(name, [])] or found[:1]:
                senses, ancestry = found, wordnet.ancestry(found[0])
                if name not in wording.kinds:  # Capitals mostly mark Latin names and brands.
                    synonyms = filter(str.islower, wordnet.lemmas(found[0])[:SYNONYMS])
                    phrases += [*synonyms, wordnet.gloss(found[0])]
        kept = [phrase for phrase in dict.fromkeys(map(tidy, phrases)) if phrase not in held_out]
        if kept and not (is_id and ancestry & unnamed):
            vocabulary[name] = Concept(tuple(kept), frozenset(senses), frozenset(ancestry))
    return vocabulary
