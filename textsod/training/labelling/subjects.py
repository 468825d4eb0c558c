"""Named photos masked by a trained checkpoint, with MQP keeping the good masks."""

from psod_core.photo import Photo
from textsod.pipeline import Pipeline
from textsod.training.labelling.named import Named
from textsod.training.labelling.writer import Labels

# The name is known to be right, so a low score is no reason to drop the photo: those teach most.
SCORE, QUALITY = 0.3, 0.7
AREA = (0.01, 0.85)


def label_subject(pipeline: Pipeline, named: Named, photo: Photo) -> Labels | None:
    """Nothing is said of any other name."""
    result = pipeline.segment(photo, [named.phrase], threshold=SCORE)
    if not result.found or result.candidates[0].quality < QUALITY:
        return None
    mask = result.mask > 0.5
    return Labels([(named.name, mask)], absent=()) if AREA[0] <= mask.mean() <= AREA[1] else None
