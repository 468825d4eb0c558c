"""Scenes labelled with COCO's names, by DETR's boxes and SAM 2.1's masks."""

from dataclasses import replace

from PIL import Image

from psod_core.photo import Photo
from psod_core.precision import choose_precision, reduced
from textsod.pipeline import Pipeline
from textsod.training.detr import detect
from textsod.training.labelling.boxes import Boxed, BoxTeacher
from textsod.training.labelling.writer import Labels

SHORT = 448  # Pixels. Things too small for this are too small to train on.
SURE, MAYBE = 0.8, 0.45
VISIBLE = 0.02  # The share of the photo from which a box counts towards making it a scene.
DOUBT = 0.5  # A name is unsure if its doubtful boxes have this share of the area of its sure ones.
# So is one that DETR sees and our own model scores under the first, or misses over the second.
AGREE = (0.6, 0.9)


def label_scene(teacher: BoxTeacher, pipeline: Pipeline, photo: Photo) -> Labels | None:
    """None for a lone object, which DETR takes for the nearest of its names: a fox for a dog."""
    with reduced(choose_precision("auto", teacher.device), teacher.device):
        found = detect(Image.fromarray(photo.rgb), SHORT, teacher.device)
    areas = (found.corners[:, 2:] - found.corners[:, :2]).prod(1).tolist()
    boxes, sure, doubtful = [], dict.fromkeys(teacher.kinds, 0.0), dict.fromkeys(teacher.kinds, 0.0)
    for name, score, corners, area in zip(*found, areas, strict=True):
        if name in teacher.kinds and score >= SURE:
            boxes.append(Boxed(name, corners.tolist()))
            sure[name] += area
        elif name in teacher.kinds and score >= MAYBE:
            doubtful[name] += area
    unsure = {name for name in teacher.kinds if doubtful[name] > DOUBT * sure[name]}
    seen = [name for name, area in sure.items() if area and name != "person"]
    if len(seen) < 2 or all(sure[name] < VISIBLE or name in unsure for name in seen):
        return None
    reading = pipeline.encode(photo).reading
    for name, area in sure.items():
        score = reading.guess(name).score
        if score < AGREE[0] if area else score > AGREE[1]:
            unsure.add(name)
    labels = teacher(photo.rgb, boxes)
    return replace(labels, unsure={*labels.unsure, *unsure})
