"""A result as plain values for JSON, with masks as COCO has them. docs/usage.md lists the keys."""

from typing import TYPE_CHECKING, Any

import numpy as np
from pycocotools import mask as rle

from psod_core.photo import Map

if TYPE_CHECKING:
    from textsod.result import Result

FORMAT = 1


def describe(result: Result, masks: bool, alternatives: bool) -> dict[str, Any]:
    """See `Result.to_dict`."""
    whole = _shape(result.mask) if masks else {}
    candidates = []
    for candidate in result.candidates:
        row = {"label": candidate.label, "quality": candidate.quality, "match": candidate.match}
        if alternatives or (masks and result.winners[candidate.label] is candidate):
            row |= (candidate.mask is result.mask and whole) or _shape(candidate.mask)
        candidates.append(row)
    return {
        "format": FORMAT,
        "found": result.found,
        "label": result.label,
        "score": result.score,
        "quality": result.candidates[0].quality if result.found else None,
        "scores": dict(result.scores),
        "width": result.shape[1],
        "height": result.shape[0],
        "note": result.note,
        **whole,
        "candidates": candidates,
    }


def _shape(mask: Map) -> dict[str, Any]:
    runs = rle.encode(np.asfortranarray(mask > 0.5).view(np.uint8))
    return {
        "bbox": rle.toBbox(runs).astype(int).tolist(),
        "area": int(rle.area(runs)),
        "segmentation": {"size": runs["size"], "counts": runs["counts"].decode()},
    }
