"""The first tab: one photo, and any number of prompts."""

from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr
from PIL import Image

from textsod import InputError
from textsod.pictures import Background, Kind, Style, parse_colour

from . import words
from .desk import SAVE, Desk, Handler, Values
from .visit import Visit, read

EXAMPLES = Path(__file__).parent.parent / "examples"
PROMPTS = [("coffee", "cup, spoon"), ("chelsea", "animal"), ("astronaut", "person")]
START = words.hint("Drop, paste or pick a photo, or try an example.")
# Waits for a pause in the typing, so that half a word isn't answered.
PAUSE = """(...values) => new Promise(go => {
    clearTimeout(window.typing);
    window.typing = setTimeout(() => go(values), 220);
})"""


class PhotoTab:
    """Its components, and what each event does to them."""

    def __init__(self, desk: Desk) -> None:
        self.desk = desk
        with gr.Row(elem_id="work"):
            for part in (self._asking, self._answering, self._saving):
                with gr.Column(min_width=0):  # The style sheet places these.
                    part()
        self._connect()

    def _asking(self) -> None:
        self.photo = gr.Image(
            label="Photo", sources=["upload", "clipboard"], height=210, buttons=[], elem_id="photo"
        )
        self.text = gr.Textbox(
            label="What to cut out",
            placeholder="cup · animal · cat and dog",
            max_lines=1,
            elem_id="text",
        )
        self.examples = gr.Gallery(
            [(str(EXAMPLES / f"{name}.jpg"), text) for name, text in PROMPTS],
            show_label=False, columns=3, allow_preview=False, object_fit="cover",
            interactive=False, buttons=[], container=False, elem_id="examples",
        )  # fmt: skip

    def _answering(self) -> None:
        self.status = gr.HTML(START, elem_id="status", padding=False)
        self.suggestions = gr.Radio(
            [], show_label=False, container=False, visible=False, elem_id="suggestions"
        )
        picture = partial(gr.Image, interactive=False, buttons=[], min_width=280)
        with gr.Row(elem_id="pictures"):
            self.overlay = picture(label="Mask", elem_id="overlay")
            self.cutout = picture(label="Cut-out", elem_id="cutout")
        with gr.Row(elem_id="tools"):
            self.mode = gr.Radio(["Adds", "Removes"], value="Adds", label="A click on the mask")
            self.undo = gr.Button("Undo", size="md", scale=0, min_width=90)
            least = self.desk.pipeline.checkpoint.psod.config.selection.min_quality
            self.quality = gr.Slider(
                0,
                1,
                least,
                step=0.01,
                label="Alternatives: least quality",
                buttons=[],
                min_width=280,
            )
        self.gallery = gr.Gallery(
            show_label=False, columns=4, allow_preview=False, object_fit="contain",
            interactive=False, buttons=[], fit_columns=False, elem_id="alternatives",
        )  # fmt: skip

    def _saving(self) -> None:
        self.behind = gr.Radio(
            ["None", "Colour", "Blur", "Photo"], value="None", label="Background"
        )
        self.colour = gr.ColorPicker("#ffffff", show_label=False, visible=False)
        self.backdrop = gr.UploadButton("Choose a background photo", visible=False, size="md")
        self.crop = gr.Checkbox(label="Crop to the subject")
        self.saves: dict[Kind, gr.Button] = {
            "cutout": gr.Button("Download cut-out", variant="primary", size="md"),
            "mask": gr.Button("Download mask", size="md"),
        }
        self.file = gr.File(visible="hidden")

    def _connect(self) -> None:
        controls = [self.text, self.mode, self.behind, self.colour, self.crop, self.quality]
        shown = [self.status, self.suggestions, self.overlay, self.cutout, self.gallery]

        def does(handler: Handler, inputs: Any = (), outputs: Any = ()) -> dict[str, Any]:
            return self.desk.handle(handler, [*controls, *inputs], [*shown, *outputs], self.status)

        latest: dict[str, Any] = {"trigger_mode": "always_last"}
        gr.on(
            [self.photo.input, self.photo.clear],
            **does(self._open, [self.photo], [self.photo]),
            api_name="open",
            **latest,
        )
        self.examples.select(**does(self._example, outputs=[self.photo, self.text]))
        self.text.change(**does(self._show), js=PAUSE, **latest)
        gr.on(
            [self.text.submit, self.colour.input, self.crop.input, self.quality.input],
            **does(self._show),
            **latest,
        )
        self.suggestions.input(**does(self._suggested, [self.suggestions], [self.text]))
        self.gallery.select(**does(self._choose))
        self.overlay.select(**does(self._click), trigger_mode="multiple")
        self.undo.click(**does(self._undo))
        self.behind.input(**does(self._behind, outputs=[self.colour, self.backdrop]), **latest)
        self.backdrop.upload(**does(self._backdrop, [self.backdrop]))
        for kind, button in self.saves.items():
            saved = button.click(**does(partial(self._download, kind), outputs=[self.file]))
            saved.then(None, self.file, js=SAVE)

    def _open(self, visit: Visit, values: Values, _: Any) -> Values:
        paths = self.desk.uploaded(visit, "photo", [values[self.photo]])
        return self._opened(visit, values, paths[0] if paths else None)

    def _example(self, visit: Visit, values: Values, event: Any) -> Values:
        name, text = PROMPTS[event.index]
        visit.uploads.pop("photo", None)
        return self._opened(visit, values | {self.text: text}, EXAMPLES / f"{name}.jpg") | {
            self.text: text
        }

    def _opened(self, visit: Visit, values: Values, path: Path | None) -> Values:
        try:
            visit.open(path)
        except InputError as error:
            return self._blank(words.problem(error)) | {self.photo: None}
        # In place of the upload, which a browser may be unable to show.
        preview = visit.show("photo", [visit.original()])[0] if path else None
        return self._show(visit, values) | {self.photo: preview}

    def _blank(self, status: str) -> Values:
        pictures = dict.fromkeys([self.overlay, self.cutout, self.gallery])
        return {**pictures, self.status: status, self.suggestions: gr.update(visible=False)}

    def _show(self, visit: Visit, values: Values, _: Any = None) -> Values:
        if visit.scene is None:
            return self._blank(START)
        try:
            answer, (_, result) = visit.ask(values[self.text]), visit.shown(values[self.text])
        except InputError as error:
            return self._blank(words.problem(error))
        nouns = [] if result.found else visit.scene.suggest()
        cutout = result.draw(Style("cutout", self._background(visit, values), values[self.crop]))
        listed = visit.listed(values[self.text], values[self.quality])
        pictures: list[Image.Image] = [visit.thumbnail(answer, index) for index in listed]
        overlay, cut, *files = visit.show("answer", [visit.overlay(result), cutout, *pictures])
        return {
            self.status: words.answer(result, bool(nouns)),
            self.suggestions: gr.update(choices=nouns, value=None, visible=bool(nouns)),
            self.overlay: overlay,
            self.cutout: cut if result.found else None,
            self.gallery: gr.update(
                value=[
                    (file, words.caption(answer, n)) for file, n in zip(files, listed, strict=True)
                ],
                selected_index=listed.index(visit.chosen) if visit.chosen in listed else None,
            ),
        }

    def _background(self, visit: Visit, values: Values) -> Background:
        if values[self.behind] == "Colour":
            return parse_colour(values[self.colour] or "white")
        choices: dict[str, Background] = {"Blur": "blur", "Photo": visit.backdrop}
        return choices.get(values[self.behind])

    def _suggested(self, visit: Visit, values: Values, _: Any) -> Values:
        text = values[self.suggestions] or ""
        return self._show(visit, values | {self.text: text}) | {self.text: text}

    def _choose(self, visit: Visit, values: Values, event: Any) -> Values:
        for index in visit.listed(values[self.text], values[self.quality])[event.index :][:1]:
            visit.choose(index)
        return self._show(visit, values)

    def _click(self, visit: Visit, values: Values, event: Any) -> Values:
        visit.ask(values[self.text])
        x, y = event.index
        visit.click(x, y, values[self.mode] == "Adds")
        return self._show(visit, values)

    def _undo(self, visit: Visit, values: Values, _: Any) -> Values:
        visit.undo()
        return self._show(visit, values)

    def _behind(self, visit: Visit, values: Values, _: Any) -> Values:
        extras = {self.colour: "Colour", self.backdrop: "Photo"}
        shown = {
            part: gr.update(visible=values[self.behind] == kind) for part, kind in extras.items()
        }
        return self._show(visit, values) | shown

    def _backdrop(self, visit: Visit, values: Values, _: Any) -> Values:
        for path in self.desk.uploaded(visit, "backdrop", [values[self.backdrop]]):
            visit.backdrop = read(path)
        return self._show(visit, values)

    def _download(self, kind: Kind, visit: Visit, values: Values, _: Any) -> Values:
        try:
            file = visit.download(
                values[self.text], kind, self._background(visit, values), values[self.crop]
            )
        except InputError as error:
            return {self.file: None, self.status: words.problem(error)}
        return {self.file: file}
