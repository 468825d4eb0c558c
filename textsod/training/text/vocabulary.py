"""The names in the training data: how else each is said, and which is a kind of which."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from psod_core.errors import InputError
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

    def is_a(self, other: Concept) -> bool:
        """True of a beagle and a dog, and of two names for one thing."""
        return bool(self.ancestry & other.senses)


def build_vocabulary(names: Mapping[str, str], wording: Wording) -> dict[str, Concept]:
    """A concept for each kind, and each name, which comes with its supercategory or "".

    Without WordNet, a name is a kind of its supercategory alone.
    """
    wordnet = WordNet(wording.wordnet) if wording.wordnet else None
    kept_back = _rows(wording.held_out)
    held_out = {cell for cells in kept_back.values() for cell in cells} - kept_back.keys()
    paraphrases = _rows(wording.paraphrases)
    unnamed = {wordnet.sense(key) for key in wording.saliency_only} if wordnet else set()

    vocabulary = {}
    for name in sorted({*names, *wording.kinds}):
        concept = _concept(name, wording, wordnet)
        phrases = dict.fromkeys([*concept.phrases, *paraphrases.get(tidy(name), [])])
        kept = tuple(phrase for phrase in phrases if phrase not in held_out)
        if kept and not (WORDNET_ID.fullmatch(name) and concept.ancestry & unnamed):
            vocabulary[name] = replace(concept, phrases=kept)

    # Where a data set sorts its names into kinds, it overrules WordNet on those kinds.
    theirs = {k: vocabulary[k].senses for k in wording.kinds if k in names.values()}
    for name, kind in names.items():
        if kind and name in vocabulary and name not in theirs:
            ancestry = vocabulary[name].ancestry.difference(*theirs.values())
            vocabulary[name] = replace(
                vocabulary[name], ancestry=ancestry.union(theirs.get(kind, ()))
            )
    return _without(vocabulary, wording.left_out)


def _concept(name: str, wording: Wording, wordnet: WordNet | None) -> Concept:
    is_id = WORDNET_ID.fullmatch(name)
    phrases = imagenet_lemmas(name)[:1] if is_id else [name]
    senses, ancestry = [name], {name}
    if wordnet and phrases:
        found = wordnet.senses(phrases[0])
        if is_id:  # Offsets shift a little between builds of WordNet.
            found = sorted(found, key=lambda synset: abs(int(synset) - int(name[1:])))
        given = (wording.senses | wording.kinds).get(name, [])
        if found := [wordnet.sense(key) for key in given] or found[:1]:
            senses, ancestry = found, wordnet.ancestry(found[0])
            if name not in wording.kinds:  # Capitals mostly mark Latin names and brands.
                synonyms = filter(str.islower, wordnet.lemmas(found[0])[:SYNONYMS])
                phrases += [*synonyms, wordnet.gloss(found[0])]
    return Concept(tuple(map(tidy, phrases)), frozenset(senses), frozenset(ancestry))


def _without(vocabulary: dict[str, Concept], names: list[str]) -> dict[str, Concept]:
    """Less these names, whatever is a kind of them, and every phrase that holds one."""
    if unknown := [name for name in names if name not in vocabulary]:
        raise InputError(f"wording.left_out has {unknown[0]!r}, which no data set names")
    gone = [vocabulary[name] for name in names]
    said = {phrase for concept in gone for phrase in concept.phrases}
    kept = {}
    for name, concept in vocabulary.items():
        phrases = tuple(
            phrase
            for phrase in concept.phrases
            if phrase not in said and not any(f" {word} " in f" {phrase} " for word in names)
        )
        if phrases and not any(concept.is_a(other) for other in gone):
            kept[name] = replace(concept, phrases=phrases)
    return kept


def _rows(path: Path | None) -> dict[str, list[str]]:
    """The other cells of a CSV file's rows, by the first."""
    rows: dict[str, list[str]] = {}
    if path:
        try:
            with path.open(encoding="utf-8-sig", newline="") as file:
                cells = [[tidy(cell) for cell in row if cell.strip()] for row in csv.reader(file)]
        except (UnicodeDecodeError, csv.Error) as error:
            raise InputError(f"{path} isn't UTF-8 CSV: save it as that") from error
        for name, *phrases in filter(None, cells):
            rows.setdefault(name, []).extend(phrases)
        if rows and not any(rows.values()):
            raise InputError(f"{path} has one cell in each row: put commas between the phrases")
    return rows
