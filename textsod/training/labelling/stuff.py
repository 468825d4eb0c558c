"""Sky, grass and the like, from the frozen encoders alone, where those leave little doubt."""

from collections.abc import Sequence
from functools import partial
from math import isqrt
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import normalize

from psod_core.errors import InputError
from psod_core.images import check_fit, shrink
from psod_core.layers import resample
from psod_core.masks import resize
from psod_core.photo import Photo
from textsod.datasets import Sample
from textsod.encoders import ImageEncoders
from textsod.pipeline import Pipeline
from textsod.prompts import parse_labels
from textsod.training.cache import FeatureCache, load_features
from textsod.training.labelling.writer import Job, Labels

RIVAL = 25  # A patch is none of the names unless one beats the reference noun of this rank.
TEMPERATURE, AFFINITY, ROUNDS = 150.0, 12.0, 2
MAYBE, SURE = 0.15, 0.7
AREA, DOUBT = 0.05, 0.3  # A name is kept if so much is sure, and at most this share more is maybe.
SAMPLED = 400  # The photos that each name's mean cosine comes from.


def stuff_jobs(samples: Sequence[Sample], text: str, pipeline: Pipeline, cache: Path) -> list[Job]:
    """The names in `text` compete for whatever the samples' own masks leave free."""
    if not (names := parse_labels(text, pipeline.phrases)):
        raise InputError("name some stuff to look for, such as 'sky, grass, wall'")
    if not (samples := [sample for sample in samples if not sample.unsure]):
        raise InputError("every photo has a thing that lacks its mask, which would pass for stuff")
    features = FeatureCache(
        cache, ImageEncoders(pipeline.config, pipeline.device, pipeline.precision)
    )
    files, words = features.photos(samples), features.phrases(names)
    # Some words are a little like everything, as "building" is.
    means = [load_features(files[sample])["dense"].mean(0) for sample in samples[:SAMPLED]]
    usual = words @ torch.stack(means).mean(0)
    nouns = pipeline.checkpoint.text.head.common_space.nouns.cpu()

    def label(sample: Sample, photo: Photo) -> Labels | None:
        stored, things = load_features(files[sample]), np.zeros(photo.shape, np.uint8)
        for mask in sample.regions.values():
            check_fit(region := mask(), photo.shape, sample.path)
            things = np.maximum(things, region)
        looks = stored["guide"][:, -pipeline.config.saliency.width :]
        rival = (stored["dense"] @ nouns.T).topk(min(RIVAL, len(nouns))).values[:, -1:]
        cosines = torch.cat([stored["dense"] @ words.T - usual + usual.mean(), rival], 1)
        cosines = resample(cosines[None], len(looks))[0]
        free = 1 - shrink(things, isqrt(len(looks))) / 255
        absent = [
            n for n, own in zip(names, cosines.T, strict=False) if own.lt(cosines[:, -1]).all()
        ]
        instances = []
        for name, belief in zip(names, _beliefs(cosines, looks, free), strict=False):
            sure, maybe = (float(((belief > least) * free).mean()) for least in (SURE, MAYBE))
            if sure > AREA and maybe - sure < DOUBT * sure and name not in absent:
                instances.append((name, _drawn(belief, free, photo.shape) & (things < 128)))
        return Labels(instances, absent) if instances else None

    return [Job(s.path, partial(label, s), (names, sorted(s.regions))) for s in samples]


def _beliefs(cosines: Tensor, looks: Tensor, free: Tensor) -> Tensor:
    """(K, h, w), once (N, K) cosines have spread among the free patches that look alike."""
    looks = normalize(looks - looks.mean(0), dim=-1)
    alike = (AFFINITY * looks @ looks.T + 20 * free.flatten()).softmax(-1)
    beliefs = (TEMPERATURE * alike @ cosines).softmax(-1)
    for _ in range(ROUNDS):
        beliefs = normalize((alike @ beliefs) ** 1.5, p=1, dim=-1)
    return beliefs.T.reshape(-1, *free.shape)


def _drawn(belief: Tensor, free: Tensor, shape: tuple[int, int]) -> np.typing.NDArray[np.bool_]:
    """Without stray patches, and right up to the things: the patches beside those have no say."""
    weights = torch.from_numpy(ndimage.minimum_filter(free, 3)).pow(4) + 1e-5
    total, weight = ndimage.gaussian_filter(torch.stack([belief * weights, weights]), (0, 0.8, 0.8))
    return (resize(torch.from_numpy(total / weight)[None], shape)[0] > 0.5).numpy()
