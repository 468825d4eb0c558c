"""One visitor's photo, answer and files. It knows nothing of Gradio."""

import secrets
import shutil
import tempfile
import weakref
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from threading import RLock
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from psod_core.images import load_photo
from psod_core.photo import Photo
from psod_core.prompts import Point
from textsod import InputError, Pipeline, Result, Scene
from textsod.batch.jobs import output_name
from textsod.pictures import Background, Kind, Style, encode

PREVIEW, THUMBNAIL = 960, 320
MOST_IN_GROUP = 100


class Upload:
    """A file that Gradio has stored. It names them by content, so two visitors may share one."""

    @classmethod
    def of(cls, path: Path) -> Upload:
        """The file is deleted when no visitor holds this any longer."""
        if (upload := _UPLOADS.setdefault(path, fresh := cls())) is fresh:
            weakref.finalize(upload, path.unlink, missing_ok=True)
        return upload


_UPLOADS = weakref.WeakValueDictionary[Path, Upload]()


def read(path: Path) -> Photo:
    """An error names the file, and not where the server keeps it."""
    try:
        return load_photo(path)
    except InputError as error:
        raise InputError(str(error).replace(str(path), path.name)) from error


def reduced(photo: Photo, side: int) -> Photo:
    """No longer than `side`."""
    if (scale := side / max(photo.shape)) >= 1:
        return photo
    size = max(round(scale * photo.shape[1]), 1), max(round(scale * photo.shape[0]), 1)

    def shrunk(pixels: np.ndarray) -> np.ndarray:
        return np.array(Image.fromarray(pixels).resize(size, reducing_gap=2))

    alpha = None if photo.alpha is None else shrunk(photo.alpha)
    return replace(photo, rgb=shrunk(photo.rgb), alpha=alpha)


