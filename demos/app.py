"""The page, and the server that shows it."""

import os
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

from textsod import InputError, Pipeline

os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"  # Its themes report on their own otherwise.

import gradio as gr

from . import words
from .desk import SAVE, Desk, Values
from .photo_tab import PhotoTab
from .visit import Visit

HERE = Path(__file__).parent
UPLOAD, HOUR = "200mb", 3600
THEME = gr.themes.Default(
    primary_hue="sky",
    secondary_hue="sky",
    neutral_hue="slate",
    radius_size="lg",
    font=["system-ui", "sans-serif"],  # Gradio's own would come from Google.
    font_mono=["monospace"],
).set(
    body_background_fill="*neutral_50",
    body_text_color_subdued="*neutral_500",
    button_primary_background_fill="*primary_600",
    button_primary_background_fill_hover="*primary_700",
)
# Gradio pastes by a button alone. This hands a picture pasted anywhere to its file input.
PASTE = """<script>
document.addEventListener("paste", async ({clipboardData: {files}}) => {
    if (!files.length) return;
    const copy = new DataTransfer();
    copy.items.add(files[0]);
    const input = document.querySelector("#photo input[type=file]");
    Object.assign(input, {files: copy.files}).dispatchEvent(new Event("change", {bubbles: true}));
});
</script>"""


def _group_tab(desk: Desk) -> None:
    with gr.Row():
        with gr.Column(scale=3, min_width=290):
            files = gr.File(label="Photos", file_count="multiple", height=230, elem_id="photos")
            text = gr.Textbox(
                label="What they share, if you know",
                placeholder="Leave it blank to be told",
                max_lines=1,
            )
            find = gr.Button("Find what they share", variant="primary")
        with gr.Column(scale=8, min_width=290):
            status = gr.HTML(
                words.hint("Add a few photos that show the same kind of thing."),
                elem_id="shared",
                padding=False,
            )
            gallery = gr.Gallery(
                show_label=False,
                columns=3,
                object_fit="contain",
                interactive=False,
                buttons=[],
                elem_id="group",
            )
            save, file = gr.Button("Download the cut-outs"), gr.File(visible="hidden")

    def hold(visit: Visit, values: Values, _: Any) -> Values:
        desk.uploaded(visit, "group", values[files] or [])
        return {status: gr.skip()}

    def run(visit: Visit, values: Values, _: Any) -> Values:
        if not (paths := desk.uploaded(visit, "group", values[files] or [])):
            raise InputError("add some photos first")
        shared = visit.group(paths, values[text] or "")
        shown = [
            (file, f"{path.name}: {r.label or 'not found'}") for file, path, r in shared.photos
        ]
        return {status: words.group(shared), gallery: shown}

    files.change(**desk.handle(hold, [files], [status], status))
    gr.on(
        [find.click, text.submit],
        **desk.handle(run, [files, text], [status, gallery], status) | {"show_progress": "full"},
    )
    download = desk.handle(
        lambda visit, *_: {file: visit.download_group()}, [], [status, file], status
    )
    save.click(**download).then(None, file, js=SAVE)


def build(desk: Desk) -> gr.Blocks:
    """The page. Uploads that no event ever named are swept away after an hour."""
    with gr.Blocks(analytics_enabled=False, title="textsod", delete_cache=(HOUR, HOUR)) as page:
        gr.HTML(words.HEADER, padding=False)
        with gr.Tab("One photo"):
            PhotoTab(desk)
        with gr.Tab("A group"):
            _group_tab(desk)
        page.unload(desk.leave)
    blocks: gr.Blocks = page
    return blocks


def launch(pipeline: Pipeline, host: str, port: int) -> None:
    """Serve until interrupted. Every file is in one private folder, which goes at the end."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="textsod-") as root:
        os.environ["GRADIO_TEMP_DIR"] = root
        build(Desk(pipeline, Path(root))).launch(
            server_name=host,
            server_port=port,
            share=False,
            max_file_size=UPLOAD,
            theme=THEME,
            css=(HERE / "style.css").read_text(encoding="utf-8"),
            head=PASTE,
            footer_links=[],
            run_history=False,
            enable_monitoring=False,
            ssr_mode=False,
        )
