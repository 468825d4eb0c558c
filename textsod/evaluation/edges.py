"""What refining does for edges: Boundary IoU on true masks, and the error on true mattes."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

import numpy as np
from PIL import Image
from scipy import ndimage
from tqdm import tqdm

from psod_core.images import load_mask, load_photo
from psod_core.photo import Map
from psod_core.window import bounds
from textsod.evaluation.cases import Case
from textsod.evaluation.metrics import Region, iou
from textsod.pipeline import Pipeline
from textsod.training.sam import box_masks

BAND = 0.005  # Of the diagonal.
FRINGE = 10  # Pixels around those whose true alpha is fractional.
COMPARABLE = 0.8  # The IoU that both methods need for a frame to compare their edges.


def boundary_iou(guess: Region, truth: Region) -> float:
    """Cheng et al. 2021: the IoU of the two masks' inner rims."""
    size = 2 * max(round(BAND * float(np.hypot(*truth.shape))), 1) + 1
    return iou(*(m & ~ndimage.minimum_filter(m, size, mode="constant") for m in (guess, truth)))


def _nearest(pipeline: Pipeline, case: Case, truth: Region) -> dict[str, Map]:
    """The text-free candidate that is nearest the truth, with its edges refined and without."""
    result = pipeline.segment(case.photo)
    best = max(result.candidates, key=lambda c: iou(c.mask > 0.5, truth), default=None)
    if best is None:
        return dict.fromkeys(["refined", "unrefined"], result.mask)
    return {"refined": best.mask, "unrefined": best.unrefined(result.shape)}


def boundaries(
    pipeline: Pipeline, cases: Sequence[Case], every: int, peer: bool
) -> dict[str, list[float]]:
    """On every so-manyth photo of each group. With `peer`, SAM 2.1 is given the true box."""
    columns = defaultdict(list)
    chosen = [c for _, group in groupby(cases, lambda c: c.group) for c in [*group][::every]]
    for case in tqdm(chosen, "Evaluating", unit="photo"):
        if not (box := bounds(truth := case.truth())):
            continue
        masks = {name: mask > 0.5 for name, mask in _nearest(pipeline, case, truth).items()}
        for name, mask in masks.items():
            columns[f"Boundary IoU, {name}"].append(boundary_iou(mask, truth))
        if peer:
            (sam,) = box_masks(Image.fromarray(load_photo(case.photo).rgb), [box])
            if min(iou(sam, truth), iou(masks["refined"], truth)) >= COMPARABLE:
                columns["Where both are right, ours"].append(boundary_iou(masks["refined"], truth))
                columns["Where both are right, SAM's"].append(boundary_iou(sam, truth))
    return columns


def mattes(pipeline: Pipeline, cases: Sequence[Case]) -> dict[str, list[float]]:
    """The sum of absolute differences near fractional alpha, in thousands."""
    columns = defaultdict(list)
    for case in tqdm(cases, "Evaluating", unit="photo"):
        truth = load_mask(case.mask) / 255
        fringe = ndimage.distance_transform_edt((truth == 0) | (truth == 1)) <= FRINGE
        for name, mask in _nearest(pipeline, case, truth > 0.5).items():
            columns[f"Alpha error, {name}"].append(float(abs(mask - truth)[fringe].sum()) / 1000)
    return columns