class Visit:
    """Its folder goes when it does."""

    def __init__(self, pipeline: Pipeline, root: Path) -> None:
        self.pipeline, self.lock = pipeline, RLock()
        self.folder = Path(tempfile.mkdtemp(secrets.token_hex(16), dir=root))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self.uploads: dict[str, list[Upload]] = {}
        self.scene: Scene | None = None
        self.backdrop: Photo | None = None
        self._folders: dict[str, list[Path]] = {}
        self._group: list[tuple[Path, Result]] = []
        self.points: list[Point] = []
        self.chosen: int | None = None
        self._answer: tuple[str, Result] | None = None
        self._shown: tuple[Result, Result] | None = None

    @property
    def pixels(self) -> int:
        """How many it holds."""
        photos = self.scene and self.scene.psod.photo, self.backdrop
        return sum(photo.rgb.size // 3 for photo in photos if photo)

    def open(self, path: Path | None) -> None:
        """Encode a photo, or forget the last one."""
        self.scene = self._answer = self._shown = None
        if path:
            self.name, photo = path.name, read(path)
            self.scene, self.preview = self.pipeline.encode(photo), reduced(photo, PREVIEW)
            self._thumbnail = reduced(self.preview, THUMBNAIL)

    def ask(self, text: str) -> Result:
        """The answer to `text`, with every alternative. New text drops the choice and clicks."""
        if self.scene is None:
            raise InputError("add a photo first")
        if not self._answer or self._answer[0] != text:
            self._answer = text, self.scene.segment(text, min_quality=0)
            self.choose(None)
        return self._answer[1]

    def listed(self, text: str, least: float) -> list[int]:
        """The candidates to offer: each label's mask, and the alternatives of this quality."""
        result = self.ask(text)
        good = (
            n < len(result.winners) or c.quality >= least for n, c in enumerate(result.candidates)
        )
        return [index for index, kept in enumerate(good) if kept]

    def choose(self, index: int | None) -> None:
        """Show one candidate, or the whole answer."""
        self.chosen, self.points, self._shown = index, [], None

    def click(self, x: float, y: float, wanted: bool) -> None:
        """At a pixel of the preview."""
        if self.scene:
            size, small = (
                np.array(shape[::-1]) for shape in (self.scene.shape, self.preview.shape)
            )
            x, y = ((np.array([x, y]) + 0.5) * size / small).clip(0, size - 1).tolist()
            self.points, self._shown = [*self.points, (x, y, wanted)], None

    def undo(self) -> None:
        """The last click, or with none left the choice."""
        self.chosen = self.chosen if self.points else None
        self.points, self._shown = self.points[:-1], None

    def shown(self, text: str) -> tuple[Result, Result]:
        """The answer after the choice and the clicks: at full size, and on the preview."""
        result = self.ask(text)
        if not self._shown:
            assert self.scene
            result = result if self.chosen is None else result.choose(self.chosen)
            result = self.scene.correct(result, self.points) if self.points else result
            whole = self.preview.shape == result.shape
            self._shown = result, result if whole else result.on(self.preview)
        return self._shown

    def original(self) -> Image.Image:
        """The preview alone."""
        picture = Image.fromarray(self.preview.seen.numpy())
        picture.info["icc_profile"] = self.preview.profile
        return picture

    def overlay(self, result: Result) -> Image.Image:
        """With the clicks marked."""
        assert self.scene
        picture = result.overlay()
        draw, scale = ImageDraw.Draw(picture), picture.width / self.scene.shape[1]
        for x, y, wanted in self.points:
            radius, fill = max(picture.size) / 110, "#16a34a" if wanted else "#dc2626"
            draw.circle((x * scale, y * scale), radius, fill, "white", 2)
        return picture

    def thumbnail(self, result: Result, index: int) -> Image.Image:
        """One candidate, too small for its edges to need refining."""
        mask = result.candidates[index].unrefined(self._thumbnail.shape)
        label = result.candidates[index].label
        number = list(result.scores).index(label) if label else 0
        return Style("overlay").draw(self._thumbnail, mask, [(number, mask)])

    def show(self, slot: str, pictures: Sequence[Image.Image]) -> list[str]:
        """Files for the page, in place of those that were in `slot`."""
        folder, paths = self._fresh(slot), []
        for number, picture in enumerate(pictures):
            paths.append(path := folder / f"{number}.{'png' if picture.mode == 'RGBA' else 'jpg'}")
            path.write_bytes(encode(picture, path.suffix))
        return [*map(str, paths)]

    def download(self, text: str, kind: Kind, background: Background, crop: bool) -> str:
        """A PNG file at full size."""
        if not (result := self.shown(text)[0]).found:
            raise InputError("nothing was found, so there is nothing to download")
        style = Style(kind, background if kind == "cutout" else None, crop)
        path = self._fresh("download") / output_name(Path(self.name), f".{kind}.png")
        path.write_bytes(encode(result.draw(style)))
        return str(path)

    def group(self, paths: Sequence[Path], text: str) -> Shared:
        """What some photos share. One that can't be read is named, and the rest go on."""
        if len(paths) > MOST_IN_GROUP:
            raise InputError(f"the demo takes {MOST_IN_GROUP} photos: use textsod cut --common")
        previews, problems = {}, []
        for path in paths:
            try:
                previews[path] = reduced(read(path), PREVIEW)
            except InputError as error:
                problems.append(str(error))
        results = [*self.pipeline.iter_group(previews.values(), text)]
        self._group = [(path, r.light(path)) for path, r in zip(previews, results, strict=True)]
        files = self.show("group", [result.overlay() for result in results])
        return Shared([*zip(files, previews, results, strict=True)], problems)

    def download_group(self) -> str:
        """A ZIP file of the group's cut-outs at full size."""
        if not any(result.found for _, result in self._group):
            raise InputError("there are no cut-outs yet")
        with zipfile.ZipFile(file := self._fresh("download") / "cutouts.zip", "w") as archive:
            for number, (path, result) in enumerate(self._group, 1):
                if result.found:
                    name = f"{number}-{output_name(path, '.cutout.png')}"
                    archive.writestr(name, encode(result.on(read(path)).cutout()))
        return str(file)

    def _fresh(self, slot: str) -> Path:
        """A new folder, so no browser shows a stale file. The last one may still be loading."""
        earlier = self._folders.setdefault(slot, [])
        if len(earlier) > 1:
            shutil.rmtree(earlier.pop(0))
        earlier.append(Path(tempfile.mkdtemp(dir=self.folder)))
        return earlier[-1]


class Shared(NamedTuple):
    """For each photo of a group, its overlay's file, its own, and its result."""

    photos: list[tuple[str, Path, Result]]
    problems: list[str]
