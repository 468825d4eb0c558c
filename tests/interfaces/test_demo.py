"""The demo in a real browser, served from the wheel."""

import base64
import shutil
import time

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from textsod.evaluation.metrics import iou

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def demo(listening):
    with listening("demo") as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(demo, browser):
    """Opens the page as a new visitor, and checks that it asks no other host for anything."""
    contexts, elsewhere = [], []

    def route(route):
        if route.request.url.startswith(demo[0]):
            return route.continue_()
        elsewhere.append(route.request.url)
        return route.abort()

    def open_page():
        contexts.append(browser.new_context(viewport={"width": 1400, "height": 1200}))
        (page := contexts[-1].new_page()).route("**", route)
        page.goto(demo[0])
        expect(page.locator("#status")).to_contain_text("pick a photo")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not elsewhere


def upload(page, path, says="salient"):
    page.locator("#photo input[type=file]").set_input_files(path)
    expect(page.locator("#status")).to_contain_text(says)


def ask(page, text, says=None):
    page.get_by_label("What to cut out").fill(text)
    expect(page.locator("#status")).to_contain_text(says or text)


def changing(page, action):
    before = page.locator("#overlay img").get_attribute("src")
    action()
    expect(page.locator("#overlay img")).not_to_have_attribute("src", before)


def download(page, what="cut-out"):
    with page.expect_download() as waiting:
        page.get_by_role("button", name=f"Download {what}").click()
    return np.asarray(Image.open(waiting.value.path()))


def test_from_an_upload_to_the_downloaded_pixels(visit, pipeline, joined, tmp_path):
    joined.save(path := tmp_path / "joined.png")
    scene, page = pipeline.encode(joined), visit()
    upload(page, path)
    ask(page, "cup")
    assert np.array_equal(download(page), scene.segment("cup").cutout())
    ask(page, "animal")
    assert np.array_equal(download(page, "mask") > 127, scene.segment("animal").mask >= 0.5)
    ask(page, "cup, cat", "winner")
    changing(page, page.locator("#alternatives .thumbnail-item").nth(1).click)
    assert (
        iou(download(page, "mask") > 127, scene.segment("cup, cat").candidates[1].mask > 0.5)
        > 0.999
    )
    changing(page, page.get_by_label("Colour", exact=True).check)
    assert download(page)[0, 0].tolist() == [255, 255, 255]


def test_a_click_takes_from_the_mask_and_can_be_undone(visit, two_cups, tmp_path):
    two_cups.save(path := tmp_path / "two.jpg")
    upload(page := visit(), path)
    ask(page, "cup")
    page.get_by_label("Removes").check()
    box = page.locator("#overlay img").bounding_box()
    at = {"x": box["width"] * 290 / 1200, "y": box["height"] / 2 - box["width"] * 60 / 1200}
    changing(page, lambda: page.locator("#overlay img").click(position=at))
    assert download(page, "mask")[140, [290, 910]].tolist() == [0, 255]
    changing(page, page.get_by_role("button", name="Undo").click)
    assert download(page, "mask")[140, 290] == 255


def test_not_found_suggests_and_html_stays_text(visit):
    (page := visit()).locator("#examples .thumbnail-item").nth(1).click()
    expect(page.locator("#status")).to_contain_text("animal")
    ask(page, "<u id=made>giraffe</u>")
    expect(page.locator("#status")).to_contain_text("not found")
    assert page.locator("#made").count() == 0
    page.locator("#suggestions label").first.click()
    expect(page.locator("#status")).to_contain_text("%")


def test_a_broken_file_is_explained_and_a_pasted_one_works(visit, examples, tmp_path):
    (path := tmp_path / "broken.jpg").write_bytes(b"no picture")
    upload(page := visit(), path, "Can't read broken.jpg: it is damaged")
    paste = """content => {
        const clipboardData = new DataTransfer();
        const bytes = Uint8Array.from(atob(content), c => c.charCodeAt(0));
        clipboardData.items.add(new File([bytes], "image.jpg", {type: "image/jpeg"}));
        document.dispatchEvent(new ClipboardEvent("paste", {clipboardData}));
    }"""
    for name, text in (("coffee.jpg", "cup"), ("chelsea.jpg", "cat")):
        page.evaluate(paste, base64.b64encode((examples / name).read_bytes()).decode())
        ask(page, text)
        expect(page.locator("#status")).to_contain_text("%")


def test_a_group_is_told_what_it_shares(visit, chelsea, tmp_path):
    for name, picture in (("a.png", chelsea), ("b.png", chelsea.rotate(10))):
        picture.save(tmp_path / name)
    (page := visit()).get_by_role("tab", name="A group").click()
    page.locator("#photos input[type=file]").set_input_files(sorted(tmp_path.iterdir()))
    expect(page.locator("#photos .file-preview")).to_be_visible()
    page.get_by_role("button", name="Find what they share").click()
    expect(page.locator("#shared")).to_contain_text("in 2 of 2")
    with page.expect_download() as waiting:
        page.get_by_role("button", name="Download the cut-outs").click()
    assert waiting.value.suggested_filename == "cutouts.zip"


def test_visitors_are_kept_apart_and_leave_nothing_behind(visit, demo, examples):
    one, other = visit(), visit()
    upload(one, examples / "coffee.jpg")
    upload(other, examples / "chelsea.jpg")
    assert (download(one).shape, download(other).shape) == ((400, 600, 4), (300, 451, 4))
    one.close()
    other.close()

    def left():
        shipped = [path.read_bytes() for path in examples.glob("*.jpg")]
        files = [p for p in demo[1].glob("textsod-*/**/*") if p.is_file()]
        return len(files) > len(shipped) and files

    for _ in range(200):
        if not left():
            break
        time.sleep(0.2)
    assert not left()
