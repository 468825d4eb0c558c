"""The little of WordNet's noun database that training uses."""

import re
from pathlib import Path

from timm.data import ImageNetInfo

from psod_core.errors import InputError


def imagenet_lemmas(wordnet_id: str) -> list[str]:
    """The names of an id such as "n02084071", or none if ImageNet doesn't have it."""
    try:
        return _IMAGENET.label_name_to_description(wordnet_id).split(", ")
    except KeyError:
        return []


_IMAGENET = ImageNetInfo("imagenet-21k-goog")


class WordNet:
    """Synsets, named by their offsets in data.noun."""

    def __init__(self, folder: Path) -> None:
        if not (folder / "data.noun").is_file():
            raise InputError(f"{folder} has no data.noun: set wording.wordnet to WordNet's files")
        index, data = (
            [line for line in (folder / name).read_text("latin-1").splitlines() if line[0] != " "]
            for name in ("index.noun", "data.noun")
        )
        self._senses = {row[0]: row[-int(row[2]) :] for row in map(str.split, index)}
        self._lines = {line[:8]: line for line in data}

    def senses(self, lemma: str) -> list[str]:
        """Most common first."""
        return self._senses.get(lemma.lower().replace(" ", "_"), [])

    def sense(self, key: str) -> str:
        """The synset of a key such as "mouse.4"."""
        lemma, _, number = key.rpartition(".")
        try:
            return self.senses(lemma)[int(number) - 1]
        except (IndexError, ValueError) as error:
            raise InputError(f"WordNet has no sense {key!r}: write it as lemma.number") from error

    def ancestry(self, synset: str) -> set[str]:
        """The synset and all that it is a kind of."""
        parents = re.findall(r" @ (\d{8}) n", self._lines[synset])
        return {synset}.union(*map(self.ancestry, parents))

    def lemmas(self, synset: str) -> list[str]:
        """Its names."""
        row = self._lines[synset].split()
        return [word.replace("_", " ") for word in row[4 : 4 + 2 * int(row[3], 16) : 2]]

    def gloss(self, synset: str) -> str:
        """The start of its definition, as a phrase that follows "a"."""
        clause = re.sub(r"\(.*?\)", "", self._lines[synset].partition("| ")[2])
        clause = re.sub(r"^(any of (several|various|numerous)?|an?|the) ", "", clause.strip())
        return " ".join(re.split("[;:]", clause)[0].split()[:12])
