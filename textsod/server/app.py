"""The routes."""

import asyncio
import json
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from math import prod
from typing import Annotated, Any

from fastapi import FastAPI, Form, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError

from textsod import InputError, __version__
from textsod.pipeline import Pipeline
from textsod.scene import Scene
from textsod.server.forms import Ask, AskOnce, Problem, Stored, Upload, read
from textsod.server.gate import Gate
from textsod.shelf import Shelf

WORKERS = 2  # One call uses every core for most of its time, so more would only take memory.
MULTIPART = Form(media_type="multipart/form-data")
GONE = "there is no such photo, or it has been dropped to make room: upload it again"
_PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": description}
    for status, description in {
        400: "A malformed body.",
        404: "No such photo.",
        413: "The upload is too large.",
        422: "A bad photo or field.",
        503: "The queue is full.",
    }.items()
}
_ANSWER: dict[int | str, dict[str, Any]] = {200: {"content": {"image/png": {}}}}


def create_app(
    pipeline: Pipeline, upload_mb: float = 100, queue: int = 32, keep: int = 24
) -> FastAPI:
    """`queue` counts the requests that are uploading, waiting or running, and `keep` photos."""
    app = FastAPI(title="textsod", version=__version__, responses=_PROBLEMS, redoc_url=None)
    app.add_middleware(Gate, upload=int(upload_mb * 1e6), queue=queue)
    pool = ThreadPoolExecutor(WORKERS)
    scenes = Shelf[Scene](keep, lambda scene: prod(scene.shape))

    async def work[T](action: Callable[[], T]) -> T:
        return await asyncio.wrap_future(pool.submit(action))

    @app.exception_handler(InputError)
    async def bad_input(_: Request, error: InputError) -> Response:
        return _refusal(str(error))

    @app.exception_handler(RequestValidationError)
    async def bad_field(_: Request, error: RequestValidationError) -> Response:
        return _refusal("; ".join(f"{e['loc'][-1]}: {e['msg']}" for e in error.errors()))

    @app.get("/health")
    async def health() -> dict[str, str]:
        """It answers even when the queue is full."""
        return {"status": "ok", "version": __version__}

    @app.post("/segment", responses=_ANSWER)
    async def segment(form: Annotated[AskOnce, MULTIPART]) -> Response:
        """Find what the text names in a photo."""
        return await work(lambda: form.answer(pipeline.encode(read(form.photo))))

    @app.post("/photos", status_code=201)
    async def upload(form: Annotated[Upload, MULTIPART]) -> Stored:
        """Encode a photo once, to prompt it many times."""
        scene = await work(lambda: pipeline.encode(read(form.photo)))
        scenes.put(key := secrets.token_urlsafe(18), scene)
        height, width = scene.shape
        return Stored(id=key, width=width, height=height, note=scene.psod.photo.note)

    @app.post("/photos/{id}/segment", responses=_ANSWER)
    async def prompt(id: str, form: Annotated[Ask, MULTIPART]) -> Response:
        """Find what the text names in a photo that was uploaded."""
        if (scene := scenes.get(id)) is None:
            raise HTTPException(404, GONE)
        return await work(lambda: form.answer(scene))

    @app.delete("/photos/{id}", status_code=204)
    async def delete(id: str) -> None:
        """Forget a photo now."""
        if not scenes.drop(id):
            raise HTTPException(404, GONE)

    return app


def _refusal(cause: str) -> Response:
    # Escaped to ASCII, since it may quote text that isn't valid Unicode.
    return Response(json.dumps({"detail": cause}), 422, media_type="application/json")
