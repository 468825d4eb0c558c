"""What a client posts, and what it gets back."""

import io
import json
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import Response, UploadFile
from pydantic import BaseModel, ConfigDict, Field

from psod_core.errors import InputError
from psod_core.images import load_photo
from psod_core.photo import Photo
from textsod.pictures import Background, Style, encode, parse_colour
from textsod.scene import Scene

Share = Annotated[float, Field(ge=0, le=1)]
MOST_POINTS = 64


class Ask(BaseModel):
    """A prompt, and the form of its answer."""

    model_config = ConfigDict(extra="forbid")  # A misspelt field would give a wrong result.

    text: str = Field("", description="What to find. Blank: the most salient thing.")
    output: Literal["cutout", "mask", "overlay", "json"] = Field(
        "cutout", description="A PNG picture, or JSON with boxes and COCO run lengths."
    )
    candidate: int | None = Field(None, ge=0, description="One candidate alone, by its index.")
    exclude: str = Field("", description="What to leave out.")
    box: str = Field("", description="x0,y0,x1,y1 in pixels.")
    points: str = Field("", description="JSON, such as [[40, 60, true], [90, 20, false]].")
    select: Literal["all", "winner"] = "all"
    threshold: Share | None = Field(None, description="The score that counts as found.")
    min_quality: Share | None = None
    background: str = Field("", description="A colour, or blur.")
    background_photo: UploadFile | None = None
    crop: bool = False
    invert: bool = False

    def answer(self, scene: Scene) -> Response:
        """Finding nothing is an answer too: an empty picture, with `X-Found: false`."""
        result = scene.segment(
            self.text,
            exclude=self.exclude,
            select=self.select,
            threshold=self.threshold,
            min_quality=self.min_quality,
            box=_numbers("box", self.box),
            points=_numbers("points", self.points),
        )
        if self.candidate is not None and result.found:
            result = result.choose(self.candidate)
        if self.output == "json":
            return Response(json.dumps(result.to_dict()), media_type="application/json")
        picture = result.draw(Style(self.output, self._background(), self.crop, self.invert))
        headers = {
            "X-Found": json.dumps(result.found),
            "X-Score": f"{result.score:.4f}",
            "X-Label": quote(result.label or ""),
            **({"X-Note": result.note} if result.note else {}),
        }
        return Response(encode(picture), media_type="image/png", headers=headers)

    def _background(self) -> Background:
        """Never the client's string itself, which `Style` would try as a path."""
        if self.background_photo and self.background:
            raise InputError("give a background or a background_photo, and not both")
        if self.background_photo:
            return read(self.background_photo)
        if self.background.lower() == "blur":
            return "blur"
        return parse_colour(self.background) if self.background else None


class Upload(BaseModel):
    """A photo."""

    photo: UploadFile


class AskOnce(Ask, Upload):
    """A photo with a prompt."""


class Stored(BaseModel):
    """A photo that the server keeps for a while. Whoever knows its id can prompt it."""

    id: str
    width: int
    height: int
    note: str | None


class Problem(BaseModel):
    """Why a request was refused."""

    detail: str


def read(upload: UploadFile) -> Photo:
    """Errors name the file as the client did."""
    file = io.BytesIO(upload.file.read())
    file.name = upload.filename or "the photo"
    return load_photo(file)


def _numbers(name: str, text: str) -> Any:
    try:
        values = json.loads(text if "[" in text else f"[{text}]", parse_int=float)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} isn't a list of numbers: {text[:40]!r}") from error
    if not isinstance(values, list) or len(values) > MOST_POINTS:
        raise InputError(f"{name} must be a list, of at most {MOST_POINTS}")
    return values or None
