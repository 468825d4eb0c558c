"""A co-saliency group's folder name, as a prompt."""

import re
from collections.abc import Iterable
from pathlib import Path

from psod_core.errors import InputError
from textsod.datasets.table import read_rows
from textsod.prompts import tidy
from textsod.training.text.wordnet import imagenet_lemmas

# The names in CoCA and CoSal2015 that are run together, misspelt or obscure. Model-labelled.
ODD = {
    "aeroplane": "airplane",
    "babycrib": "baby crib",
    "billiardtable": "billiard table",
    "chook": "chicken",
    "coffeecup": "coffee cup",
    "frenchhorn": "french horn",
    "goldenfish": "goldfish",
    "macaroon": "macaron",
    "mobulidae": "manta ray",
    "poker": "playing cards",
    "roller-skating": "roller skate",
    "sealion": "sea lion",
    "uav": "drone",
}


def group_prompts(groups: Iterable[str], file: Path | None = None) -> dict[str, str]:
    """`file` has the columns group and prompt, and overrides the rest."""
    groups, given = list(dict.fromkeys(groups)), dict[str, str]()
    for place, row in read_rows(file, ("group", "prompt")) if file else []:
        group, prompt = tidy(row["group"]), row["prompt"]
        if not tidy(prompt) or given.setdefault(group, prompt) != prompt:
            raise InputError(f"{place}: give {row['group']!r} exactly one prompt")
    if file and not given.keys() & set(map(tidy, groups)):
        raise InputError(f"{file} names none of the groups, such as {groups[0]!r}")
    return {group: given.get(tidy(group)) or _prompt(group) for group in groups}


def _prompt(group: str) -> str:
    name = tidy(group)
    if synset := re.fullmatch(r"(n\d{8})(?: (.+))?", name):
        name = synset[2] or tidy("".join(imagenet_lemmas(synset[1])[:1]))
    if not re.search(r"[^\W\d]", name):
        raise InputError(f"the group {group!r} has no name to prompt with: give one with --prompts")
    return ODD.get(name, name)
