"""Where the page's events meet a visitor's state."""

from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import Any

import gradio as gr

from textsod import InputError, Pipeline
from textsod.shelf import Shelf

from . import words
from .visit import Upload, Visit

VISITORS = 32
Values = dict[Any, Any]  # By component.
Handler = Callable[[Visit, Values, Any], Values]
# An event names a hidden file component. This makes the browser save what is in it.
SAVE = """file => {
    const link = document.createElement("a");
    if (file) Object.assign(link, {href: file.url, download: file.orig_name}).click();
}"""


class Desk:
    """Keeps the visits, under `root`, which is also where Gradio puts uploads."""

    def __init__(self, pipeline: Pipeline, root: Path) -> None:
        self.pipeline, self.root, self._lock = pipeline, root.resolve(), Lock()
        self.visits = Shelf[Visit](VISITORS, lambda visit: visit.pixels)

    def handle(
        self, handler: Handler, inputs: list[Any], outputs: list[Any], status: gr.HTML
    ) -> dict[str, Any]:
        """The keywords of an event that runs `handler` on its visitor's state."""

        def run(request: gr.Request, event: gr.EventData, *values: Any) -> Values:
            key = str(request.session_hash)
            with self._lock:
                visit = self.visits.get(key) or Visit(self.pipeline, self.root)
                self.visits.put(key, visit)
            with visit.lock:
                try:
                    return handler(visit, dict(zip(inputs, values, strict=True)), event)
                except InputError as error:
                    return {status: words.problem(error)}
                finally:
                    self.visits.get(key)  # Its photo may have changed size.

        # Gradio would open a photo itself, and fail on a HEIC or a broken file without saying why.
        return {
            "fn": run,
            "inputs": inputs,
            "outputs": outputs,
            "preprocess": False,
            "queue": False,
            "show_progress": "hidden",
            "api_visibility": "undocumented",
        }

    def uploaded(self, visit: Visit, slot: str, files: list[Any]) -> list[Path]:
        """Their paths. A client writes these, so any that isn't an upload's is refused."""
        paths = [Path(file["path"]).resolve() for file in files if file]
        if any(path.parent.parent != self.root for path in paths):
            raise InputError("that file wasn't uploaded here")
        visit.uploads[slot] = [Upload.of(path) for path in paths]
        return paths

    def leave(self, request: gr.Request) -> None:
        """Free what a visitor left, when their page closes."""
        self.visits.drop(str(request.session_hash))
