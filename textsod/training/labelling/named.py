"""Photos that have a name and no mask, and which of them to label."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from timm.data import ImageNetInfo
from tqdm import tqdm

from psod_core.errors import InputError
from psod_core.records import digest
from textsod.datasets.folders import WORDNET_ID, pictures
from textsod.phrases import Phrases
from textsod.training.text.wordnet import imagenet_lemmas


class Named(NamedTuple):
    """A photo, and its name or WordNet id."""

    path: Path
    name: str

    @property
    def phrase(self) -> str:
        """The name in words."""
        lemmas = imagenet_lemmas(self.name) if WORDNET_ID.fullmatch(self.name) else []
        return (lemmas or [self.name])[0]


def find_named(folders: Sequence[Path], classes: Path | None = None) -> list[Named]:
    """In a shuffled order that is always the same.

    A photo is named by `classes`, a WordNet id that starts its file's name, or else its folder.
    """
    listed, photos = _read_classes(classes) if classes else {}, []
    for folder in folders:
        if not (paths := pictures(folder)):
            raise InputError(f"{folder} isn't a folder with photos")
        for path in paths:
            synset = WORDNET_ID.match(path.stem)
            plain = path.resolve().parent.name.replace("_", " ").lower()
            photos.append(Named(path, listed.get(path.stem) or (synset[0] if synset else plain)))
    return sorted(photos, key=lambda photo: digest(f"{photo.name} {photo.path.name}"))


def _read_classes(path: Path) -> dict[str, str]:
    """ImageNet's val.txt: on each line, a file's name and the number of one of 1,000 classes."""
    synsets, listed = ImageNetInfo("imagenet-1k").label_names(), {}
    for number, line in enumerate(path.read_text("utf-8-sig", errors="replace").splitlines(), 1):
        if cells := line.strip().rsplit(maxsplit=1):
            if len(cells) < 2 or not cells[1].isdecimal() or int(cells[1]) >= len(synsets):
                raise InputError(
                    f"{path}, line {number}: expected UTF-8 text with a file's name, a space, "
                    f"and a class below {len(synsets)}"
                )
            listed[Path(cells[0]).stem] = synsets[int(cells[1])]
    return listed


def nearest(photos: Sequence[Named], topics: Sequence[str], phrases: Phrases) -> list[Named]:
    """Those whose name is most like one of the topics come first."""
    words = tqdm(sorted({photo.phrase for photo in photos}), "Reading names", unit="name")
    likeness = {word: phrases.likeness(word, topics) for word in words}
    return sorted(photos, key=lambda photo: -likeness[photo.phrase])
